import { sha256 as algorithm } from "@noble/hashes/sha2.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { buf } from "crc-32";

export function isUtf8(bytes: Uint8Array): boolean {
  try {
    new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    return true;
  } catch {
    return false;
  }
}

export function crc32(data: Uint8Array | string, checksum = 0): number {
  return buf(typeof data === "string" ? utf8ToBytes(data) : data, checksum) >>> 0;
}

/** The browser's own digest is asynchronous, and pages that are served without TLS lack it. */
export function sha256(pieces: Iterable<Uint8Array | string>): string {
  const hash = algorithm.create();
  for (const piece of pieces) hash.update(typeof piece === "string" ? utf8ToBytes(piece) : piece);
  return bytesToHex(hash.digest());
}

export function areEqual(a: Uint8Array, b: Uint8Array): boolean {
  let i = 0;
  while (i < a.length && a[i] === b[i]) i++;
  return i === a.length && i === b.length;
}
