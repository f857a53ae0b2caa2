// Writes an object with one PUT if it is small, and otherwise in parts that are sent while the rest is being made.
import { setImmediate as nextTurn } from "node:timers/promises";
import { crc32 } from "node:zlib";
import { FuseError } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { crc32WithPatch, crc32WithZeros } from "../bytes/checksum.js";
import type { ByteRange, FileSummary, OutputFile } from "../store/store.js";
import type { Multipart } from "./multipart.js";
import { freeBytes, PagedBuffer } from "./pages.js";
import type { Body } from "./request.js";

/**
 * This is the smallest part that S3 takes. It allows 10,000 parts, so the size doubles after each 1,000, which reaches
 * 4.8 TiB.
 */
const FIRST_PART_BYTES = 5 * MIB;
const PARTS_PER_SIZE = 1000;
const MAX_REQUESTS = 16;
/** Writers pause while less is free, so that the next block finds room. */
const HEADROOM_BYTES = 5 * MIB;

export interface PartPlace {
  /** Parts are numbered from 1. */
  readonly number: number;
  readonly start: number;
  readonly end: number;
}

export function partAt(position: number): PartPlace {
  const doublings = Math.floor(Math.log2(Math.floor(position / (PARTS_PER_SIZE * FIRST_PART_BYTES)) + 1));
  const bytes = FIRST_PART_BYTES * 2 ** doublings;
  const base = PARTS_PER_SIZE * (bytes - FIRST_PART_BYTES);
  const index = Math.floor((position - base) / bytes);
  const start = base + index * bytes;
  return { number: doublings * PARTS_PER_SIZE + index + 1, start, end: start + bytes };
}

/** The uploads under way on this thread, of all files. They never reject. */
const sending = new Set<Promise<void>>();

export class Upload implements OutputFile {
  position = 0;
  readonly #location: string;
  /** The parts that have not left yet, by their start. */
  readonly #waiting = new Map<number, PagedBuffer>();
  readonly #own = new Set<Promise<void>>();
  #multipart: Promise<Multipart> | undefined;
  #failure: { readonly error: unknown } | undefined;
  #checksum = 0;
  #isSettled = false;

  constructor(location: string) {
    this.#location = location;
  }

  write(bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    this.#extend(bytes.length);
    this.#set(this.position - bytes.length, bytes);
    this.#checksum = crc32(bytes, this.#checksum);
  }

  skip(length: number): void {
    this.#extend(length);
    this.#checksum = crc32WithZeros(this.#checksum, length);
  }

  patch(position: number, bytes: Uint8Array): void {
    this.#set(position, bytes);
    this.#checksum = crc32WithPatch(this.#checksum, bytes, this.position - position - bytes.length);
  }

  close(): void {}

  async drain(kept?: ByteRange): Promise<void> {
    for (const start of [...this.#waiting.keys()]) {
      const { end } = partAt(start);
      const isKept = kept && kept.position < end && start < kept.position + kept.length;
      // The last part always stays, so a file of exactly one part takes one request.
      if (end < this.position && !isKept && !this.#isSettled) await this.#sendPart(start);
    }
    // Requests advance only while the event loop turns.
    if (sending.size > 0) await nextTurn();
    while (sending.size >= (freeBytes() < HEADROOM_BYTES ? 1 : MAX_REQUESTS)) await Promise.race(sending);
    this.#check();
  }

  async commit(): Promise<FileSummary> {
    this.#isSettled = true;
    try {
      const isSmall = this.position <= FIRST_PART_BYTES;
      if (isSmall) await this.#send(0, async (body) => (await import("./multipart.js")).put(this.#location, body));
      else for (const start of [...this.#waiting.keys()]) await this.#sendPart(start);
      await Promise.all(this.#own);
      this.#check();
      await (await this.#multipart)?.complete(this.position);
    } catch (error) {
      await this.#discard();
      throw error;
    }
    return { bytes: this.position, checksum: this.#checksum };
  }

  async abandon(): Promise<void> {
    if (this.#isSettled) return;
    this.#isSettled = true;
    await this.#discard();
  }

  async #discard(): Promise<void> {
    for (const buffer of this.#waiting.values()) buffer.release();
    this.#waiting.clear();
    // A part that arrives after the abort would be stored, and billed, all the same.
    await Promise.all(this.#own);
    try {
      await (await this.#multipart)?.abort();
    } catch {
      // The failure that led here is the one to report, and the next run aborts what is left.
    }
  }

  #check(): void {
    if (this.#failure) throw this.#failure.error;
  }

  #extend(length: number): void {
    for (let at = this.position; at < this.position + length; at = partAt(at).end) {
      if (partAt(at).start === at) this.#waiting.set(at, new PagedBuffer());
    }
    this.position += length;
  }

  #set(position: number, bytes: Uint8Array): void {
    for (let at = position; at < position + bytes.length; at = partAt(at).end) {
      const { start, end } = partAt(at);
      const buffer = this.#waiting.get(start);
      if (!buffer) throw new FuseError("INTERNAL", `${this.#location}: byte ${at} was patched after it had left.`);
      buffer.set(at - start, bytes.subarray(at - position, end - position));
    }
  }

  #sendPart(start: number): Promise<void> {
    return this.#send(start, async (body) => {
      this.#multipart ??= import("./multipart.js").then(({ startMultipart }) => startMultipart(this.#location));
      await (await this.#multipart).send(partAt(start).number, body);
    });
  }

  /** Resolves once the request has begun. */
  async #send(start: number, request: (body: Body) => Promise<void>): Promise<void> {
    while (sending.size >= MAX_REQUESTS) await Promise.race(sending);
    this.#check();
    const buffer = this.#waiting.get(start) ?? new PagedBuffer();
    this.#waiting.delete(start);
    const sent = request(buffer.body(Math.min(this.position, partAt(start).end) - start))
      .catch((error: unknown) => {
        this.#failure ??= { error };
      })
      .finally(() => {
        buffer.release();
        sending.delete(sent);
        this.#own.delete(sent);
      });
    sending.add(sent);
    this.#own.add(sent);
  }
}
