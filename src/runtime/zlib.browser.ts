// The browser's DecompressionStream is asynchronous, and refuses the padding that TIFF writers leave after a stream.

import { Inflate } from "pako";
import { needsNode } from "./needs-node.browser.js";

class TooLong extends Error {}

export function unzip(bytes: Uint8Array, maxBytes: number): Uint8Array | undefined {
  const inflater = new Inflate();
  let length = 0;
  inflater.onData = (piece): void => {
    length += piece.length;
    if (length > maxBytes) throw new TooLong();
    inflater.chunks.push(piece);
  };
  try {
    inflater.push(bytes, true);
  } catch (error) {
    if (error instanceof TooLong) return undefined;
    throw error;
  }
  if (inflater.err) throw new Error(inflater.msg);
  return inflater.result;
}

export function deflate(_bytes: Uint8Array, _level: number): Uint8Array {
  return needsNode("an encoder");
}

export function deflatePiece(_bytes: Uint8Array, _level: number, _isLast: boolean): Uint8Array {
  return needsNode("an encoder");
}
