// A task is finished once its record is in a log. Each line is a CRC-32 in hex, a space and JSON; a line that a crash
// cut short or left as zeros fails its checksum and counts as not written.

import { closeSync, openSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { crc32 } from "node:zlib";
import { KIB } from "../../base/format.js";
import { overlapped } from "../../base/overlap.js";
import { writeFully, writing } from "../../storage/files.js";
import { linesOf } from "../../storage/lines.js";
import { isRemote } from "../../storage/location.js";
import { namesIn } from "../../storage/store.js";
import { createFile, removeFile, writeWhole } from "../../storage/writes.js";
import type { MissingInView } from "../sample/missing-chunks.js";
import { FILES } from "./folder.js";
import { RangeSet } from "./range-set.js";
import type { Run } from "./runs.js";
import { type Site, statePath } from "./site.js";

export type FileRecord = readonly [key: string, bytes: number, checksum: number];

export interface TaskRecord {
  readonly task: number;
  /** For tasks that no view touches: how many follow each other from `task` on. */
  readonly untouched?: number;
  /** The files that it stored. Every other file that it owns is empty. */
  readonly files?: readonly FileRecord[];
  readonly clipped?: number;
  /** The chunks of its views that were not stored. */
  readonly missing?: readonly MissingInView[];
  /** For the display range. */
  readonly samples?: readonly number[];
}

/** A bucket's log is written at most this often, and a new object begins past this size. */
const SEGMENT_MS = 1000;
const SEGMENT_BYTES = 64 * KIB;
/** Thousands of parts have a small log each, and reading one is mostly waiting for the store. */
const SITES_AT_ONCE = 16;

export function encodeRecord(record: TaskRecord): Uint8Array {
  const json = JSON.stringify(record);
  return new TextEncoder().encode(`${crc32(json).toString(16).padStart(8, "0")} ${json}\n`);
}

export function decodeRecord(line: Buffer): TaskRecord | undefined {
  const json = line.subarray(9, -1);
  const isWhole = json.length > 0 && Number.parseInt(line.toString("latin1", 0, 8), 16) === crc32(json);
  return isWhole ? (JSON.parse(json.toString()) as TaskRecord) : undefined;
}

/** The log of one run. */
export interface TaskLog {
  append(record: TaskRecord): void;
  /** Resolves once every line is stored. */
  close(): Promise<void>;
}

function fileLog(path: string): TaskLog {
  let descriptor: number | undefined;
  let position = 0;
  return {
    append(record: TaskRecord): void {
      const line = encodeRecord(record);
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

/** An object cannot be appended to, so the latest of a row of small ones is written again and again. */
function bucketLog(run: Run): TaskLog {
  const closing = new AbortController();
  const waiting: Uint8Array[] = [];
  let segment = { number: 0, bytes: Buffer.alloc(0) };
  let flushed = Promise.resolve();
  let failure: { error: unknown } | undefined;
  const flush = async (): Promise<void> => {
    const [number, bytes] = [segment.number, Buffer.concat([segment.bytes, ...waiting.splice(0)])];
    segment = bytes.length < SEGMENT_BYTES ? { number, bytes } : { number: number + 1, bytes: Buffer.alloc(0) };
    await writeWhole(statePath(run.site, `run-${run.id}-${number}.log`), run.temporary(), bytes);
    await sleep(SEGMENT_MS, undefined, closing).catch(() => {});
  };
  return {
    append(record: TaskRecord): void {
      if (failure) throw failure.error;
      if (waiting.push(encodeRecord(record)) > 1) return;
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

export function openLog(run: Run): TaskLog {
  return isRemote(run.site.state) ? bucketLog(run) : fileLog(statePath(run.site, `run-${run.id}.log`));
}

export async function runLogsOf(site: Site): Promise<string[]> {
  return (await namesIn(site.state)).filter((name) => /^run-.*\.log$/.test(name));
}

export interface RecordReading {
  /** Whether a record is sound. Many are asked at once, and a task may have several. */
  readonly check?: (record: TaskRecord, site: Site, log: string) => Promise<boolean>;
  /** Gets the sound records in turn, and returns whether one counts. None comes for a task that has counted. */
  readonly visit?: (record: TaskRecord, site: Site, line: Uint8Array) => boolean | Promise<boolean>;
}

/**
 * Streams the records of all logs of some sites, and returns the tasks whose records counted. A run that ends meanwhile
 * moves its records to its site's common log, and a finish to that of the last site, so those are read last.
 */
export async function readRecords(sites: readonly Site[], { check, visit }: RecordReading = {}): Promise<RangeSet> {
  const done = new RangeSet();
  let visiting = Promise.resolve();
  const readLog = (site: Site, name: string): Promise<boolean> =>
    linesOf(statePath(site, name), async (lines) => {
      const records = lines.map(decodeRecord);
      const isSound = check && (await overlapped(records, async (record) => record && check(record, site, name)));
      visiting = visiting.then(async () => {
        for (const [n, record] of records.entries()) {
          if (!record || isSound?.[n] === false || done.has(record.task)) continue;
          if (await (visit?.(record, site, lines[n]) ?? true))
            done.add(record.task, record.task + (record.untouched ?? 1));
        }
      });
      await visiting;
    });
  const readSite = async (site: Site): Promise<void> => {
    for (const name of [...(await runLogsOf(site)), FILES.tasks]) await readLog(site, name);
  };
  for (const some of [sites.slice(0, -1), sites.slice(-1)]) await overlapped(some, readSite, SITES_AT_ONCE);
  return done;
}

/** Replaces the logs of a run's site by one that holds the records which `keep` accepts, those of `others` too. */
export async function compactLogs(
  run: Run,
  keep: (record: TaskRecord) => boolean,
  others: readonly Site[] = [],
): Promise<RangeSet> {
  const { site } = run;
  const file = createFile(statePath(site, FILES.tasks), run.temporary());
  try {
    const done = await readRecords([...others, site], {
      async visit(record, _site, line) {
        if (!keep(record)) return false;
        file.write(line);
        await file.drain();
        return true;
      },
    });
    await file.commit(true);
    await overlapped(await runLogsOf(site), (name) => removeFile(statePath(site, name)));
    return done;
  } finally {
    await file.abandon();
  }
}
