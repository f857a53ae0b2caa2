// Writes an object with one PUT if it is small, and otherwise in parts that are sent while the rest is being made.

import { FuseError } from "../../base/errors.js";
import { GIB, MIB } from "../../base/format.js";
import { crc32 } from "../../runtime/bytes.js";
import { nextTurn } from "../../runtime/turns.js";
import { crc32WithPatch, crc32WithZeros } from "../bytes/checksum.js";
import type { ByteRange, FileSummary, OutputFile } from "../store/store.js";
import type { Multipart } from "./multipart.js";
import { freeBytes, PagedBuffer } from "./pages.js";
import type { Body } from "./request.js";

/** The smallest and the largest part that S3 takes. */
const [MIN_PART_BYTES, MAX_PART_BYTES] = [5 * MIB, 5 * GIB];
/** S3 allows 10,000 parts. The rest is room for headers, and for data that grows when it is compressed. */
const PLANNED_PARTS = 9000;
const MAX_REQUESTS = 16;
/** Writers pause while less is free, so that the next block finds room. */
const HEADROOM_BYTES = 5 * MIB;

/** All parts of a file have one size, because Cloudflare R2 takes no others. */
export function partBytesFor(mostBytes: number): number {
  return Math.min(MAX_PART_BYTES, Math.max(MIN_PART_BYTES, MIB * Math.ceil(mostBytes / PLANNED_PARTS / MIB)));
}

/** The uploads under way on this thread, of all files. They never reject. */
const sending = new Set<Promise<void>>();

export class Upload implements OutputFile {
  position = 0;
  readonly #location: string;
  readonly #partBytes: number;
  /** The parts that have not left yet, by their start. */
  readonly #waiting = new Map<number, PagedBuffer>();
  readonly #own = new Set<Promise<void>>();
  #multipart: Promise<Multipart> | undefined;
  #failure: { readonly error: unknown } | undefined;
  #checksum = 0;
  #isSettled = false;

  constructor(location: string, mostBytes = 0) {
    this.#partBytes = partBytesFor(mostBytes);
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
      const { end } = this.#partAt(start);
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
      const isSmall = this.position <= this.#partBytes;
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

  /** Parts are numbered from 1. */
  #partAt(position: number): { number: number; start: number; end: number } {
    const index = Math.floor(position / this.#partBytes);
    return { number: index + 1, start: index * this.#partBytes, end: (index + 1) * this.#partBytes };
  }

  #check(): void {
    if (this.#failure) throw this.#failure.error;
  }

  #extend(length: number): void {
    for (let at = this.position; at < this.position + length; at = this.#partAt(at).end) {
      if (this.#partAt(at).start === at) this.#waiting.set(at, new PagedBuffer());
    }
    this.position += length;
  }

  #set(position: number, bytes: Uint8Array): void {
    for (let at = position; at < position + bytes.length; at = this.#partAt(at).end) {
      const { start, end } = this.#partAt(at);
      const buffer = this.#waiting.get(start);
      if (!buffer) throw new FuseError("INTERNAL", `${this.#location}: byte ${at} was patched after it had left.`);
      buffer.set(at - start, bytes.subarray(at - position, end - position));
    }
  }

  #sendPart(start: number): Promise<void> {
    return this.#send(start, async (body) => {
      this.#multipart ??= import("./multipart.js").then(({ startMultipart }) => startMultipart(this.#location));
      await (await this.#multipart).send(this.#partAt(start).number, body);
    });
  }

  /** Resolves once the request has begun. */
  async #send(start: number, request: (body: Body) => Promise<void>): Promise<void> {
    while (sending.size >= MAX_REQUESTS) await Promise.race(sending);
    this.#check();
    const buffer = this.#waiting.get(start) ?? new PagedBuffer();
    this.#waiting.delete(start);
    const sent = request(buffer.body(Math.min(this.position, this.#partAt(start).end) - start))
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
