import { readFileSync } from "node:fs";
import { gunzipSync, gzipSync } from "node:zlib";
import { Blosc, LZ4, Zstd } from "numcodecs";
import { describe, expect, it } from "vitest";
import { Scratch } from "../../src/storage/bytes/scratch.js";
import type { BloscSettings } from "../../src/storage/codecs/codec.js";
import { CODECS, type CodecName, decodeExactly, loadCodec } from "../../src/storage/codecs/registry.js";

import { mutated, ROUNDS } from "../support/mutations.js";
import { Random } from "../support/random.js";
import { bytesOf } from "../support/volumes.js";

/** What fixtures/arrays/generate.py compressed into the streams. */
const COUNTS = bytesOf(Uint16Array.from({ length: 150_001 }, (_, i) => Math.floor(i / 7) % 1000));
const stream = (name: string): Buffer => readFileSync(`fixtures/arrays/streams/${name}`);
const decode = (name: CodecName, bytes: Uint8Array, length: number) =>
  decodeExactly(name, "chunk", bytes, length, new Scratch());
const NOISE = Buffer.from(new Random(51).bytes(600_000));

const OTHER_DECODERS: Record<CodecName, (bytes: Uint8Array, length: number) => Uint8Array | Promise<Uint8Array>> = {
  blosc: (bytes) => new Blosc().decode(bytes),
  zstd: (bytes) => new Zstd().decode(bytes),
  gzip: (bytes) => gunzipSync(bytes),
  "zarr-lz4": (bytes) => new LZ4().decode(bytes),
  // These two decode with xz-embedded and libbzip2.
  xz: (bytes, length) => decode("xz", bytes, length),
  bzip2: (bytes, length) => decode("bzip2", bytes, length),
  async lz4(stream) {
    const [bytes, blocks] = [Buffer.from(stream), [] as Uint8Array[]];
    for (let at = 0; bytes.readUInt32LE(at + 13) > 0; at += 21 + bytes.readUInt32LE(at + 9)) {
      const data = bytes.subarray(at + 21, at + 21 + bytes.readUInt32LE(at + 9));
      const sized = Buffer.concat([bytes.subarray(at + 13, at + 17), data]);
      blocks.push(bytes[at + 8] === 0x16 ? data : await new LZ4().decode(sized));
    }
    return Buffer.concat(blocks);
  },
  raw: (bytes) => bytes,
};

async function encode(
  name: CodecName,
  level: number,
  voxelBytes: number,
  plain: Buffer,
  slabBytes: number,
  blosc?: BloscSettings,
) {
  const out = Buffer.alloc(2 * plain.length + 1000);
  // A block seldom starts its file.
  const sink = {
    position: 5,
    write(bytes: Uint8Array): void {
      out.set(bytes, sink.position);
      sink.position += bytes.length;
    },
    skip(length: number): void {
      sink.position += length;
    },
    patch: (position: number, bytes: Uint8Array): void => out.set(bytes, position),
  };
  const write = (await (await loadCodec(name)).createEncoder({ level, voxelBytes, blosc }))(plain.length, sink);
  for (let at = 0; at < plain.length; at += slabBytes) await write(plain.subarray(at, at + slabBytes));
  return out.subarray(5, sink.position);
}

