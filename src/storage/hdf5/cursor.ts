import type { FuseError } from "../../base/errors.js";
import { textField } from "../bytes/fields.js";
import { corrupt } from "../store/read-errors.js";

/** What a file's superblock fixes for all its structures. */
export interface Widths {
  readonly path: string;
  readonly addressBytes: number;
  readonly lengthBytes: number;
}

/** The bytes that hold any number up to `most`. */
export function bytesFor(most: number): number {
  return Math.floor(Math.log2(Math.max(1, most)) / 8) + 1;
}

/** Reads the little-endian fields of one structure in turn, and never past its end. */
export class Cursor {
  readonly bytes: Buffer;
  at = 0;
  readonly #file: Widths;
  readonly #what: string;

  constructor(file: Widths, bytes: Buffer, what: string) {
    this.bytes = bytes;
    this.#file = file;
    this.#what = what;
  }

  get left(): number {
    return this.bytes.length - this.at;
  }

  damaged(problem: string): FuseError {
    return corrupt(this.#file.path, `${this.#what} ${problem}`);
  }

  skip(length: number): this {
    if (!(length >= 0 && length <= this.left)) throw this.damaged("is cut short");
    this.at += length;
    return this;
  }

  seek(at: number): this {
    this.at = 0;
    return this.skip(at);
  }

  take(length: number): Buffer {
    return this.bytes.subarray(this.at, this.skip(length).at);
  }

  /** A cursor over the next bytes alone. */
  part(length: number): Cursor {
    return new Cursor(this.#file, this.take(length), this.#what);
  }

  /** The result is inexact past 2^53, but is then still past the end of any file. */
  integer(width: number): number {
    const end = this.skip(width).at;
    let value = 0;
    for (let i = end - 1; i >= end - width; i--) value = value * 256 + this.bytes[i];
    return value;
  }

  /** Returns undefined if all bits are set, which stands for "nowhere" and for "unlimited". */
  optional(width: number): number | undefined {
    const value = this.integer(width);
    return value === 256 ** width - 1 ? undefined : value;
  }

  address(): number | undefined {
    return this.optional(this.#file.addressBytes);
  }

  requiredAddress(): number {
    const address = this.address();
    if (address === undefined) throw this.damaged("points nowhere");
    return address;
  }

  length(): number {
    return this.integer(this.#file.lengthBytes);
  }

  /** The text in the next bytes, up to a zero. It is UTF-8, or else Latin-1. */
  text(length: number): string {
    return textField(this.take(length));
  }

  expect(signature: string): this {
    if (this.take(signature.length).toString("latin1") !== signature) throw this.damaged("is not where it should be");
    return this;
  }

  version(least: number, most = least): number {
    const version = this.integer(1);
    if (version < least || version > most) throw this.damaged(`has the unknown version ${version}`);
    return version;
  }
}
