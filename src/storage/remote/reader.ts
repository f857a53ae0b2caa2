// Random access to a remote object in few requests. Opening it brings its size with the first bytes that are wanted.

import { FuseError } from "../../base/errors.js";
import { GIB, KIB, MIB } from "../../base/format.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { noteGarbage } from "../../runtime/garbage.js";
import type { Scratch } from "../bytes/scratch.js";
import { accessAt } from "../store/access.js";
import { endsEarly, tooLong } from "../store/read-errors.js";
import type { Reader } from "../store/store.js";
import { askForSize, type Copy, download, type Span } from "./download.js";
import { RequestFailure, transient } from "./request.js";
import { copyWhole } from "./whole-copy.js";

const FIRST_BYTES = 64 * KIB;
/** Reads that follow one another are answered from ever longer requests, up to this. */
const MAX_AHEAD_BYTES = MIB;
/** Reads up to this size are taken for a format's own tables, which the next chunk will want again. */
const TABLE_BYTES = 8 * KIB;
/** The copies of objects whose server cannot send a part. */
const [MAX_COPIES, MAX_COPIED_BYTES] = [32, 16 * GIB];

interface Window {
  readonly start: number;
  readonly bytes: Uint8Array;
}

interface Opened {
  readonly location: string;
  readonly size: number;
  readonly version: string | undefined;
  readonly first: Window;
}

/** These two hold what loads of chunks have learnt, by array. */
const objects = lruCache<string, Opened | "absent">(2 * MIB, (found) =>
  found === "absent" ? KIB : KIB + found.first.bytes.buffer.byteLength,
);
const tables = lruCache<string, Uint8Array>(MIB, (bytes) => bytes.length + 512);
/** Loads that overlap want the same object, or the same copy, at the same time. */
const opening = new Map<string, Promise<Opened | undefined>>();
const copying = new Map<Opened, Promise<unknown>>();
const copies = new Map<Opened, Copy>();

function merged<K, T>(running: Map<K, Promise<T>>, key: K, start: () => Promise<T>): Promise<T> {
  const promise = running.get(key) ?? start().finally(() => running.delete(key));
  running.set(key, promise);
  return promise;
}

function dropCopy(object: Opened): void {
  copies.get(object)?.close();
  copies.delete(object);
}

function keepCopy(object: Opened, copy: Copy): void {
  dropCopy(object);
  let bytes = [...copies.keys()].reduce((sum, { size }) => sum + size, object.size);
  for (const oldest of copies.keys()) {
    if (copies.size < MAX_COPIES && bytes <= MAX_COPIED_BYTES) break;
    bytes -= oldest.size;
    dropCopy(oldest);
  }
  copies.set(object, copy);
}

/** Fills `into` from the start of the body, and reads no further unless the body ends there. */
async function fill({ start, length, pipeBody }: Span, into: Uint8Array): Promise<Uint8Array> {
  await pipeBody((piece, position) => {
    into.set(piece.subarray(0, start + into.length - position), position - start);
    return length === into.length || position + piece.length < start + into.length;
  });
  return into;
}

function checkIsFile({ isFolder }: Span): void {
  if (isFolder) throw new RequestFailure("it is a folder", "Give the URL of a file.");
}

async function open(location: string, firstBytes: number): Promise<Opened | undefined> {
  const wanted = Math.min(Math.abs(firstBytes), MAX_AHEAD_BYTES);
  const range = firstBytes < 0 ? `-${wanted}` : `0-${wanted - 1}`;
  const found = await download(location, range, async (span) => {
    const { size, start, length, version } = span;
    checkIsFile(span);
    if (length === undefined)
      return { version, first: { start: 0, bytes: new Uint8Array() }, copy: await copyWhole(span) };
    const bytes = await fill(span, new Uint8Array(Math.min(length, Math.max(wanted, FIRST_BYTES))));
    return { size, version, first: { start, bytes } };
  });
  if (!found) return undefined;
  const { version, first, copy } = found;
  const object = { location, version, first, size: found.size ?? copy?.size ?? (await askForSize(location)) };
  if (copy) keepCopy(object, copy);
  return object;
}

function changed(location: string): FuseError {
  const message = `${location}: it has changed while it was being read. Start again once nothing writes to it.`;
  return new FuseError("READ_FAILED", message);
}

