// Checks whether the input still has the voxels that a job began with.

import { isDeepStrictEqual } from "node:util";
import { asBuffer } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { cellAt, cellBox, cellCounts } from "../../geometry/cells.js";
import { product } from "../../geometry/vector.js";
import { keyOfView } from "../../loader/catalog/catalog.js";
import type { VoxelCheck } from "../../output/state/stored-job.js";
import type { MissingChunks } from "../../output/volume/missing-chunks.js";
import { crc32 } from "../../runtime/bytes.js";
import type { InputView } from "../views/placement.js";
import { ProbeReader, type ProbeResult, storedArrayOfView } from "./read.js";
import type { ChunkSample } from "./sample.js";

/** The checks of chunks with content come first, because they tell the most. */
export function fingerprintOf(samples: readonly ChunkSample[]): VoxelCheck[] {
  const sorted = samples.toSorted((a, b) => Number(a.isUniform) - Number(b.isUniform));
  return sorted.map(({ view, box, checksum }) => ({ view: keyOfView(view), box, checksum }));
}

/**
 * The first of `views` that no longer passes its check. Checks that are in `passed` are not read again. A chunk that is
 * damaged now proves nothing: the task that needs it reports it, and the job continues once it is repaired.
 */
export async function findChangedView(
  checks: readonly VoxelCheck[],
  views: readonly InputView[],
  { signal, passed = [] }: { readonly signal?: AbortSignal; readonly passed?: readonly VoxelCheck[] },
): Promise<InputView | undefined> {
  const open = checks.filter((check) => !passed.some((other) => isDeepStrictEqual(check, other)));
  const wanted = new Set(open.map(({ view }) => view));
  const byKey = new Map(views.filter((view) => wanted.has(keyOfView(view))).map((view) => [keyOfView(view), view]));
  const probes = open.flatMap(({ view: key, box, checksum }) => {
    const view = byKey.get(key);
    return view ? [{ view, box, checksum }] : [];
  });
  const changed = await new ProbeReader(signal).readAll(probes, ({ view, checksum }, found) => {
    if (found instanceof FuseError && found.code !== "CORRUPT_DATA") throw found;
    if (found instanceof FuseError) return undefined;
    return found === "absent" || crc32(asBuffer(found)) !== checksum ? view : undefined;
  });
  return changed.find(Boolean);
}

/** The first of `views` that now has a chunk which was missing. */
export async function findArrivedChunk(
  missing: MissingChunks | undefined,
  views: readonly InputView[],
  signal: AbortSignal | undefined,
): Promise<InputView | undefined> {
  const examples = new Map(missing?.examples.map((example) => [example.view, example]));
  const reader = new ProbeReader(signal);
  for (const view of examples.size > 0 ? views : []) {
    const { size, chunkSize } = storedArrayOfView(view).layout;
    const [example, counts] = [examples.get(keyOfView(view)), cellCounts(size, chunkSize)];
    if (example?.total !== product(counts)) continue;
    const probes = example.indices.map((index) => ({ view, box: cellBox(cellAt(index, counts), chunkSize, size) }));
    const holdsData = (found: ProbeResult): boolean =>
      ArrayBuffer.isView(found) && found.some((value: number) => value !== 0);
    if ((await reader.readAll(probes, (_, found) => holdsData(found))).includes(true)) return view;
  }
  return undefined;
}
