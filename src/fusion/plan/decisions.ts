// The defaults that depend on what the input holds: labels, padding, and means for a coarser grid.

import { holdsRange, isFloat } from "../../base/data-type.js";
import { formatCount, formatList } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { ONE, sameVector } from "../../geometry/vector.js";
import { type ViewEntry, viewKey } from "../../loader/catalog/catalog.js";
import type { Options } from "../../options/options.js";
import type { Job, Numerics } from "../../output/volume/job.js";
import { residentBytes } from "../../runtime/process.js";
import { withoutPercentiles } from "../sample/percentiles.js";
import { storedArrayOfView } from "../sample/read.js";
import { type ChunkSample, sampleInput } from "../sample/sample.js";
import { checkValuesFit } from "../sample/value-range.js";
import { showsPadding } from "../sample/zeros.js";
import { AveragedLevels } from "../views/averaged.js";
import { type InputView, needsFinestLevel } from "../views/placement.js";

/** What has been decided about the input, with the views on the levels that are to be read. */
export interface InputDefaults<V extends InputView> {
  readonly views: V[];
  /** The options, with those filled in that the input has decided. */
  readonly options: Options;
  /** The channels in which zero padding was recognized. It is empty if an option has decided about zeros. */
  readonly paddedChannels: ReadonlySet<number>;
  readonly samples: readonly ChunkSample[];
}

/** Cameras give neither 32 nor 64 bits, so such integers are taken for labels. */
export function holdLabels(views: readonly InputView[]): boolean {
  const isLabels = (view: InputView): boolean =>
    view.setup.holdsLabels === true || storedArrayOfView(view).layout.dataType.endsWith("int32");
  return views.length > 0 && views.every(isLabels);
}

/** Whether some volume is fused from more than one view. */
export function hasSeveralViews(views: readonly ViewEntry[]): boolean {
  return new Set(views.map(({ timepoint, setup }) => viewKey(timepoint, setup.channel))).size < views.length;
}

function findPaddedChannels(samples: readonly ChunkSample[]): Set<number> {
  // A view that is dark throughout is not padded.
  const withData = new Set(samples.filter(({ zeros }) => zeros.dataShare > 0).map(({ view }) => view));
  const channels = [
    ...groupBy(
      samples.filter(({ view }) => withData.has(view)),
      ({ view }) => view.setup.channel,
    ),
  ];
  return new Set(channels.filter(([, own]) => showsPadding(own.map(({ zeros }) => zeros))).map(([id]) => id));
}

/** Counts what the acquisition never wrote of these views. */
export function unwrittenWarnings(views: readonly InputView[]): string[] {
  const partial = views.flatMap((view) => storedArrayOfView(view).layout.unwritten ?? []);
  const [planes, segments] = (["planes", "segments"] as const).map((key) =>
    partial.reduce((sum, each) => sum + each[key], 0),
  );
  const counts = [
    planes && formatCount(planes, "plane"),
    segments && `${formatCount(segments, "piece")} of planes`,
  ].filter(Boolean);
  return partial.length > 0
    ? [
        `The acquisition never wrote ${counts.join(" and ")} in ${formatCount(partial.length, "view")}. They cover nothing.`,
      ]
    : [];
}

export interface DefaultsRequest<V extends InputView> {
  readonly signal?: AbortSignal;
  readonly path: string;
  readonly views: V[];
  readonly options: Options;
  /** False for a copy, in which each view is a volume of its own. */
  readonly combinesViews: boolean;
  /** Whether the type is one that the user chose for values as they are. */
  readonly checksType: boolean;
  /** Whether a sample is wanted even if no decision needs one. */
  readonly needsSample: boolean;
  /** Opens the same views on their finest level. */
  openFinest(): Promise<V[]>;
}

