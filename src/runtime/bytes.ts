import { requirePackage } from "./packages.js";

export { isUtf8 } from "node:buffer";
export { crc32 } from "node:zlib";

/** The SHA-256 of the pieces one after the other, in hexadecimal digits. Text is UTF-8. */
export function sha256(pieces: Iterable<Uint8Array | string>): string {
  const hash = requirePackage<typeof import("node:crypto")>("node:crypto").createHash("sha256");
  for (const piece of pieces) hash.update(piece);
  return hash.digest("hex");
}

export function areEqual(a: Uint8Array, b: Uint8Array): boolean {
  return Buffer.compare(a, b) === 0;
}
