// What an output of ours says about itself, where that matters to reading it as an input. docs/resume.md describes the
// state folder.

import { FuseError } from "../../base/errors.js";
import { compareNaturally, formatNumber } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { perAxis, type Vec3 } from "../../geometry/vector.js";
import { field, readJson } from "../../storage/io/json.js";
import { kindAt, namesIn } from "../../storage/io/read.js";
import { canList } from "../../storage/io/stores.js";
import { folderOf, joinLocation } from "../../storage/store/location.js";
import type { ChannelInfo } from "../catalog/catalog.js";
import { isTiffName } from "../images/names.js";
import { stackOfPlanes } from "../images/planes.js";
import type { StoredImage } from "../images/stored-image.js";

/** How deep in an output an array lies at most: `setup0/timepoint0/s0`. */
const OUTPUT_DEPTH = 3;

/** It also returns false if a server or a permission hides the answer. */
export async function isFile(location: string): Promise<boolean> {
  return (await kindAt(location).catch(() => undefined)) === "file";
}

/** Whether a fusion into this folder has begun and not ended. Its arrays open, and lack blocks. */
export async function isUnfinished(folder: string): Promise<boolean> {
  const has = (name: string): Promise<boolean> => isFile(joinLocation(folder, ".volfuse", name));
  if (await has("series.json")) return isFile(joinLocation(`${folder}.partial`, ".volfuse/job.json"));
  return (await has("job.json")) && !(await has("finished.json"));
}

/** The volumes that `create-fusion-container` has made room for in the root of a container. */
async function plannedVolumes(container: string): Promise<number> {
  for (const name of ["zarr.json", ".zattrs", "attributes.json"]) {
    const document = await readJson(joinLocation(container, name)).catch(() => undefined);
    const description = field(document?.attributes ?? document, "Bigstitcher-Spark");
    if (description) return Number(field(description, "NumChannels")) * Number(field(description, "NumTimepoints"));
  }
  return 0;
}

/** Whether `key`, a path within a container, is or holds an array that a job of a Spark-style command has yet to fill. */
async function isPartlyFilled(container: string, key: string): Promise<boolean> {
  const jobs = joinLocation(container, ".volfuse/jobs");
  const names = !canList(jobs) ? [] : await namesIn(jobs).catch(() => []);
  const overlaps = (other: string): boolean => key === "" || `${other}/`.startsWith(`${key}/`);
  const unfinished = await mapConcurrent(names, async (name) => {
    if (await isFile(joinLocation(jobs, name, "finished.json"))) return false;
    const job = field(await readJson(joinLocation(jobs, name, "job.json")).catch(() => undefined), "job");
    const [levels, volumes] = ["levels", "volumes"].map((list) => [field(field(job, "arrays"), list) ?? []].flat());
    const written = levels.slice(Number(field([field(job, "stages")].flat()[0], "firstLevel") ?? 0));
    // Unfinished coarser levels do not spoil the finest one, which is all that a whole container must offer.
    if (key === "" && written.length < levels.length) return false;
    return volumes.some((volume) =>
      written.some((level) => overlaps(`${field(volume, "prefix")}${field(level, "key")}`)),
    );
  });
  if (unfinished.includes(true)) return true;
  const begun = names.filter((name) => /^t\d+-c\d+$/.test(name)).length;
  const [, channel, timepoint] = /^(?:ch|setup)(\d+)(?:tp|\/timepoint)(\d+)/.exec(key) ?? [];
  if (begun === 0 || (channel !== undefined && names.includes(`t${timepoint}-c${channel}`))) return false;
  return (channel !== undefined || /^\d*$/.test(key)) && begun < (await plannedVolumes(container));
}

/** Refuses an input that is, or lies in, an output of ours whose blocks are not all there. */
export async function refuseUnfinished(path: string): Promise<void> {
  for (let folder = path, up = 0; up <= OUTPUT_DEPTH; folder = folderOf(folder), up++) {
    // The blocks of an HDF5 container wait in a folder beside it.
    const container = /\.(h5|hdf5)$/i.test(folder) ? `${folder}.partial` : folder;
    if (await isPartlyFilled(container, path.slice(folder.length + 1).replaceAll("\\", "/"))) {
      const advice = "Run the command that fills it again, for all volumes, and `fuse finish` if it ran in parts.";
      throw new FuseError("BAD_STATE", `${folder}: its fusion is not finished. ${advice}`);
    }
    if (await isUnfinished(folder)) {
      throw new FuseError("BAD_STATE", `${folder}: its fusion is not finished. Run its command again to finish it.`);
    }
    if (folderOf(folder) === folder) return;
  }
}

function vectorOf(value: unknown): Vec3 | undefined {
  return Array.isArray(value) && value.length === 3 && value.every(Number.isFinite)
    ? perAxis((axis) => value[axis])
    : undefined;
}

/**
 * A TIFF series with a folder for each volume, or one that we wrote. Our record holds what a plain TIFF cannot: the
 * names of the channels, the exact voxel size, and how many planes there must be.
 */
export async function readSeries(folder: string, names: readonly string[]): Promise<StoredImage | undefined> {
  const job = field(field(await readJson(joinLocation(folder, ".volfuse/series.json")), "stored"), "job");
  const inVolumes = await mapConcurrent(
    names.filter((name) => /^ch\d+tp\d+$/.test(name)),
    async (name) => (await namesIn(joinLocation(folder, name))).filter(isTiffName).map((plane) => `${name}/${plane}`),
  );
  const planes = [...inVolumes.flat(), ...(job ? names.filter((name) => /^z\d+\.tif$/.test(name)) : [])];
  const stack = planes.length > 0 ? await stackOfPlanes(folder, planes.sort(compareNaturally)) : undefined;
  const [grid, channels, timepoints] = ["grid", "channels", "timepoints"].map((name) => field(job, name));
  const [size, voxelSize, origin] = ["size", "voxelSize", "physicalOrigin"].map((name) => vectorOf(field(grid, name)));
  if (!stack || !size || !Array.isArray(channels) || !Array.isArray(timepoints)) return stack;
  const expected = size[2] * channels.length * timepoints.length;
  if (planes.length !== expected) {
    const problem = `it has ${formatNumber(planes.length)} of its ${formatNumber(expected)} planes`;
    throw new FuseError("MISSING_INPUT", `${folder}: ${problem}. Run the command that wrote it again.`);
  }
  const textOf = (owner: unknown, name: string): string | undefined => field(owner, name)?.toString();
  const labels = channels.map(
    (each): ChannelInfo => ({
      name: textOf(each, "name"),
      color: textOf(each, "color"),
      emissionWavelength: Number(field(each, "emissionWavelength")) || undefined,
    }),
  );
  return {
    ...stack,
    paths: [folder, ...stack.paths],
    voxelSize,
    origin,
    unit: textOf(grid, "unit"),
    channels: labels,
    timeStep: Number(field(job, "timeStep")) || undefined,
    notice: undefined,
  };
}
