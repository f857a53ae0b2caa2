import { KIB, MIB } from "../../base/format.js";
import { trimHeap } from "../../runtime/garbage.js";
import { nextTurn } from "../../runtime/turns.js";
import { withReader } from "./read.js";
import { hasLatency } from "./stores.js";

const NEWLINE = 10;

/**
 * Streams a file of any size to `onLines`, a few lines at a time, each with its line feed. A last line without one is
 * left out. Returns false if the file does not exist.
 */
export async function linesOf(location: string, onLines: (lines: Buffer[]) => Promise<void>): Promise<boolean> {
  const readBytes = hasLatency(location) ? MIB : 64 * KIB;
  const found = await withReader(location, async (reader) => {
    let pending: Buffer[] = [];
    for (let at = 0; at < reader.size; at += readBytes) {
      const piece = Buffer.allocUnsafe(Math.min(readBytes, reader.size - at));
      await reader.read(at, piece);
      const lines: Buffer[] = [];
      let start = 0;
      for (let end = piece.indexOf(NEWLINE); end >= 0; start = end + 1, end = piece.indexOf(NEWLINE, start)) {
        const rest = piece.subarray(start, end + 1);
        lines.push(pending.length > 0 ? Buffer.concat([...pending, rest]) : rest);
        pending = [];
      }
      pending.push(piece.subarray(start));
      await onLines(lines);
      await nextTurn();
      trimHeap();
    }
    return true;
  });
  return found ?? false;
}
