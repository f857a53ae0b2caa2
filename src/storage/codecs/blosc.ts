// The Blosc 1 container: a header, a table of offsets, and pieces that are shuffled and compressed one by one.
// Around a native zstd it runs three to five times as fast as numcodecs (358 against 76 MB/s to encode, 398 against
// 121 to decode), which moreover shuffles uint16 as if it had four bytes, and lacks Snappy.
import { deflateSync } from "node:zlib";
import { asBuffer } from "../../base/data-type.js";
import { KIB } from "../../base/format.js";
import { collectGarbage, noteGarbage } from "../../base/garbage.js";
import { decodeLz, encodeLz, shuffle, shuffleBits, unshuffle } from "../../kernels/bytes.js";
import type { Scratch } from "../bytes/scratch.js";
import { type Encoder, type EncoderSettings, inPieces, isBlank, tooLarge } from "./codec.js";
import * as deflate from "./deflate.js";
import * as zstd from "./zstd.js";

const HEADER_BYTES = 16;
const PIECE_BYTES = 256 * KIB;
const [BYTE_SHUFFLE, STORED, BIT_SHUFFLE, UNSPLIT] = [1, 2, 4, 16];
const [BLOSCLZ, LZ4, SNAPPY, ZLIB, ZSTD] = [0, 1, 2, 3, 4];

type Inner = (bytes: Uint8Array, maxBytes: number) => Uint8Array | Promise<Uint8Array>;
const INNER: Readonly<Record<number, Inner | undefined>> = {
  [BLOSCLZ]: (bytes, maxBytes) => decodeLz("BloscLZ", bytes, maxBytes),
  [LZ4]: (bytes, maxBytes) => decodeLz("LZ4", bytes, maxBytes),
  [SNAPPY]: (bytes, maxBytes) => decodeLz("Snappy", bytes, maxBytes),
  [ZLIB]: deflate.decode,
  [ZSTD]: zstd.decode,
};

interface Header {
  readonly flags: number;
  readonly width: number;
  readonly plainBytes: number;
  readonly pieceBytes: number;
}

function readHeader(bytes: Buffer, maxBytes: number): Header {
  if (bytes.length < HEADER_BYTES || bytes.readUInt32LE(12) > bytes.length) throw new Error("it is cut short");
  const header = {
    flags: bytes[2],
    width: bytes[3],
    plainBytes: bytes.readUInt32LE(4),
    pieceBytes: bytes.readUInt32LE(8),
  };
  if (bytes[0] < 1 || bytes[0] > 2 || header.width === 0 || header.pieceBytes === 0) {
    throw new Error("it is not a Blosc 1 stream");
  }
  if (header.plainBytes > maxBytes) throw tooLarge(maxBytes);
  return header;
}

async function decodePiece(bytes: Buffer, header: Header, index: number, inner: Inner, out: Uint8Array): Promise<void> {
  const { flags, width, pieceBytes } = header;
  const isSplit = !(flags & UNSPLIT) && width <= 16 && pieceBytes / width >= 128 && out.length === pieceBytes;
  const streamBytes = isSplit ? out.length / width : out.length;
  let at = HEADER_BYTES + 4 * index + 4 <= bytes.length ? bytes.readUInt32LE(HEADER_BYTES + 4 * index) : Infinity;
  for (let done = 0; done < out.length; done += streamBytes) {
    const length = at + 4 <= bytes.length ? bytes.readUInt32LE(at) : Infinity;
    if (at + 4 + length > bytes.length) throw new Error("its Blosc offsets are wrong");
    const packed = bytes.subarray(at + 4, at + 4 + length);
    const result = length === streamBytes ? packed : inner(packed, streamBytes);
    // Bytes in the kernels' memory must be used before another load gets its turn.
    const plain = result instanceof Promise ? await result : result;
    if (plain.length !== streamBytes) throw new Error("a Blosc stream has the wrong length");
    out.set(plain, done);
    at += 4 + length;
  }
  if (flags & BYTE_SHUFFLE && width > 1) out.set(unshuffle(out, width));
  else if (flags & BIT_SHUFFLE) out.set(shuffleBits(out, width, true));
}

