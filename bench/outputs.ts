import { createHash } from "node:crypto";
import { readdirSync, type Stats, statSync } from "node:fs";
import { join, relative } from "node:path";
import { boxOfSize } from "../dist/geometry/box.js";
import { cellCounts, rasterOrder } from "../dist/geometry/cells.js";
import { openDataset } from "../dist/index.js";
import { jobPathsOf } from "../dist/jobs/state/paths.js";
import { arrayOf } from "../dist/output/formats/arrays.js";
import { addressOfArray } from "../dist/output/formats/format.js";
import { requireStoredJob } from "../dist/output/state/stored-job.js";
import { collectGarbage } from "../dist/runtime/garbage.js";
import { Scratch } from "../dist/storage/bytes/scratch.js";
import { openArray } from "../dist/storage/formats/array-formats.js";

/** A hash of the decoded voxels of every level of an output's first volume. */
export async function voxelDigest(output: string): Promise<string> {
  const { job } = await requireStoredJob(jobPathsOf(output));
  const [hash, scratch] = [createHash("sha1"), new Scratch()];
  for (const [level, { size, blockSize }] of job.levels.entries()) {
    const array = await openArray(addressOfArray(output, arrayOf(job, level, 0)));
    for (const cell of rasterOrder(boxOfSize(cellCounts(size, blockSize)))) {
      scratch.reset();
      hash.update((await array.readChunk(cell, scratch)) ?? "empty");
      await collectGarbage();
    }
  }
  return hash.digest("hex");
}

/** Every file below a folder, by its relative path. */
export function filesIn(folder: string): Map<string, Stats> {
  const entries = statSync(folder, { throwIfNoEntry: false })
    ? readdirSync(folder, { recursive: true, withFileTypes: true })
    : [];
  const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  return new Map(paths.map((path) => [relative(folder, path).replaceAll("\\", "/"), statSync(path)]));
}

/** The same for a TIFF or HDF5 output, which is read as an input would be. */
export async function readerDigest(output: string): Promise<string> {
  const [dataset, hash] = [await openDataset(output), createHash("sha256")];
  for (const view of dataset.views) {
    for (const [level, { size }] of view.levels.entries())
      hash.update((await view.read({ min: [0, 0, 0], size, level })).data);
  }
  await dataset.close();
  return hash.digest("hex");
}
