// Our zstd against libzstd, which numcodecs and @hpcc-js/wasm-zstd hold.
import { readFileSync } from "node:fs";
import { Zstd as Libzstd } from "@hpcc-js/wasm-zstd";
import { describe, expect, it } from "vitest";
import { shuffle } from "../../src/kernels/bytes.js";
import { loadCodec } from "../../src/storage/codecs/registry.js";
import { decodeFrames } from "../../src/storage/codecs/zstd-frames.js";
import { mutated, ROUNDS } from "../support/mutations.js";
import { Random } from "../support/random.js";
import { bytesOf, volume } from "../support/volumes.js";

const libzstd = await Libzstd.load();
const decode = (frames: Uint8Array, maxBytes: number) => Buffer.from(decodeFrames(frames, new Uint8Array(maxBytes)));

async function encode(plain: Uint8Array, level: number, codec: "zstd" | "blosc" = "zstd", voxelBytes = 1) {
  const parts: Buffer[] = [];
  const sink = { position: 0, write: (bytes: Uint8Array) => parts.push(Buffer.from(bytes)), skip() {}, patch() {} };
  await (await (await loadCodec(codec)).createEncoder({ level, voxelBytes }))(plain.length, sink)(plain);
  return Buffer.concat(parts);
}

/** Stretches of noise with few or many values, runs, and copies from near and far. */
function medley(length: number, random: Random): Buffer {
  const bytes = Buffer.alloc(length);
  const longest = [4, 40, 3000, 200_000][random.integer(0, 3)];
  const [kinds, values, skew] = [random.integer(0, 3), 2 ** random.integer(1, 8), random.integer(1, 9)];
  for (let at = 0; at < length; ) {
    const [end, kind] = [Math.min(length, at + random.integer(1, longest)), random.integer(0, kinds)];
    const distance = kind === 1 ? 1 : Math.ceil(at ** random.real(0, 1));
    for (; at < end; at++) {
      bytes[at] =
        kind === 0 || at < distance ? 255 - Math.floor(values * random.real(0, 1) ** skew) : bytes[at - distance];
    }
  }
  return bytes;
}

describe("zstd", () => {
  it("writes what libzstd reads, and reads what libzstd writes, at any level", async () => {
    const random = new Random(71);
    for (let round = 0; round < 2 * ROUNDS; round++) {
      const plain = medley(Math.ceil(400_000 ** random.real(0.1, 1)), random);
      const ours = await encode(plain, round % 2 ? 1 : 3);
      expect(plain.equals(libzstd.decompress(ours)), `round ${round}`).toBe(true);
      expect(plain.equals(decode(ours, plain.length)), `round ${round}`).toBe(true);
      const theirs = libzstd.compress(plain, [-3, 1, 3, 7, 16][round % 5]);
      expect(plain.equals(decode(theirs, plain.length)), `round ${round}`).toBe(true);
    }
  });

  it("moves its window along a long frame", async () => {
    const part = medley(900_001, new Random(72));
    const plain = Buffer.concat(Array.from({ length: 12 }, (_, i) => part.subarray(i)));
    const ours = await encode(plain, 3);
    expect(ours.length).toBeLessThan(plain.length / 4);
    expect(plain.equals(libzstd.decompress(ours))).toBe(true);
    for (const frame of [ours, libzstd.compress(plain, 3)])
      expect(plain.equals(decode(frame, plain.length))).toBe(true);
  });

  it("writes the same bytes whatever it wrote before", async () => {
    const random = new Random(73);
    const plain = medley(300_000, random);
    const first = await encode(plain, 3);
    await encode(Buffer.concat([plain.subarray(1000), medley(5_000_000, random)]), 1);
    expect(first.equals(await encode(plain, 3))).toBe(true);
  });

  const random = new Random(74);
  const blob = (x: number, y: number, z: number) =>
    Math.sin(x / 7 + Math.sin(z / 5)) * Math.sin(y / 9) * Math.cos(z / 6);
  const shot = (mean: number) => 100 + mean + Math.sqrt(6 * mean) * (random.real(0, 1) - random.real(0, 1));
  it.each([
    ["camera noise", 1.05, "uint16", (x, y, z) => shot(20 + 3000 * Math.max(0, blob(x, y, z) - 0.3) ** 2)],
    ["labels", 1, "uint32", (x, y, z) => (blob(x, y, z) > 0.2 ? 7919 * (1 + (x >> 5) + 4 * (y >> 5)) : 0)],
    ["a mask", 1, "uint8", (x, y, z) => (blob(x, y, z) > 0.2 ? 255 : 0)],
    ["scattered dots", 1, "uint8", () => Number(random.real(0, 1) < 0.01)],
  ] as const)("stores %s in Blosc in at most %d of libzstd's size", async (_name, most, type, value) => {
    const { data } = volume([128, 128, 32], type, value);
    const plain = bytesOf(data);
    let theirs = 0;
    for (let at = 0; at < plain.length; at += 2 ** 18) {
      theirs += 4 + libzstd.compress(shuffle(plain.subarray(at, at + 2 ** 18), data.BYTES_PER_ELEMENT), 1).length;
    }
    expect((await encode(plain, 1, "blosc", data.BYTES_PER_ELEMENT)).length).toBeLessThanOrEqual(most * theirs);
  });

  it("reads a frame that states no size, as N5's Java writes them, and an empty one", () => {
    // A raw block of three bytes, then a last block that repeats one byte 200 times.
    const frame = Buffer.from("28b52ffd0058" + "180000010203" + "43060009", "hex");
    expect([...decode(frame, 203)]).toEqual([1, 2, 3, ...Array(200).fill(9)]);
    expect(decode(Buffer.from("28b52ffd2000010000", "hex"), 10)).toHaveLength(0);
  });

  it("does not inflate 64 MiB where 1000 bytes are due", () => {
    expect(() => decode(libzstd.compress(new Uint8Array(2 ** 26)), 1000)).toThrow("past its stated size");
  });

  it("refuses a damaged frame with a checksum, or gives the right bytes", () => {
    const sound = readFileSync("fixtures/arrays/streams/counts.zst");
    const plain = bytesOf(Uint16Array.from({ length: 150_001 }, (_, i) => Math.floor(i / 7) % 1000));
    const random = new Random(75);
    expect(() => decode(sound.with(-1, sound[sound.length - 1] ^ 1), plain.length)).toThrow("checksum");
    for (let round = 0; round < 10 * ROUNDS; round++) {
      const damaged = mutated(sound, round % 2 ? [0, 200] : [0], random);
      let outcome: unknown;
      try {
        outcome = plain.equals(decode(damaged, plain.length)) ? "right" : "wrong";
      } catch (error) {
        outcome = error;
      }
      expect(String(outcome), `round ${round}`).toMatch(/^right$|zstd|stated size/);
    }
    expect(plain.equals(decode(sound, plain.length))).toBe(true);
  });
});
