import { FuseError } from "../../base/errors.js";
import { formatBytes, KIB } from "../../base/format.js";
import { isUtf8 } from "../../runtime/bytes.js";
import { withReader } from "./read.js";

const PIECE_BYTES = 64 * KIB;

/** One encoding holds for the whole text. What a file declares is ignored, because editors do not update it. */
function encodingOf(bytes: Uint8Array): string {
  if (bytes.subarray(0, 4).includes(0)) return bytes[0] === 0 || bytes[0] === 0xfe ? "utf-16be" : "utf-16le";
  return isUtf8(bytes) ? "utf-8" : "windows-1252";
}

/**
 * Passes a text file to `onText` in pieces: UTF-8 or UTF-16, with or without a byte order mark, or Windows-1252.
 * Returns false if the file does not exist.
 */
export async function streamText(path: string, maxBytes: number, onText: (text: string) => void): Promise<boolean> {
  const bytes = await withReader(path, (reader) => {
    if (reader.size <= maxBytes) return reader.read(0, new Uint8Array(reader.size));
    const problem = `it has ${formatBytes(reader.size)}, past the limit of ${formatBytes(maxBytes)} for such a file`;
    throw new FuseError("BAD_INPUT", `${path}: ${problem}. Check that it is the file you meant, or split it.`);
  });
  if (!bytes) return false;
  const decoder = new TextDecoder(encodingOf(bytes));
  for (let at = 0; at < bytes.length; at += PIECE_BYTES)
    onText(decoder.decode(bytes.subarray(at, at + PIECE_BYTES), { stream: true }));
  onText(decoder.decode());
  return true;
}

/** A whole text file, or undefined if it does not exist. */
export async function readText(path: string, maxBytes: number): Promise<string | undefined> {
  const pieces: string[] = [];
  return (await streamText(path, maxBytes, (text) => pieces.push(text))) ? pieces.join("") : undefined;
}

/** A plain decimal number, else undefined: `Number` alone would take "", "0x10" and "Infinity". */
export function parseDecimal(text: string): number | undefined {
  const plain = text.replaceAll("\u2212", "-");
  const value = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i.test(plain) ? Number(plain) : Number.NaN;
  return Number.isFinite(value) ? value : undefined;
}
