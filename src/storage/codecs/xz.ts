// The xz container. xz-decompress reads it, and can be stopped at a given size, which @napi-rs/lzma cannot.
import { crc32 } from "../../runtime/bytes.js";
import { collectGarbage, noteGarbage } from "../../runtime/garbage.js";
import type { Scratch } from "../bytes/scratch.js";
import { type Encoder, type EncoderSettings, inPieces, tooLarge } from "./codec.js";
import { LzmaEncoder, WINDOW_BITS } from "./lzma-encoder.js";

export async function decode(bytes: Uint8Array, maxBytes: number, scratch: Scratch): Promise<Uint8Array> {
  const { XzReadableStream } = (await import("xz-decompress")).default;
  const source = new ReadableStream<Uint8Array>({
    start(controller) {
      controller.enqueue(bytes);
      controller.close();
    },
  });
  const reader = new XzReadableStream(source).getReader();
  const out = scratch.take(maxBytes);
  for (let done = 0; ; ) {
    const { value } = await reader.read().catch((error: unknown) => {
      throw new Error("it is damaged, or has a filter or a SHA-256 check, which are not read", { cause: error });
    });
    if (!value) return out.subarray(0, done);
    if (done + value.length > maxBytes) {
      // The package fails to cancel a stream that it has just finished, which is as good.
      await reader.cancel().catch(() => {});
      throw tooLarge(maxBytes);
    }
    out.set(value, done);
    done += value.length;
    noteGarbage(value.length);
    await collectGarbage();
  }
}

const MAGIC = [0xfd, ...Buffer.from("7zXZ"), 0];
/** The blocks are checked with CRC-32. */
const FLAGS = [0, 1];
/** 12 bytes with one filter: LZMA2, and the size of its dictionary. */
const BLOCK_HEADER = [2, 0, 0x21, 1, 2 * (WINDOW_BITS - 12), 0, 0, 0];

function uint32(value: number): number[] {
  return [...new Uint8Array(Uint32Array.of(value).buffer)];
}

function checksumOf(bytes: readonly number[]): number[] {
  return uint32(crc32(Uint8Array.from(bytes)));
}

function varint(value: number): number[] {
  return value < 128 ? [value] : [128 + (value % 128), ...varint(Math.floor(value / 128))];
}

function paddingAfter(length: number): number[] {
  return new Array<number>(-length & 3).fill(0);
}

/** Writes one stream with one block. */
export async function createEncoder({ level, voxelBytes }: EncoderSettings): Promise<Encoder> {
  const cut = inPieces();
  const encoder = new LzmaEncoder(level, voxelBytes);
  return (totalBytes, sink) =>
    cut(totalBytes, totalBytes, (plain) => {
      sink.write(Uint8Array.from([...MAGIC, ...FLAGS, ...checksumOf(FLAGS)]));
      const start = sink.position;
      sink.write(Uint8Array.from([...BLOCK_HEADER, ...checksumOf(BLOCK_HEADER)]));
      encoder.encode(plain, sink);
      const blockBytes = sink.position - start;
      const records = [0, 1, ...varint(blockBytes + 4), ...varint(totalBytes)];
      const index = [...records, ...paddingAfter(records.length)];
      const footer = [...uint32(index.length / 4), ...FLAGS];
      sink.write(
        Uint8Array.from([...paddingAfter(blockBytes), ...uint32(crc32(plain)), ...index, ...checksumOf(index)]),
      );
      sink.write(Uint8Array.from([...checksumOf(footer), ...footer, ...Buffer.from("YZ")]));
    });
}
