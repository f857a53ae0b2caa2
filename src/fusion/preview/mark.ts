import { crc32 } from "../../runtime/bytes.js";

export const PREVIEW_MARK = "tEXtSoftware\0volfuse";

/** The bytes of the signature and the header chunk. */
const PNG_HEADER_BYTES = 33;

/** Adds a text chunk that names volfuse to a PNG. */
export function withPreviewMark(png: Buffer): Buffer {
  const chunk = Buffer.alloc(8 + PREVIEW_MARK.length);
  chunk.writeUInt32BE(PREVIEW_MARK.length - 4);
  chunk.write(PREVIEW_MARK, 4);
  chunk.writeUInt32BE(crc32(PREVIEW_MARK), chunk.length - 4);
  return Buffer.concat([png.subarray(0, PNG_HEADER_BYTES), chunk, png.subarray(PNG_HEADER_BYTES)]);
}
