// Telling whether the input still has the voxels that a job began with.

import { isDeepStrictEqual } from "node:util";
import { crc32 } from "node:zlib";
import { asBuffer } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import type { Box } from "../../geometry/box.js";
import type { InputView } from "../plan/survey.js";
import { keyOfView, ProbeReader } from "./read.js";
import type { ChunkSample } from "./sample.js";

/** The checksum of a box of the stored array behind a view. The view is named by "time point,setup". */
export interface VoxelCheck {
  readonly view: string;
  readonly box: Box;
  readonly checksum: number;
}

/** Those that tell the most come first. */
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