export async function chooseDefaults<V extends InputView>(input: DefaultsRequest<V>): Promise<InputDefaults<V>> {
  let { views, options } = input;
  const reopen = async (): Promise<boolean> => {
    const isCoarse = needsFinestLevel(options) && views.some(({ level }) => !sameVector(level.factors, ONE));
    if (isCoarse) views = await input.openFinest();
    return isCoarse;
  };
  if (options.interpolation === undefined && holdLabels(views)) options = { ...options, interpolation: "nearest" };
  await reopen();

  const { dtype, minIntensity, maxIntensity, masks, maskOffset } = options;
  const storedTypes = new Set(views.map((view) => storedArrayOfView(view).layout.dataType));
  const isNarrower =
    dtype !== undefined && !isFloat(dtype) && [...storedTypes].some((type) => !holdsRange(dtype, type));
  const checksType = input.checksType && isNarrower && !minIntensity && !maxIntensity && !masks;
  // Padding does harm where it meets another view, or passes for data in a mask. In labels, 0 is the background.
  const seeksPadding =
    options.ignoreZeros === undefined &&
    options.interpolation !== "nearest" &&
    !maskOffset &&
    (masks || input.combinesViews);
  const sampling = {
    signal: input.signal,
    roomBytes: (options.maxMemory ?? Infinity) - residentBytes(),
    targetType: checksType ? dtype : undefined,
  };
  let samples = input.needsSample || checksType || seeksPadding ? await sampleInput(views, sampling) : [];
  if (checksType)
    checkValuesFit(
      input.path,
      samples.flatMap(({ values }) => values ?? []),
      dtype,
    );

  const paddedChannels = seeksPadding ? findPaddedChannels(samples) : new Set<number>();
  // What was never written reads as zeros, which must not darken the views that it overlaps.
  if (options.ignoreZeros === undefined && !maskOffset && (masks || input.combinesViews)) {
    for (const view of views) if (storedArrayOfView(view).layout.unwritten) paddedChannels.add(view.setup.channel);
  }
  if (paddedChannels.size > 0) options = { ...options, ignoreZeros: true };
  if ((await reopen()) && input.needsSample) samples = await sampleInput(views, sampling);
  return { views, options: await withoutPercentiles(options, views, input.signal), paddedChannels, samples };
}

/** The views on levels of means, where --downsample makes the grid coarser than the levels that they have. */
export function withAveragedLevels<V extends InputView>(
  views: readonly V[],
  job: Numerics & Pick<Job, "grid" | "channels">,
  { downsample, voxelSize }: Options,
  nextId: () => number,
): V[] {
  const { grid, channels, interpolation, masks, ignoreZeros, ignoreNaN } = job;
  if (!(downsample || voxelSize) || interpolation === "nearest" || (masks && !ignoreZeros && !ignoreNaN))
    return [...views];
  const levels = new AveragedLevels(nextId);
  const keepZeros = new Set(channels.filter(({ keepsZeros }) => keepsZeros).map(({ id }) => id));
  return views.map((view) => {
    const recipe = { ignoresZeros: ignoreZeros === true && !keepZeros.has(view.setup.channel) };
    const level = levels.of(view.level, view.voxelToWorld, grid, recipe);
    return level === view.level ? view : { ...view, level };
  });
}

/** What a user should know of how the voxels are treated, for the plan and the summary. */
export function describeTreatment(
  { interpolation, ignoreZeros, channels, background, projection }: Job,
  { ignoreZeros: asked }: Options,
): string[] {
  const padded = channels.filter(({ keepsZeros }) => !keepsZeros).map(({ id }) => id);
  const where = padded.length < channels.length ? ` in channel ${formatList(padded)}` : "";
  return [
    ...(interpolation === "nearest" ? ["fused as labels; --interpolation linear takes them for intensities"] : []),
    ...(ignoreZeros && !asked ? [`zero padding was found${where} and is left out; --no-ignore-zeros keeps it`] : []),
    ...(ignoreZeros && asked ? ["zeros are left out as padding"] : []),
    ...(background ? [`what no view covers is ${background}; --background sets that`] : []),
    ...(projection ? [`each voxel is the ${projection.kind} of ${formatCount(projection.depth, "voxel")}`] : []),
  ];
}
