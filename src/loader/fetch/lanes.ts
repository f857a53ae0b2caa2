// Bounds a thread's memory for loading. A thread has one lane for loads of any size, which is all that files need. A
// remote load mostly waits, so further lanes are opened for those, within the thread's transfer limits.

import { MIB } from "../../base/format.js";
import { noteGarbage } from "../../runtime/garbage.js";
import { Scratch } from "../../storage/bytes/scratch.js";
import { hasLatency } from "../../storage/io/stores.js";
import { type TransferLimits, transferLimits } from "../../storage/remote/transfer-limits.js";
import type { ArrayRef } from "../chunks/chunk.js";

export const MAX_LANES = 16;
/** A connection's buffers, and what is read ahead on it. */
const TRANSFER_BYTES = MIB;

interface Lane {
  readonly scratch: Scratch;
  readonly bytes: number;
  isBusy: boolean;
}

const first: Lane = { scratch: new Scratch(), bytes: 0, isBusy: false };
const further = new Set<Lane>();
const waiting: { readonly array: ArrayRef; readonly enter: (lane: Lane) => void }[] = [];

export function isFetchedRemotely({ address, computed }: ArrayRef): boolean {
  return !computed && hasLatency(address.path);
}

/** How many chunks of an array one thread can load at a time. */
export function lanesFor(array: ArrayRef, allowedBytes: number = transferLimits().loadBytes): number {
  if (!isFetchedRemotely(array)) return 1;
  return Math.min(MAX_LANES, 1 + Math.floor(allowedBytes / (array.layout.loadBytes + TRANSFER_BYTES)));
}

/** The most that the further lanes of a thread hold, if no load takes more than `loadBytes`. */
export function furtherLanesBytes(loadBytes: number, allowed: TransferLimits): number {
  return Math.min(allowed.loadBytes, (MAX_LANES - 1) * (loadBytes + TRANSFER_BYTES));
}

function furtherLane(bytes: number): Lane | undefined {
  let roomBytes = transferLimits().loadBytes;
  for (const lane of further) {
    if (!lane.isBusy && lane.bytes === bytes) return lane;
    roomBytes -= lane.bytes;
  }
  // Idle lanes keep their buffers, so those made for other arrays must give way.
  const hasRoom = (): boolean => roomBytes >= bytes && further.size + 1 < MAX_LANES;
  for (const lane of further) {
    if (lane.isBusy || hasRoom()) continue;
    further.delete(lane);
    noteGarbage(lane.bytes);
    roomBytes += lane.bytes;
  }
  if (!hasRoom()) return undefined;
  const lane = { scratch: new Scratch(), bytes, isBusy: false };
  further.add(lane);
  return lane;
}

function admit(): void {
  while (waiting.length > 0) {
    const { array, enter } = waiting[0];
    const lane = first.isBusy ? lanesFor(array) > 1 && furtherLane(array.layout.loadBytes + TRANSFER_BYTES) : first;
    if (!lane) return;
    lane.isBusy = true;
    waiting.shift();
    enter(lane);
  }
}

/** Runs a load once a lane is free for it. Loads start in the order of the calls. */
export async function inLane(array: ArrayRef, load: (scratch: Scratch) => Promise<void>): Promise<void> {
  const lane = await new Promise<Lane>((enter) => {
    waiting.push({ array, enter });
    admit();
  });
  try {
    lane.scratch.reset();
    await load(lane.scratch);
  } finally {
    lane.isBusy = false;
    admit();
  }
}
