// A folder with a TIFF for each plane. Each is sealed as it is written, so a later run leaves those that are there.

import { DATA_TYPES } from "../../base/data-type.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { jobPathsOf, statePath } from "../../jobs/state/paths.js";
import { FILES } from "../../jobs/state/state-files.js";
import { Scratch } from "../../storage/bytes/scratch.js";
import { removeEmptyFolders } from "../../storage/io/file-system.js";
import { hasLatency } from "../../storage/io/stores.js";
import { abortUploads, makeFolder, removeFile, removeTree, writeWhole } from "../../storage/io/write.js";
import { folderOf, joinLocation } from "../../storage/store/location.js";
import type { StoredChunks } from "../../storage/zarr/stored-chunks.js";
import type { Packing, PlanePacker } from "../formats/format.js";
import { inspect, writeSealed } from "../formats/seal.js";
import { volumeAt, volumeCount } from "../volume/job.js";
import { keysOf, type PackedJob, readDamagedKeys, readPackedJobRecord, sealTextOf } from "./packed-output.js";

async function removePlanes(output: string, { stored }: PackedJob, signal?: AbortSignal): Promise<void> {
  const folders = new Set<string>();
  await mapConcurrent(keysOf(stored.job), async (key) => {
    const location = joinLocation(output, key);
    const found = await inspect(location);
    signal?.throwIfAborted();
    if (found?.isOurs || found?.isStub) await removeFile(location);
    if (key.includes("/")) folders.add(folderOf(location));
  });
  for (const folder of folders) removeEmptyFolders(folder);
}

export async function packPlanes(
  packer: PlanePacker,
  packing: Packing,
  record: PackedJob,
  threads: number,
): Promise<void> {
  const { output, job, signal, advance } = packing;
  const [width, height, planes] = job.grid.size;
  // The temporary files lie within the output, which may be on another disk than OUTPUT.partial.
  const temporaries = statePath(jobPathsOf(output), "planes.tmp");
  await abortUploads(output);
  await removeTree(temporaries);
  await makeFolder(temporaries);
  const earlier = await readPackedJobRecord(output);
  if (earlier?.fusion !== record.fusion) {
    if (earlier) await removePlanes(output, earlier, signal);
    await writeWhole(
      statePath(jobPathsOf(output), FILES.series),
      joinLocation(temporaries, "note"),
      JSON.stringify(record),
      true,
    );
  }
  const damaged = await readDamagedKeys(output);
  const spare: Scratch[] = [];
  const busyThreads = job.compression.name === "raw" ? 1 : threads;
  const lanes = hasLatency(output) ? packer.planesAtOnce : Math.min(packer.planesAtOnce, busyThreads);
  const write = async (key: string, chunks: StoredChunks, z: number): Promise<void> => {
    const location = joinLocation(output, key);
    if (!damaged.has(key) && (await inspect(location))?.seal?.note === sealTextOf(record))
      return advance(width * height);
    const scratch = spare.pop() ?? new Scratch();
    const target = {
      location,
      temporary: joinLocation(temporaries, String(z)),
      note: sealTextOf(record),
      durable: false,
      mostBytes: width * height * DATA_TYPES[job.dataType].bytes,
    };
    await writeSealed(target, (file) => packer.write(file, { chunks, z, scratch }, packing));
    spare.push(scratch);
  };
  for (let volume = 0; volume < volumeCount(job); volume++) {
    const chunks = packing.chunksOf(0, volume);
    await mapConcurrent(
      Array(planes).keys(),
      (z) => write(packer.keyOf(job, volumeAt(job, volume), z), chunks, z),
      lanes,
    );
  }
  await removeTree(temporaries);
}
