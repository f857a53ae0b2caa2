// The command fusion fills the volumes of a container. Each is a job of its own, so runs for different volumes can
// overlap.

import { isDeepStrictEqual } from "node:util";
import { badOption, FuseError } from "../../base/errors.js";
import { formatCount, formatVector } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { MAX_PARTS } from "../../cluster/parts/sizing.js";
import { sameVector, ZERO } from "../../geometry/vector.js";
import type { FusionType } from "../../kernels/codes.js";
import type { Catalog, ViewEntry } from "../../loader/catalog/catalog.js";
import type { FuseOptions } from "../../options/options.js";
import { guardInputs, inputsOf } from "../../output/state/guard.js";
import type { Grid } from "../../output/volume/job.js";
import { levelSize } from "../../output/volume/levels.js";
import { kindAt } from "../../storage/io/read.js";
import { hasLatency } from "../../storage/io/stores.js";
import { absolute, folderOf, joinLocation } from "../../storage/store/location.js";
import { fromUri } from "../../storage/store/uri.js";
import type { CommandContext, PreparedCommand } from "../steps/command.js";
import { CREATE_ADVICE, type Description, readDescription } from "../steps/description.js";
import { gridOf } from "../steps/grid.js";
import { volumeJobName } from "../steps/job-names.js";
import type { ArrayNode } from "../steps/layout.js";
import { listedIds, narrow, readProject, selectingFlag, warnOfMixture } from "../steps/views.js";
import { prepareVolumeJobs, type Share, summaryOf, targetOf, type VolumeJob } from "../steps/volume-jobs.js";
import type { Hierarchy } from "../store/hierarchy.js";
import { openHierarchy } from "../store/open.js";
import { checkStorage, detectStorage, isZarr } from "../store/storage.js";
import { checkPyramid, type ValuesOf } from "../syntax/flag.js";
import { type FUSION_FLAGS, type FusionName, NO_SPLINES } from "../syntax/tables.js";

type Values = ValuesOf<typeof FUSION_FLAGS>;

interface Volume {
  readonly channel: number;
  readonly timepoint: number;
  readonly views: readonly ViewEntry[];
}

const FUSIONS: Readonly<Record<FusionName, FusionType>> = {
  AVG: "average",
  AVG_BLEND: "blend",
  AVG_CONTENT: "content",
  AVG_BLEND_CONTENT: "blend-content",
  MAX_INTENSITY: "max",
  LOWEST_VIEWID_WINS: "first",
  HIGHEST_VIEWID_WINS: "last",
  CLOSEST_PIXEL_WINS: "closest",
};

function checkCall(values: Values): void {
  const { fusionMethod, timepointIndex, channelIndex } = values;
  if (fusionMethod !== "AFFINE")
    throw badOption(`-fm/--fusionMethod ${fusionMethod} cannot be honoured: ${NO_SPLINES}`);
  if ((timepointIndex === undefined) !== (channelIndex === undefined))
    throw badOption("-t/--timepointIndex and -c/--channelIndex name one volume together. Give both.");
  const selecting = selectingFlag(values);
  if (selecting && timepointIndex === undefined)
    throw badOption(`${selecting} selects the views of one volume. Name that volume with -t and -c.`);
}

function chooseFusion({ fusion, firstTileWins, firstTileWinsInverse }: Values): FusionName {
  const asked = new Set<FusionName>(fusion ? [fusion] : []);
  if (firstTileWins) asked.add("LOWEST_VIEWID_WINS");
  if (firstTileWinsInverse) asked.add("HIGHEST_VIEWID_WINS");
  const [name = "AVG_BLEND", other] = asked;
  if (other) throw badOption("-f, --firstTileWins and --firstTileWinsInverse each set the fusion. Give only one.");
  return name;
}