export async function decode(stream: Uint8Array, maxBytes: number, scratch: Scratch): Promise<Uint8Array> {
  const bytes = asBuffer(stream);
  const header = readHeader(bytes, maxBytes);
  const { flags, plainBytes, pieceBytes } = header;
  if (flags & STORED) return bytes.subarray(HEADER_BYTES, HEADER_BYTES + plainBytes);
  const inner = INNER[flags >> 5];
  if (!inner) throw new Error(`it has the unknown Blosc compressor ${flags >> 5}`);
  const plain = scratch.take(plainBytes);
  for (let at = 0; at < plainBytes; at += pieceBytes) {
    await decodePiece(bytes, header, at / pieceBytes, inner, plain.subarray(at, at + pieceBytes));
    await collectGarbage();
  }
  return plain;
}

/** Blosc's levels 1 to 9 spread over zstd's. */
function zstdLevelOf(level: number): number {
  return Math.max(1, 2 * level - 1);
}

/** A frame names its own compressor, and readers go by that. So Snappy, which few still have, is written as LZ4. */
async function compressorOf(cname: string, level: number): Promise<[number, (plain: Uint8Array) => Uint8Array]> {
  if (cname === "zlib") return [ZLIB, (plain) => deflateSync(plain, { level })];
  if (cname === "blosclz") return [BLOSCLZ, (plain) => encodeLz("BloscLZ", plain)];
  if (cname !== "zstd") return [LZ4, (plain) => encodeLz("LZ4", plain)];
  const engine = await zstd.fastestEngine();
  return [ZSTD, (plain) => engine.compress(plain, zstdLevelOf(level))];
}

export async function createEncoder({ level, voxelBytes, blosc }: EncoderSettings): Promise<Encoder> {
  const [method, compressPlain] = await compressorOf(blosc?.cname ?? "zstd", level);
  const stated = blosc?.shuffle ?? 1;
  const shuffleFlag = [0, BYTE_SHUFFLE, BIT_SHUFFLE][stated] ?? (voxelBytes === 1 ? BIT_SHUFFLE : BYTE_SHUFFLE);
  const cut = inPieces();
  const length = Buffer.alloc(4);
  let blank: Uint8Array | undefined;

  const shuffled = (piece: Uint8Array): Uint8Array =>
    shuffleFlag === BIT_SHUFFLE ? shuffleBits(piece, voxelBytes, false) : shuffle(piece, shuffleFlag ? voxelBytes : 1);
  const compress = (piece: Uint8Array): Uint8Array => {
    const packed = level === 0 ? piece : compressPlain(shuffled(piece));
    noteGarbage(piece.length);
    // The bytes are shuffled again, because a compressor among the kernels has written over the first result.
    return packed.length < piece.length ? packed : shuffled(piece);
  };
  // The padding of edge blocks would otherwise be compressed again and again.
  const pack = (piece: Uint8Array): Uint8Array => {
    if (piece.length < PIECE_BYTES || !isBlank(piece)) return compress(piece);
    blank ??= Uint8Array.from(compress(piece));
    return blank;
  };

  return (totalBytes, sink) => {
    const pieceBytes = Math.min(PIECE_BYTES, totalBytes);
    const start = sink.position;
    const head = Buffer.alloc(HEADER_BYTES + 4 * Math.ceil(totalBytes / pieceBytes));
    head.set([2, 1, shuffleFlag | UNSPLIT | (method << 5), voxelBytes]);
    head.writeUInt32LE(totalBytes, 4);
    head.writeUInt32LE(pieceBytes, 8);
    sink.skip(head.length);
    let index = 0;
    return cut(totalBytes, pieceBytes, (piece, isLast) => {
      const packed = pack(piece);
      head.writeUInt32LE(sink.position - start, HEADER_BYTES + 4 * index++);
      length.writeUInt32LE(packed.length);
      sink.write(length);
      sink.write(packed);
      if (!isLast) return;
      head.writeUInt32LE(sink.position - start, 12);
      sink.patch(start, head);
    });
  };
}