describe("encoders", () => {
  const PLAIN = {
    smooth: COUNTS.subarray(0, 300_000),
    incompressible: NOISE.subarray(0, 300_000),
    "mostly blank": Buffer.concat([NOISE.subarray(0, 1000), Buffer.alloc(800_000)]),
    tiny: NOISE.subarray(0, 4),
  };

  it.each(["blosclz", "lz4", "zlib", "zstd"])("blosc writes %s with each shuffle", async (cname) => {
    // Its second half repeats the first from further back than BloscLZ's short distances reach.
    const plain = Buffer.concat([NOISE.subarray(0, 20_000), NOISE.subarray(0, 20_000), COUNTS.subarray(0, 260_000)]);
    for (const [shuffle, flag] of [0, 1, 4].entries()) {
      const packed = await encode("blosc", 5, 2, plain, 70_004, { cname, shuffle });
      expect([packed[2] >> 5, packed[2] & 5]).toEqual([{ blosclz: 0, lz4: 1, zlib: 3, zstd: 4 }[cname], flag]);
      expect(packed.length).toBeLessThan(plain.length / 2);
      expect(plain.equals(await new Blosc().decode(packed))).toBe(true);
    }
  });

  it.each(Object.keys(CODECS) as CodecName[])(
    "%s writes what another library reads, whole or in slabs",
    async (name) => {
      const { least, usual } = CODECS[name].levels;
      for (const [kind, plain] of Object.entries(PLAIN)) {
        for (const [level, voxelBytes, slabBytes] of [
          [usual, 2, plain.length],
          [least, 1, 70_004],
          ...(name === "zstd" || name === "blosc" ? [[5, 2, 70_004]] : []),
          [usual, 4, 280_000],
        ]) {
          const packed = await encode(name, level, voxelBytes, plain, slabBytes);
          const what = `${kind}, level ${level}, slabs of ${slabBytes}`;
          expect(plain.equals(await OTHER_DECODERS[name](packed, plain.length)), what).toBe(true);
          expect(plain.equals(await decode(name, packed, plain.length)), what).toBe(true);
          // tensorstore reads only the first frame.
          if (name === "zstd") expect(packed.lastIndexOf(packed.subarray(0, 4))).toBe(0);
          if (name !== "raw" && level > 0 && kind === "smooth") expect(packed.length).toBeLessThan(plain.length / 4);
        }
      }
    },
  );
});

describe("decoders", () => {
  it.each(["lz4", "zstd", "zlib", "blosclz"].flatMap((name) => [0, 1, 2].map((shuffle) => `${name}-${shuffle}.blosc`)))(
    "read the pieces of %s",
    async (name) => {
      expect(COUNTS.equals(await decode("blosc", stream(name), COUNTS.length))).toBe(true);
    },
  );

  it("read several gzip members, and several zstd frames with a skippable and an empty one", async () => {
    const twice = Buffer.concat([COUNTS, COUNTS]);
    expect(twice.equals(await decode("gzip", Buffer.concat([gzipSync(COUNTS), gzipSync(COUNTS)]), twice.length))).toBe(
      true,
    );
    const between = Buffer.from("502a4d1802000000abcd" + "28b52ffd2000010000", "hex");
    const frames = Buffer.concat([stream("counts.zst"), between, stream("counts.zst")]);
    expect(twice.equals(await decode("zstd", frames, twice.length))).toBe(true);
  });

  it.each<[CodecName, Buffer]>([
    ["blosc", stream("zstd-1.blosc")],
    ["blosc", stream("blosclz-2.blosc")],
    ["zstd", stream("counts.zst")],
    ["gzip", gzipSync(COUNTS)],
    ["raw", COUNTS],
  ])("%s refuses too much, too little and a cut stream", async (name, packed) => {
    const corrupt = { code: "CORRUPT_DATA", message: expect.stringMatching(/^chunk: /) };
    for (const length of [100, COUNTS.length - 1, COUNTS.length + 1])
      await expect(decode(name, packed, length)).rejects.toMatchObject(corrupt);
    for (const length of [0, 7, packed.length >> 1, packed.length - 1])
      await expect(decode(name, packed.subarray(0, length), COUNTS.length)).rejects.toMatchObject(corrupt);
  });
});

describe("damaged streams", () => {
  it.each<CodecName>(["lz4", "xz", "bzip2"])("of %s are refused, or give the right bytes", async (name) => {
    const plain = COUNTS.subarray(0, name === "lz4" ? 70_000 : 3000);
    const [sound, random] = [await encode(name, CODECS[name].levels.least, 2, plain, plain.length), new Random(52)];
    let refusals = 0;
    for (let round = 0; round < ROUNDS; round++) {
      const outcome = await decode(name, mutated(sound, round % 2 ? [0, 32] : [0], random), plain.length).catch(
        (error) => error,
      );
      if (outcome instanceof Uint8Array) expect(plain.equals(outcome), `round ${round}`).toBe(true);
      else expect(outcome, `round ${round}`).toMatchObject({ code: "CORRUPT_DATA" });
      refusals += outcome instanceof Error ? 1 : 0;
    }
    expect(refusals).toBeGreaterThan(ROUNDS / 2);
    expect(plain.equals(await decode(name, sound, plain.length))).toBe(true);
    await expect(decode(name, sound, plain.length - 1)).rejects.toThrow("past its stated size");
  });
});