function shareOf({ parts, part, overwrite }: Values): Share | undefined {
  if (parts === undefined && part === undefined) return undefined;
  if (parts === undefined || part === undefined) throw badOption("--parts N and --part K go together. Give both.");
  if (parts > MAX_PARTS) throw badOption(`--parts must be from 1 to ${MAX_PARTS}, found ${parts}.`);
  if (part >= parts) throw badOption(`--part must be from 0 to ${parts - 1}, found ${part}.`);
  if (overwrite)
    throw badOption(
      "--overwrite cannot be honoured with --parts: each part would undo the others. Create the container again.",
    );
  return { parts, part };
}

/** A relative path starts beside the container, or else where the command runs. */
async function locateXml(container: string, { inputXml }: Description): Promise<string> {
  const stated = fromUri(inputXml);
  const isRelative = absolute(stated) !== joinLocation(stated);
  const places = [...(isRelative ? [joinLocation(folderOf(container), stated)] : []), absolute(stated)];
  for (const place of places) if (hasLatency(stated) || (await kindAt(place))) return place;
  const problem = `it was created from ${places[0]}, which does not exist`;
  throw new FuseError("MISSING_INPUT", `${container}: ${problem}. If that has moved, give its place with -x.`);
}

function chooseVolumes(
  catalog: Catalog,
  { channels, timepoints }: Description,
  values: Values,
  context: CommandContext,
): Volume[] {
  const { channelIndex: channel, timepointIndex: timepoint, output } = values;
  const listed = listedIds(catalog);
  const counts = `${formatCount(channels, "channel")} and ${formatCount(timepoints, "time point")}`;
  if (channel !== undefined && timepoint !== undefined) {
    if (channel >= channels || timepoint >= timepoints)
      throw badOption(`${output}: it has ${counts}, counted from 0, so there is no -t ${timepoint} -c ${channel}.`);
    // Unless flags choose the views, the volume takes those of its own channel and time point.
    const idAt = (ids: readonly number[], index: number, flag: string): number[] => {
      if (ids.length === 1 || index < ids.length) return [ids[index] ?? ids[0]];
      throw badOption(`${catalog.path}: it has none that -t ${timepoint} -c ${channel} could stand for. Give ${flag}.`);
    };
    const selection =
      values.viewIds.length > 0
        ? values
        : {
            ...values,
            channelId: values.channelId ?? idAt(listed.channels, channel, "--channelId"),
            timepointId: values.timepointId ?? idAt(listed.timepoints, timepoint, "--timepointId"),
          };
    const { views } = narrow(catalog, selection, context);
    warnOfMixture(views, context, "Give one --timepointId and one --channelId.");
    return [{ channel, timepoint, views }];
  }
  if (channels !== listed.channels.length || timepoints !== listed.timepoints.length)
    context.warn(`${output}: it has ${counts}, unlike the XML. They are taken in the order of their ids.`);
  const groups = new Map<string, ViewEntry[]>();
  for (const view of catalog.views) {
    const key = `${view.timepoint},${view.setup.channel}`;
    if (!groups.get(key)?.push(view)) groups.set(key, [view]);
  }
  // Volumes beyond the XML's are left to runs with -t and -c.
  return listed.timepoints
    .slice(0, timepoints)
    .flatMap((t, timepoint) =>
      listed.channels
        .slice(0, channels)
        .map((c, channel) => ({ channel, timepoint, views: groups.get(`${t},${c}`) ?? [] })),
    );
}

/** Reads the arrays of a volume, and checks them against the description. */
async function readLevels(
  hierarchy: Hierarchy,
  description: Description,
  grid: Grid,
  volume: Volume,
): Promise<ArrayNode[]> {
  const { factors, keysOf } = description;
  const keys = keysOf(volume.channel, volume.timepoint);
  const refuse = (key: string, problem: string): Error =>
    new FuseError("BAD_INPUT", `${hierarchy.location}: its dataset ${key} ${problem}. ${CREATE_ADVICE} again.`);
  if (keys.length !== factors.length) throw refuse(keys[0], "has another number of levels than the first volume");
  const levels: ArrayNode[] = [];
  for (const [level, key] of keys.entries()) {
    const [array, size] = [await hierarchy.arrayAt(key), levelSize(grid.size, factors[level])];
    if (!array) throw refuse(key, "does not exist");
    if (!sameVector(array.size, size))
      throw refuse(key, `has ${formatVector(array.size)} voxels, where its attributes give ${formatVector(size)}`);
    if (
      isZarr(hierarchy.storage) &&
      (array.channels !== description.channels || array.timepoints !== description.timepoints)
    )
      throw refuse(key, "has other channels or time points than its attributes give");
    const { dataType, compression } = levels[0]?.array ?? array;
    if (array.dataType !== dataType || !isDeepStrictEqual(array.compression, compression))
      throw refuse(key, `has another type or compression than ${keys[0]}`);
    levels.push({ key, array });
  }
  return levels;
}

