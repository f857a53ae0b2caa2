// Holds written bytes until their upload, in pages that a thread reuses. Writers pause before the transfer limit is
// reached, but they cannot pause while they encode, nor for a part that is not full. What comes then goes to disk, so
// the limit always holds.
import { KIB } from "../../base/format.js";
import { noteGarbage } from "../../runtime/garbage.js";
import { BLANK } from "../codecs/codec.js";
import type { Body } from "./request.js";
import { Spool } from "./spool.js";
import { transferLimits } from "./transfer-limits.js";

const PAGE_BYTES = 64 * KIB;

/** A page is memory, or a position in the spool. */
type Page = Uint8Array | number;

const [freeInMemory, freeOnDisk]: [Uint8Array[], number[]] = [[], []];
let [usedBytes, spoolBytes] = [0, 0];
let spool: Spool | undefined;

function disk(): Spool {
  spool ??= new Spool();
  return spool;
}

/** The memory that further writes can have. */
export function freeBytes(): number {
  return transferLimits().uploadBytes - usedBytes;
}

function takePage(): Page {
  if (freeBytes() >= PAGE_BYTES) {
    usedBytes += PAGE_BYTES;
    return freeInMemory.pop()?.fill(0) ?? new Uint8Array(PAGE_BYTES);
  }
  const position = freeOnDisk.pop() ?? spoolBytes;
  disk().write(position, BLANK.subarray(0, PAGE_BYTES));
  spoolBytes = Math.max(spoolBytes, position + PAGE_BYTES);
  return position;
}

/** Bytes that are zero until they are set. */
export class PagedBuffer {
  #pages: (Page | undefined)[] = [];

  set(position: number, bytes: Uint8Array): void {
    for (let done = 0; done < bytes.length; ) {
      const [index, offset] = [Math.floor((position + done) / PAGE_BYTES), (position + done) % PAGE_BYTES];
      const piece = bytes.subarray(done, done + PAGE_BYTES - offset);
      const page = this.#pages[index] ?? takePage();
      this.#pages[index] = page;
      if (typeof page === "number") disk().write(page + offset, piece);
      else page.set(piece, offset);
      done += piece.length;
    }
  }

  /** The first `length` bytes, valid until `release`. */
  body(length: number): Body {
    return { length, pieces: () => this.#pieces(length) };
  }

  release(): void {
    for (const page of this.#pages) {
      if (typeof page === "number") freeOnDisk.push(page);
      else if (page) {
        freeInMemory.push(page);
        usedBytes -= PAGE_BYTES;
      }
    }
    this.#pages = [];
  }

  *#pieces(length: number): Generator<Uint8Array> {
    for (let at = 0; at < length; at += PAGE_BYTES) {
      const [page = BLANK, count] = [this.#pages[at / PAGE_BYTES], Math.min(PAGE_BYTES, length - at)];
      if (typeof page === "number") noteGarbage(count);
      yield typeof page === "number" ? disk().read(page, Buffer.allocUnsafe(count)) : page.subarray(0, count);
    }
  }
}
