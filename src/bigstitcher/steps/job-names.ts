// The names under which the jobs of one container keep their states apart.

import { createHash } from "node:crypto";
import { sha256 } from "../../runtime/bytes.js";
import { filesUnder } from "../../storage/io/read.js";

export function stampOf(facts: unknown): string {
  return sha256([JSON.stringify(facts)]).slice(0, 12);
}

export function jobName(command: string, key: string): string {
  return `${command}-${key.replace(/\W/g, "-").slice(0, 60)}-${stampOf(key)}`;
}

function prefixOf(group: string): string {
  return group === "" ? "" : `${jobName("group", group)}-`;
}

/** Returns a name for the job that fills one volume of the fusion in a group. */
export function volumeJobName(group: string, timepoint: number, channel: number): string {
  return `${prefixOf(group)}t${timepoint}-c${channel}`;
}

export function isVolumeJob(group: string, name: string): boolean {
  return new RegExp(`^${prefixOf(group)}t\\d+-c\\d+$`).test(name);
}

/**
 * Returns a text that changes when any chunk of an array is written again, so that no run continues over other voxels.
 */
export async function stampOfChunks(folder: string): Promise<string> {
  // The sum does not depend on the order of the listing.
  let sum = 0n;
  for await (const { name, bytes, modifiedMs } of filesUnder(folder)) {
    if (/^[c\d./]+$/.test(name))
      sum += createHash("sha1").update(`${name} ${bytes} ${modifiedMs}`).digest().readBigUInt64LE();
  }
  return sum.toString(16);
}