async function intensityOptions(values: Values, { warn }: CommandContext): Promise<FuseOptions> {
  const { intensityPath, intensityStorage, intensityGroup, intensityDataset, masks } = values;
  if (!intensityPath || masks) {
    const given = { Path: intensityPath, Storage: intensityStorage, Group: intensityGroup, Dataset: intensityDataset };
    const flag = Object.entries(given).find(([, value]) => value)?.[0];
    if (flag) warn(`--intensityN5${flag} has no effect ${masks ? "on --masks" : "without --intensityN5Path"}.`);
    return {};
  }
  const found = intensityStorage && (await detectStorage(intensityPath));
  if (found) checkStorage(intensityPath, "--intensityN5Storage", intensityStorage, found);
  return { intensityCoefficients: intensityPath, intensityGroup: intensityGroup || undefined, intensityDataset };
}

export async function fusion(values: Values, context: CommandContext): Promise<PreparedCommand> {
  checkCall(values);
  const { output, group, masks, maskOffset, overwrite } = values;
  const fusionName = chooseFusion(values);
  const share = shareOf(values);
  if (maskOffset && !masks) context.warn("--maskOffset has no effect without --masks, as in BigStitcher-Spark.");
  if (masks && fusionName !== "AVG_BLEND") context.warn("-f has no effect on --masks, as in BigStitcher-Spark.");
  const storage = await detectStorage(output);
  if (!storage) throw new FuseError("MISSING_INPUT", `${output}: there is no container. ${CREATE_ADVICE} first.`);
  checkStorage(output, "-s", values.storage, storage);
  const hierarchy = await openHierarchy(output, storage, context.signal);
  const description = await readDescription(hierarchy, group);
  const catalog = await readProject({ ...values, xml: values.xml ?? (await locateXml(output, description)) }, context);
  await guardInputs([output], inputsOf(catalog));

  const [grid, factors] = [gridOf(description.box), checkPyramid(description.factors)];
  const volumes = chooseVolumes(catalog, description, values, context);
  // In Zarr all volumes lie in the same arrays.
  const distinct = isZarr(storage) ? volumes.slice(0, 1) : volumes;
  const arrays = await mapConcurrent(distinct, (volume) => readLevels(hierarchy, description, grid, volume));
  const scales = !masks && arrays[0][0].array.dataType !== "float32";
  const [minIntensity, maxIntensity] = (scales && description.range) || [];
  const options: FuseOptions = {
    ...(masks ? { masks } : { fusion: FUSIONS[fusionName] }),
    ignoreZeros: values.keepZeros ? false : undefined,
    minIntensity,
    maxIntensity,
    overwrite,
    ...(await intensityOptions(values, context)),
  };
  const volumeJobs = volumes.map(({ channel, timepoint, views }, i): VolumeJob => {
    const place = isZarr(storage) ? [{ prefix: "", channel, timepoint }] : undefined;
    return {
      name: volumeJobName(group, timepoint, channel),
      label: `Time point ${timepoint}, channel ${channel}`,
      target: targetOf({ ...catalog, views }, grid, { factors, levels: arrays[i] ?? arrays[0] }, place),
      options,
      turn: channel + timepoint * description.channels,
      maskOffset: masks ? (maskOffset ?? ZERO) : undefined,
    };
  });
  return {
    facts: summaryOf(hierarchy, arrays[0], volumes.length),
    run: await prepareVolumeJobs(hierarchy, arrays.flat(), volumeJobs, context, share),
  };
}