/** Returns how many bytes it has put into `into`: a server may send less than it was asked for, or all there is. */
async function request(object: Opened, position: number, into: Uint8Array): Promise<number> {
  const { location, size, version } = object;
  const count = await download(location, `${position}-${position + into.length - 1}`, async (span) => {
    if ((span.size ?? size) !== size || (version && span.version && span.version !== version)) throw changed(location);
    if (span.isRanged || (position === 0 && span.length === into.length)) {
      if (span.start !== position || !span.length) throw transient("the server sends another range than was asked for");
      return (await fill(span, into.subarray(0, span.length))).length;
    }
    // Each read would otherwise fetch all that lies before it.
    await merged(copying, object, async () => {
      const copy = await copyWhole(span);
      if (copy.size === size) return keepCopy(object, copy);
      copy.close();
      throw transient("the body is cut off");
    });
    return copies.get(object)?.read(position, into).length ?? 0;
  });
  if (count === undefined) throw changed(location);
  return count;
}

async function fetchInto(object: Opened, position: number, into: Uint8Array): Promise<Uint8Array> {
  for (let done = 0; done < into.length; ) {
    const [at, rest] = [position + done, into.subarray(done)];
    done += copies.get(object)?.read(at, rest).length ?? (await request(object, at, rest));
  }
  return into;
}

function part({ start, bytes }: Window, position: number, length: number): Uint8Array | undefined {
  const isInside = position >= start && position + length <= start + bytes.length;
  return isInside ? bytes.subarray(position - start, position - start + length) : undefined;
}

function readerOf(object: Opened, key: string | undefined): Reader {
  const { location, size, first } = object;
  let window = first;
  let [aheadBytes, lastEnd] = [0, -Infinity];
  return {
    size,
    async read(position: number, into: Uint8Array): Promise<Uint8Array> {
      const { length } = into;
      if (!(position + length <= size)) throw endsEarly(location, size, position + length);
      const tableKey = key !== undefined && length <= TABLE_BYTES ? `${key} ${position} ${length}` : undefined;
      const gap = position - lastEnd;
      lastEnd = position + length;
      let found = part(first, position, length) ?? part(window, position, length) ?? tables.get(tableKey ?? "");
      if (!found) {
        const isNext = gap >= 0 && gap <= FIRST_BYTES && !copies.has(object);
        aheadBytes = isNext ? Math.min(MAX_AHEAD_BYTES, Math.max(FIRST_BYTES, 4 * aheadBytes)) : 0;
        if (length >= aheadBytes) await fetchInto(object, position, into);
        else {
          const bytes = await fetchInto(object, position, Buffer.allocUnsafe(Math.min(aheadBytes, size - position)));
          noteGarbage(bytes.length);
          window = { start: position, bytes };
          found = bytes.subarray(0, length);
        }
        if (tableKey) tables.set(tableKey, new Uint8Array(found ?? into));
      }
      if (found) into.set(found);
      return into;
    },
  };
}

export async function withReader<T>(
  location: string,
  use: (reader: Reader) => Promise<T>,
  firstBytes = FIRST_BYTES,
): Promise<T | undefined> {
  const { arrayId } = accessAt(location);
  if (arrayId === undefined) {
    const object = await open(location, firstBytes);
    return object && use(readerOf(object, undefined)).finally(() => dropCopy(object));
  }
  const key = `${arrayId} ${location}`;
  const object =
    objects.get(key) ??
    remember(objects, key, (await merged(opening, key, () => open(location, firstBytes))) ?? "absent");
  if (object === "absent") return undefined;
  return use(readerOf(object, `${key} ${object.size} ${object.version}`)).catch((error: unknown) => {
    // The file may be repaired before the next try.
    objects.delete(key);
    throw error;
  });
}

export function readAll(location: string, maxBytes: number, scratch?: Scratch): Promise<Uint8Array | undefined> {
  let buffer: Uint8Array | undefined;
  const room = (length: number): Uint8Array => {
    if (buffer?.length !== length) buffer = scratch?.take(length) ?? new Uint8Array(length);
    return buffer;
  };
  return download(location, undefined, async (span) => {
    checkIsFile(span);
    if (span.isRanged) throw transient("the server sends a range, although none was asked for");
    if (span.size !== undefined) {
      if (span.size > maxBytes) throw tooLong(location, span.size, maxBytes);
      return fill(span, room(span.size));
    }
    const pieces: Window[] = [];
    const size = await span.pipeBody(
      (bytes, start) => pieces.push({ start, bytes }) && start + bytes.length <= maxBytes,
    );
    if (size > maxBytes) throw tooLong(location, size, maxBytes);
    const whole = room(size);
    for (const { start, bytes } of pieces) whole.set(bytes, start);
    return whole;
  });
}
