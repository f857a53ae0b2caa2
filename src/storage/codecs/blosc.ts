// The Blosc 1 container: a header, a table of offsets, and pieces that are shuffled and compressed one by one.
// numcodecs has a container too, but encodes at 76 MB/s and decodes at 121, shuffles uint16 as if it had four bytes,
// and lacks Snappy.

import { asBuffer } from "../../base/data-type.js";
import { KIB } from "../../base/format.js";
import { decodeLz, encodeLz, shuffle, shuffleBits, unshuffle } from "../../kernels/bytes.js";
import { encodeZstdBlocks, startZstdFrame } from "../../kernels/zstd.js";
import { collectGarbage, noteGarbage } from "../../runtime/garbage.js";
import { deflate } from "../../runtime/zlib.js";
import type { Scratch } from "../bytes/scratch.js";
import {
  BLANK,
  type Encoder,
  type EncoderSettings,
  HIGHEST_OWN_ZSTD_LEVEL,
  inPieces,
  isBlank,
  tooLarge,
} from "./codec.js";
import { inflate } from "./deflate.js";
import { outputBuffer } from "./output-buffer.js";
import { loadLibzstd } from "./zstd.js";
import { decodeFrames, frameHeader } from "./zstd-frames.js";

const HEADER_BYTES = 16;
const PIECE_BYTES = 256 * KIB;
const [BYTE_SHUFFLE, STORED, BIT_SHUFFLE, UNSPLIT] = [1, 2, 4, 16];
const [BLOSCLZ, LZ4, SNAPPY, ZLIB, ZSTD] = [0, 1, 2, 3, 4];

