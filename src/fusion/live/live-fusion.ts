// A fusion that is planned like a job, but whose chunks are made only when somebody reads them.

import { DATA_TYPES } from "../../base/data-type.js";
import { badOption } from "../../base/errors.js";
import { formatBytes, formatVector, MIB } from "../../base/format.js";
import { scaling } from "../../geometry/affine.js";
import { boxOfSize, intersect } from "../../geometry/box.js";
import { perAxis, product, type Vec3 } from "../../geometry/vector.js";
import type { RunContext } from "../../jobs/context.js";
import type { FusionType } from "../../kernels/codes.js";
import { ChunkedSource, onePyramid, type Placing, type Pyramids } from "../../loader/chunked-source.js";
import type { OpenDataset } from "../../loader/dataset.js";
import { fetcherStats } from "../../loader/fetch/fetchers.js";
import type { ViewLevel } from "../../loader/pyramids.js";
import type { Options } from "../../options/options.js";
import { inOnePlane, type Selection } from "../../options/selection.js";
import type { Grid, Numerics, OutputChannel } from "../../output/volume/job.js";
import { levelFactors, levelSize } from "../../output/volume/levels.js";
import { isGivenStore } from "../../storage/store/location.js";
import { recipeOf } from "../block/fused.js";
import { describeChannels, timeStepOf } from "../plan/channels.js";
import { unwrittenWarnings, withAveragedLevels } from "../plan/decisions.js";
import { outsideViews } from "../plan/grid.js";
import { planViews, type ViewSource } from "../plan/plan-views.js";
import { chooseLevel, type InputView, needsFinestLevel, place } from "../views/placement.js";
import { groupByVolume } from "../views/view-index.js";
import type { LiveRecipe } from "./fused-chunk.js";
import { createViewTable, type LiveView, sizeOfView, type ViewTable } from "./view-table.js";

const MODULE = "fusion/live/fused-chunk.js";
const MAX_BLOCK_BYTES = 256 * MIB;

/** One channel of one time point. */
export interface LiveVolume {
  readonly views: readonly LiveView[];
  readonly table: ViewTable;
}

export interface LiveFusion extends Numerics {
  readonly contents: OpenDataset;
  readonly grid: Grid;
  readonly factors: readonly Vec3[];
  /** The chunk size of a source that names no other. */
  readonly block: Vec3;
  readonly channels: readonly OutputChannel[];
  readonly timepoints: readonly number[];
  /** Channels run fastest. */
  readonly volumes: readonly LiveVolume[];
  readonly warnings: readonly string[];
}

/** The settings in which one source differs from the plan. */
export interface Variant {
  readonly fusion?: FusionType;
  readonly block?: Vec3;
  readonly group?: number;
}

/** The default chunk is smaller than a stored block, because a viewer waits for each. */
export function liveBlock(size: Vec3, { block }: Options, dataType: Numerics["dataType"]): Vec3 {
  const wanted = block ?? (size[2] === 1 ? [512, 512, 1] : [64, 64, 64]);
  const cut = perAxis((axis) => Math.min(wanted[axis], size[axis]));
  if (product(cut) * DATA_TYPES[dataType].bytes > MAX_BLOCK_BYTES) {
    const problem = `a chunk of ${formatVector(cut)} voxels is too large to be made on demand`;
    throw badOption(`${problem}. Give a --block of at most ${formatBytes(MAX_BLOCK_BYTES)}.`);
  }
  return cut;
}

export function placingOf({ origin, step, physicalOrigin, voxelSize, unit }: Grid): Placing {
  return { voxelSize, origin: physicalOrigin, unit, transform: scaling(step, origin) };
}

function checkCoverage(path: string, volumes: readonly LiveVolume[], grid: Grid): void {
  const reaches = (view: LiveView): boolean =>
    intersect(
      place({ ...view, size: sizeOfView(view), level: view.pyramid[0] }, grid, { blendRange: [0, 0, 0] }).box,
      boxOfSize(grid.size),
    ) !== undefined;
  if (volumes.some(({ views }) => views.some(reaches))) return;
  throw outsideViews(path, grid);
}

type ViewWithPyramid = InputView & { readonly pyramid: readonly ViewLevel[] };

function openerOf(contents: OpenDataset, signal: AbortSignal | undefined): ViewSource<ViewWithPyramid> {
  return {
    measure: (views) =>
      contents.mapViews(views, async (view) => ({
        ...view,
        size: view.setup.size ?? (await contents.pyramidOf(view))[0].array.layout.size,
      })),
    open: (views, grid, finestOnly) =>
      contents.mapViews(views, async (view) => {
        signal?.throwIfAborted();
        const pyramid = await contents.pyramidOf(view);
        const usable = pyramid.filter(({ isOffCentre }) => !isOffCentre);
        const level = usable[finestOnly ? 0 : chooseLevel(view.voxelToWorld, usable, grid)];
        return { ...view, size: pyramid[0].array.layout.size, level, pyramid };
      }),
  };
}

