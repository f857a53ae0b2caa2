// The command downsample adds coarser levels to a dataset, each made from the one before.

import { statSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { badOption, FuseError } from "../../base/errors.js";
import { IDENTITY } from "../../geometry/affine.js";
import { ONE, perAxis, sameVector, type Vec3 } from "../../geometry/vector.js";
import { jobPathsOf, statePath } from "../../jobs/state/paths.js";
import { FILES } from "../../jobs/state/state-files.js";
import { type Catalog, NO_ANNOTATIONS } from "../../loader/catalog/catalog.js";
import { refuseUnfinished } from "../../loader/formats/own-outputs.js";
import { guardReplacing } from "../../output/state/guard.js";
import { levelSize } from "../../output/volume/levels.js";
import type { ArrayAddress } from "../../storage/array/chunked-array.js";
import type { WholeArray } from "../../storage/formats/existing-array.js";
import { removeEmptyFolders } from "../../storage/io/file-system.js";
import { sizeOf } from "../../storage/io/read.js";
import { removeTree } from "../../storage/io/write.js";
import { joinLocation } from "../../storage/store/location.js";
import type { CommandContext, PreparedCommand } from "../steps/command.js";
import { ownGrid } from "../steps/grid.js";
import { jobName, stampOfChunks } from "../steps/job-names.js";
import { type ArrayNode, inAllAxes } from "../steps/layout.js";
import { prepareVolumeJobs, summaryOf, targetOf } from "../steps/volume-jobs.js";
import { firstFilled, type Hierarchy } from "../store/hierarchy.js";
import { openHierarchy } from "../store/open.js";
import { checkStorage, detectStorage } from "../store/storage.js";
import { checkPyramid, type ValuesOf } from "../syntax/flag.js";
import type { DOWNSAMPLE_FLAGS } from "../syntax/tables.js";

type Values = ValuesOf<typeof DOWNSAMPLE_FLAGS>;

/** The factors of the source and of each target. Older scripts begin the steps with a 1,1,1 that has no dataset. */
function factorsOf({ source, targets, steps: given }: Values): readonly Vec3[] {
  const steps = given.length === targets.length + 1 && String(given[0]) === String(ONE) ? given.slice(1) : given;
  if (steps.length !== targets.length)
    throw badOption(`-do names ${targets.length} datasets, and -ds has ${steps.length} steps. Give one step for each.`);
  const repeated = targets.find((key, i) => key === source || targets.indexOf(key) < i);
  if (repeated)
    throw badOption(`-do names /${repeated}, which is the input or is named twice. Give each level its own name.`);
  const factors = [ONE];
  for (const step of steps) factors.push(perAxis((axis) => factors[factors.length - 1][axis] * step[axis]));
  return checkPyramid(factors);
}

/** Makes a catalog with a view for each volume of an array. */
function catalogOf(path: string, size: Vec3, addresses: readonly ArrayAddress[]): Catalog {
  const views = addresses.map((_, id) => ({
    setup: { id, channel: 0, tile: id, angle: 0, illumination: 0, size },
    timepoint: 0,
    voxelToWorld: IDENTITY,
  }));
  return {
    ...NO_ANNOTATIONS,
    path,
    basePath: path,
    loader: "array",
    views,
    channels: new Map(),
    notices: [],
    warnings: [],
    images: {
      paths: [path],
      filesOf: async () => [path],
      levelsOf: async ({ setup }) => [{ factors: ONE, address: addresses[setup.id] }],
    },
  };
}

/** The factors that a dataset states for itself. */
async function statedFactors(hierarchy: Hierarchy, key: string): Promise<Vec3> {
  const stated = (await hierarchy.attributesOf(key)).downsamplingFactors;
  return Array.isArray(stated) && stated.every((factor) => factor > 0) ? perAxis((axis) => stated[axis] ?? 1) : ONE;
}

function coarser(source: WholeArray, factors: Vec3): WholeArray {
  return { ...source, size: levelSize(source.size, factors), chunkKeys: undefined, lacksIndexChecksum: undefined };
}

export async function downsample(values: Values, context: CommandContext): Promise<PreparedCommand> {
  const { container: location, source, targets, overwrite } = values;
  const factors = factorsOf(values);
  const storage = (await detectStorage(location)) ?? (await detectStorage(joinLocation(location, source)));
  const hierarchy = storage && (await openHierarchy(location, storage, context.signal));
  const array = await hierarchy?.arrayAt(source);
  if (!hierarchy || !array)
    throw new FuseError("MISSING_INPUT", `${location}: it holds no dataset /${source}. Check -i and -di.`);
  checkStorage(location, "-s", values.storage, hierarchy.storage);
  const nested = targets.find(
    (key) => source.startsWith(`${key}/`) || (key.startsWith(`${source}/`) && storage !== "N5"),
  );
  if (nested)
    throw badOption(`-do names /${nested}, and one of it and /${source} would lie within the other. Name a sibling.`);

  await refuseUnfinished(joinLocation(location, source));

  const own = await statedFactors(hierarchy, source);
  const nodes = targets.map((key, i): ArrayNode => {
    const downsamplingFactors = inAllAxes(
      array,
      perAxis((axis) => own[axis] * factors[i + 1][axis]),
    );
    return { key, array: coarser(array, factors[i + 1]), attributes: { downsamplingFactors } };
  });
  await hierarchy.check(nodes);
  const name = jobName("downsample", targets[0]);
  const isBegun = (await sizeOf(statePath(jobPathsOf(hierarchy.workFolder, name), FILES.job))) !== undefined;
  // A level that an earlier run made is known by its name, its type, its size and its factors.
  const other = await firstFilled(hierarchy, nodes, async (i, old) => {
    if (old?.dataType !== array.dataType || !sameVector(old.size, nodes[i].array.size)) return false;
    const { downsamplingFactors } = await hierarchy.attributesOf(targets[i]);
    return (
      isBegun ||
      (/(^|\/)s?\d+$/.test(targets[i]) &&
        isDeepStrictEqual(downsamplingFactors, nodes[i].attributes?.downsamplingFactors))
    );
  });
  if (other !== undefined) {
    guardReplacing(location, `it holds /${other}, which is no such level of /${source}`, {
      overwrite,
      advice: "Check the order of -di and -do",
    });
  }
  const volumes = Array.from({ length: array.channels * array.timepoints }, (_, i) => {
    return { prefix: "", channel: i % array.channels, timepoint: Math.floor(i / array.channels) };
  });
  const addresses = volumes.map(({ channel, timepoint }) => hierarchy.addressOf(source, array, channel, timepoint));
  const catalog = catalogOf(addresses[0].path, array.size, addresses);
  const levels = [{ key: source, array }, ...nodes];
  const whole = targetOf(
    catalog,
    ownGrid(array.size),
    { factors, levels },
    volumes,
    storage === "HDF5" ? String(statSync(location).mtimeMs) : await stampOfChunks(joinLocation(location, source)),
  );
  const volumeJob = { name, target: { ...whole, firstLevel: 1 as const }, options: { overwrite } };
  const fill = await prepareVolumeJobs(hierarchy, nodes, [volumeJob], context);
  return {
    facts: summaryOf(hierarchy, nodes, volumes.length),
    async run() {
      const outcome = await fill();
      // The container may belong to another program, so our state is removed from it.
      const { output, state } = jobPathsOf(hierarchy.workFolder, name);
      await removeTree(state);
      removeEmptyFolders(output, state.slice(output.length));
      return outcome;
    },
  };
}