/** Decodes at most `into.length` bytes, into `into` or into another buffer. */
type Inner = (bytes: Uint8Array, into: Uint8Array) => Uint8Array;
const INNER: Readonly<Record<number, Inner | undefined>> = {
  [BLOSCLZ]: (bytes, into) => decodeLz("BloscLZ", bytes, into.length),
  [LZ4]: (bytes, into) => decodeLz("LZ4", bytes, into.length),
  [SNAPPY]: (bytes, into) => decodeLz("Snappy", bytes, into.length),
  [ZLIB]: (bytes, into) => inflate(bytes, into.length),
  [ZSTD]: decodeFrames,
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

function decodePiece(bytes: Buffer, header: Header, index: number, inner: Inner, out: Uint8Array): void {
  const { flags, width, pieceBytes } = header;
  const isSplit = !(flags & UNSPLIT) && width <= 16 && pieceBytes / width >= 128 && out.length === pieceBytes;
  const streamBytes = isSplit ? out.length / width : out.length;
  let at = HEADER_BYTES + 4 * index + 4 <= bytes.length ? bytes.readUInt32LE(HEADER_BYTES + 4 * index) : Infinity;
  for (let done = 0; done < out.length; done += streamBytes) {
    const length = at + 4 <= bytes.length ? bytes.readUInt32LE(at) : Infinity;
    if (at + 4 + length > bytes.length) throw new Error("its Blosc offsets are wrong");
    const packed = bytes.subarray(at + 4, at + 4 + length);
    const plain = length === streamBytes ? packed : inner(packed, out.subarray(done, done + streamBytes));
    if (plain.length !== streamBytes) throw new Error("a Blosc stream has the wrong length");
    if (plain.buffer !== out.buffer) out.set(plain, done);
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
    decodePiece(bytes, header, at / pieceBytes, inner, plain.subarray(at, at + pieceBytes));
    await collectGarbage();
  }
  return plain;
}

/** Blosc's levels 1 to 9 spread over zstd's. */
function zstdLevelOf(level: number): number {
  return Math.max(1, 2 * level - 1);
}

/** The result is valid until the next call. */
type Shuffler = (piece: Uint8Array) => Uint8Array;
/** Shuffles a piece and compresses it, and passes the result to `emit` in parts. */
type Compressor = (piece: Uint8Array, emit: (bytes: Uint8Array) => void) => void;

/** The kernels shuffle bytes on the way into their encoder, which saves a copy. */
function ownZstd(level: number, shuffled: Shuffler, width: number): Compressor {
  return (piece, emit) => {
    startZstdFrame(level);
    emit(frameHeader(piece.length));
    encodeZstdBlocks(width > 1 ? piece : shuffled(piece), { width, endsFrame: true }, emit);
  };
}

/** A frame names its own compressor, and readers go by that. So Snappy, which few still have, is written as LZ4. */
async function compressorOf(
  cname: string,
  level: number,
  shuffled: Shuffler,
  byteShuffleWidth: number,
): Promise<[number, Compressor]> {
  const leavingGarbage =
    (compress: (plain: Uint8Array) => Uint8Array): Compressor =>
    (piece, emit) => {
      noteGarbage(piece.length);
      emit(compress(shuffled(piece)));
    };
  if (cname === "zlib") return [ZLIB, leavingGarbage((plain) => deflate(plain, level))];
  if (cname === "blosclz") return [BLOSCLZ, (piece, emit) => emit(encodeLz("BloscLZ", shuffled(piece)))];
  if (cname !== "zstd") return [LZ4, (piece, emit) => emit(encodeLz("LZ4", shuffled(piece)))];
  if (zstdLevelOf(level) <= HIGHEST_OWN_ZSTD_LEVEL)
    return [ZSTD, ownZstd(zstdLevelOf(level), shuffled, byteShuffleWidth)];
  const library = await loadLibzstd();
  return [ZSTD, leavingGarbage((plain) => library.compress(plain, zstdLevelOf(level)))];
}

export async function createEncoder({ level, voxelBytes, blosc }: EncoderSettings): Promise<Encoder> {
  const stated = blosc?.shuffle ?? 1;
  const shuffleFlag = [0, BYTE_SHUFFLE, BIT_SHUFFLE][stated] ?? (voxelBytes === 1 ? BIT_SHUFFLE : BYTE_SHUFFLE);
  const cut = inPieces();
  const output = outputBuffer();
  let blank: Uint8Array | undefined;

  const width = shuffleFlag === BYTE_SHUFFLE ? voxelBytes : 1;
  const shuffled = (piece: Uint8Array): Uint8Array =>
    shuffleFlag === BIT_SHUFFLE ? shuffleBits(piece, voxelBytes, false) : shuffle(piece, width);
  const [method, compressPiece] = await compressorOf(blosc?.cname ?? "zstd", level, shuffled, width);
  const append = (piece: Uint8Array): void => {
    const start = output.length;
    output.append(BLANK.subarray(0, 4));
    if (level > 0) compressPiece(piece, output.append);
    if (level === 0 || output.length - start - 4 >= piece.length) {
      output.length = start + 4;
      output.append(shuffled(piece));
    }
    asBuffer(output.bytes).writeUInt32LE(output.length - start - 4, start);
  };
  // The padding of edge blocks would otherwise be compressed again and again.
  const appendOrRepeat = (piece: Uint8Array): void => {
    const [start, isPadding] = [output.length, piece.length === PIECE_BYTES && isBlank(piece)];
    if (isPadding && blank) output.append(blank);
    else append(piece);
    if (isPadding) blank ??= output.bytes.slice(start);
  };

  return (totalBytes, sink) => {
    output.length = 0;
    const pieceBytes = Math.min(PIECE_BYTES, totalBytes);
    const start = sink.position;
    const head = Buffer.alloc(HEADER_BYTES + 4 * Math.ceil(totalBytes / pieceBytes));
    head.set([2, 1, shuffleFlag | UNSPLIT | (method << 5), voxelBytes]);
    head.writeUInt32LE(totalBytes, 4);
    head.writeUInt32LE(pieceBytes, 8);
    sink.skip(head.length);
    let index = 0;
    return cut(totalBytes, pieceBytes, (piece, isLast) => {
      head.writeUInt32LE(sink.position + output.length - start, HEADER_BYTES + 4 * index++);
      appendOrRepeat(piece);
      output.flush(sink, isLast);
      if (!isLast) return;
      head.writeUInt32LE(sink.position - start, 12);
      sink.patch(start, head);
    });
  };
}