/** Derives what `fuse` would derive from the same options. It reads only a sample of the voxels. */
export async function planLive(
  contents: OpenDataset,
  chosen: Selection,
  options: Options,
  context: RunContext,
): Promise<LiveFusion> {
  const { catalog } = contents;
  const selection = inOnePlane(chosen, context);
  const request = { dataset: contents, opener: openerOf(contents, context.signal), selection, options, context };
  const { grid, defaults, warping, correction, numerics } = await planViews({ ...request, needsSample: false });
  const channels = describeChannels(
    catalog,
    selection.channels,
    defaults.options,
    numerics.dataType,
    defaults.paddedChannels,
  );
  const { timepoints } = selection;

  const averaged = withAveragedLevels(defaults.views, { ...numerics, grid, channels }, options, () =>
    contents.client.nextArrayId(),
  );
  const warped = warping.attach(
    averaged.map((view) =>
      view.pyramid.includes(view.level) ? view : { ...view, pyramid: [...view.pyramid, view.level] },
    ),
  );
  const workers = isGivenStore(catalog.path) ? 0 : fetcherStats().threads;
  const corrected = correction ? await correction.apply(warped, await correction.decide(workers)) : warped;
  const warnings = [
    ...catalog.warnings,
    ...warping.warnings,
    ...unwrittenWarnings(defaults.views),
    ...(correction?.warnings ?? []),
  ];
  for (const warning of warnings) context.warn(warning);
  const groups = groupByVolume({ channels, timepoints }, corrected);
  const volumes: LiveVolume[] = [];
  for (let index = 0; index < channels.length * timepoints.length; index++) {
    const members = groups.get(index) ?? [];
    const views = members.map(({ setup, voxelToWorld, pyramid, level, warp }) => ({
      finestLevel: pyramid.indexOf(level),
      setup: setup.id,
      voxelToWorld,
      pyramid,
      warp,
    }));
    volumes.push({ views, table: await createViewTable(views) });
  }
  checkCoverage(catalog.path, volumes, grid);
  const [factors, block] = [levelFactors(grid, options.levels), liveBlock(grid.size, options, numerics.dataType)];
  return { ...numerics, contents, grid, factors, block, channels, timepoints, volumes, warnings };
}

/**
 * The levels of one volume, as new arrays that share no fused chunk with any other. Each level is fused on its own
 * grid, from the input levels that suit it, with a ramp of the same physical width.
 */
function livePyramid(live: LiveFusion, volume: number, variant: Variant = {}): ViewLevel[] {
  const { grid, dataType, contents } = live;
  const planned = recipeOf(live, live.channels[volume % live.channels.length]);
  const { fusion = planned.fusion, block = live.block, group } = variant;
  const { interpolation } = live;
  return live.factors.map((factors, level) => {
    const size = levelSize(grid.size, factors);
    const frame = {
      origin: perAxis((axis) => grid.origin[axis] + ((factors[axis] - 1) / 2) * grid.step[axis]),
      step: perAxis((axis) => grid.step[axis] * factors[axis]),
    };
    const blendRange = perAxis((axis) => live.blendRange[axis] / factors[axis]);
    // Level 0 reads what `fuse` reads. An overview must not do that just for a cleaner edge of the padding.
    const finestOnly = level === 0 || needsFinestLevel({ interpolation });
    const { table } = live.volumes[volume];
    const recipe: LiveRecipe = {
      ...planned,
      fusion,
      table,
      group,
      frame,
      rules: { blendRange, interpolation },
      finestOnly,
    };
    const chunkSize = perAxis((axis) => Math.min(block[axis], size[axis]));
    const loadBytes = product(chunkSize) * DATA_TYPES[dataType].bytes;
    const array = {
      id: contents.client.nextArrayId(),
      address: { format: "zarr", path: contents.catalog.path } as const,
      layout: { size, chunkSize, dataType, bigEndian: false, fillValue: 0, loadBytes },
      computed: { module: MODULE, recipe },
    };
    return { factors, array };
  });
}

/** A source of one volume. */
export function liveSource(live: LiveFusion, volume: number, variant?: Variant): ChunkedSource {
  const { channels, timepoints, grid, contents } = live;
  const ids = [channels[volume % channels.length].id, timepoints[Math.floor(volume / channels.length)]] as const;
  return new ChunkedSource(onePyramid(livePyramid(live, volume, variant), ...ids), placingOf(grid), contents.client);
}

/** A source of all volumes. The arrays of each are made when it is first read. */
export function liveSourceOfAll(live: LiveFusion): ChunkedSource {
  const { channels, timepoints, grid, contents } = live;
  const made: ViewLevel[][] = [];
  const pyramids: Pyramids = {
    channels: channels.map(({ id }) => id),
    timepoints,
    timeStep: timeStepOf(contents.catalog, timepoints),
    of(channel, timepoint) {
      const volume = timepoint * channels.length + channel;
      made[volume] ??= livePyramid(live, volume);
      return made[volume];
    },
  };
  return new ChunkedSource(pyramids, placingOf(grid), contents.client);
}
