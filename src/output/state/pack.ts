// The step after fusion, for formats that one writer must put together.

import { createHash } from "node:crypto";
import type { JobLock } from "../../jobs/state/lock.js";
import { type JobPaths, statePath } from "../../jobs/state/paths.js";
import { FILES } from "../../jobs/state/state-files.js";
import { readRecords } from "../../jobs/state/task-log.js";
import { crc32 } from "../../runtime/bytes.js";
import type { JsonObject } from "../../storage/io/json.js";
import { abortUploadsOf, removeFile, writeWhole } from "../../storage/io/write.js";
import { nameOf } from "../../storage/store/location.js";
import { StoredChunks } from "../../storage/zarr/stored-chunks.js";
import { arrayOf, paddedBytes } from "../formats/arrays.js";
import type { FilePacker, Packing, PlanePacker } from "../formats/format.js";
import { sealBytes, writeSealed } from "../formats/seal.js";
import { outputFormat } from "../formats/table.js";
import type { Job } from "../volume/job.js";
import { fusedProjectXml, xmlPathOf } from "../xml/fused-project.js";
import { packPlanes } from "./pack-planes.js";
import {
  countIntactFiles,
  guardPack,
  type PackedFiles,
  readPackedJobRecord,
  sealTextOf,
  stateOfXml,
} from "./packed-output.js";
import { discardLeftovers } from "./partial.js";
import type { StoredJob, Totals } from "./stored-job.js";

/** What the run lends to the step after its last task. */
export interface FinishContext {
  readonly signal: AbortSignal;
  readonly workers: number;
  /** The settings for the metadata. */
  readonly settings: JsonObject;
  /** Counts voxels as packed. */
  advance(voxels: number): void;
}

/** The shards that were written, and a digest of the job and of them that does not depend on the order of its tasks. */
async function readShards(paths: JobPaths, job: Job): Promise<{ keys: Set<string>; fusion: string }> {
  const keys = new Set<string>();
  const sums = new Uint32Array(4);
  await readRecords([paths], {
    visit({ files = [] }) {
      for (const file of files) {
        keys.add(file[0]);
        sums[crc32(file[0]) % sums.length] += crc32(file.join());
      }
      return true;
    },
  });
  return { keys, fusion: createHash("sha256").update(JSON.stringify(job)).update(sums).digest("hex").slice(0, 32) };
}

function writeXml(output: string, job: Job, temporary: string): Promise<void> {
  return writeWhole(xmlPathOf(output), temporary, fusedProjectXml(job, output, "HDF5"));
}

function withXml(job: Job, { files, bytes }: PackedFiles): PackedFiles {
  return { files: files + (outputFormat(job).xml ? 1 : 0), bytes };
}

/** Writes the output from a partial whose tasks are all recorded. What was there stays until it is replaced. */
export async function pack(
  packer: FilePacker | PlanePacker,
  { output, stored, source }: { readonly output: string; readonly stored: StoredJob; readonly source: string },
  totals: Totals,
  lock: JobLock,
  { signal, advance, workers, settings }: FinishContext,
): Promise<PackedFiles> {
  const { job } = stored;
  // Fusion may have taken days, in which anything may have been put there.
  await guardPack(output, job, true);
  const { keys, fusion } = await readShards(lock.paths, job);
  const note = { stored, totals, fusion };
  const packing: Packing = {
    ...{ output, source: nameOf(source), ranges: totals.ranges, settings, job, signal, advance },
    chunksOf: (level, volume) => new StoredChunks(lock.paths.output, arrayOf(job, level, volume), keys),
  };
  if (packer.kind === "planes") {
    await packPlanes(packer, packing, note, workers);
  } else {
    await abortUploadsOf(output);
    // The file is flushed to the disk, because the only other copy is about to be removed.
    const mostBytes = paddedBytes(job);
    const target = { location: output, temporary: lock.temporary(), note: sealTextOf(note), durable: true, mostBytes };
    await writeSealed(target, async (file) => {
      await packer.write(file, packing, sealBytes(target.note));
      await guardPack(output, job, true);
    });
  }
  if (outputFormat(job).xml) await writeXml(output, job, lock.temporary());
  await removeFile(statePath(lock.paths, FILES.repack));
  return withXml(job, await countIntactFiles(output, note));
}

/** The figures of an output that is packed and whole. It writes only an XML that was lost, and removes only leftovers. */
export async function findPacked(
  output: string,
  paths: JobPaths,
): Promise<{ totals: Totals; packed: PackedFiles } | undefined> {
  const record = await readPackedJobRecord(output);
  const sound = record && (await countIntactFiles(output, record));
  if (!record || sound?.lacking !== 0) return undefined;
  const { job } = record.stored;
  if (outputFormat(job).xml && (await stateOfXml(output)) === "faulty")
    await writeXml(output, job, `${xmlPathOf(output)}.${process.pid}.tmp`);
  await discardLeftovers(paths);
  return { totals: record.totals, packed: withXml(job, sound) };
}
