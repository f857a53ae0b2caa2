// A log to which lines are appended, on any store.

import { closeSync, openSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { KIB } from "../../base/format.js";
import { writeFully, writing } from "../local/files.js";
import { storeOf } from "./stores.js";
import { writeWhole } from "./write.js";

/** A bucket's log is written at most this often, and a new object begins past this size. */
const SEGMENT_MS = 1000;
const SEGMENT_BYTES = 64 * KIB;

export interface AppendLog {
  append(line: Uint8Array): void;
  /** Resolves once every line is stored. */
  close(): Promise<void>;
}

function fileLog(path: string): AppendLog {
  let descriptor: number | undefined;
  let position = 0;
  return {
    append(line: Uint8Array): void {
      writing(path, () => {
        descriptor ??= openSync(path, "w");
        writeFully(descriptor, line, position);
      });
      position += line.length;
    },
    async close(): Promise<void> {
      const open = descriptor;
      descriptor = undefined;
      if (open !== undefined) writing(path, () => closeSync(open));
    },
  };
}

/** An object in a bucket cannot be appended to, so the latest of a series of small ones is written again and again. */
function segmentedLog(stem: string): AppendLog {
  const closing = new AbortController();
  const waiting: Uint8Array[] = [];
  let segment = { number: 0, bytes: Buffer.alloc(0) };
  let flushed = Promise.resolve();
  let failure: { error: unknown } | undefined;
  const flush = async (): Promise<void> => {
    const [number, bytes] = [segment.number, Buffer.concat([segment.bytes, ...waiting.splice(0)])];
    segment = bytes.length < SEGMENT_BYTES ? { number, bytes } : { number: number + 1, bytes: Buffer.alloc(0) };
    await writeWhole(`${stem}-${number}.log`, `${stem}.tmp`, bytes);
    await sleep(SEGMENT_MS, undefined, closing).catch(() => {});
  };
  return {
    append(line: Uint8Array): void {
      if (failure) throw failure.error;
      if (waiting.push(line) > 1) return;
      flushed = flushed.then(flush).catch((error: unknown) => {
        failure ??= { error };
      });
    },
    async close(): Promise<void> {
      closing.abort();
      await flushed;
      if (failure) throw failure.error;
    },
  };
}

/** The lines go into one or more files whose names begin with `stem` and end with `.log`. */
export function openAppendLog(stem: string): AppendLog {
  return storeOf(stem).isFileSystem ? fileLog(`${stem}.log`) : segmentedLog(stem);
}
