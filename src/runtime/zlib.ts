import { constants, deflateRawSync, deflateSync, unzipSync } from "node:zlib";
import { codeOf } from "../base/errors.js";
import { roomToDeflate } from "./allowances.js";
import { noteGarbage } from "./garbage.js";

/** Decodes a gzip or zlib stream. It returns undefined if that holds more than `maxBytes`. */
export function unzip(bytes: Uint8Array, maxBytes: number): Uint8Array | undefined {
  // With room to spare in its first output buffer, zlib neither allocates a second one nor joins them.
  const chunkSize = Math.max(constants.Z_MIN_CHUNK, maxBytes + 1);
  noteGarbage(chunkSize);
  try {
    return unzipSync(bytes, { chunkSize, maxOutputLength: Math.max(1, maxBytes) });
  } catch (error) {
    if (codeOf(error) === "ERR_BUFFER_TOO_LARGE") return undefined;
    throw error;
  }
}

/** Encodes a whole zlib stream. */
export function deflate(bytes: Uint8Array, level: number): Uint8Array {
  return deflateSync(bytes, { level, chunkSize: roomToDeflate(bytes.length) });
}

/** Encodes a piece of a stream without a frame. Unless it is the last, one that was encoded apart can follow it. */
export function deflatePiece(bytes: Uint8Array, level: number, isLast: boolean): Uint8Array {
  const chunkSize = roomToDeflate(bytes.length);
  noteGarbage(chunkSize);
  return deflateRawSync(bytes, { level, chunkSize, finishFlush: isLast ? constants.Z_FINISH : constants.Z_SYNC_FLUSH });
}
