// Reads the body of a reply.

import { collectGarbage, noteGarbage } from "../../runtime/garbage.js";
import type { Reply } from "./request.js";

/** Passes a body to `take` piece by piece, until it ends or `take` returns false. A body that is cut off is an error. */
export async function receive(body: AsyncIterable<Uint8Array>, take: (piece: Uint8Array) => unknown): Promise<void> {
  for await (const piece of body) {
    if (take(piece) === false) return;
    // The socket's buffer, and the parser's copy of it.
    noteGarbage(2 * piece.length);
    await collectGarbage();
  }
}

/** The start of a reply, as text. */
export async function textOf(reply: Reply, maxBytes: number): Promise<string> {
  const pieces: Uint8Array[] = [];
  let length = 0;
  await receive(reply, (piece) => {
    pieces.push(piece);
    length += piece.length;
    return length <= maxBytes;
  });
  return Buffer.concat(pieces).toString();
}
