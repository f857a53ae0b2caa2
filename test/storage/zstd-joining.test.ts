import { Zstd } from "numcodecs";
import { describe, expect, it } from "vitest";
import { addonEngine, builtInEngine, wasmEngine } from "../../src/storage/codecs/zstd.js";
import { splitFrames } from "../../src/storage/codecs/zstd-frames.js";
import { joined, standsAlone } from "../../src/storage/codecs/zstd-joining.js";
import { Random } from "../support/random.js";

const random = new Random(81);
const camera = (bytes: number): Buffer =>
  Buffer.from(Uint16Array.from({ length: bytes / 2 }, () => 300 + random.integer(0, 30)).buffer);
const decode = async (pieces: Uint8Array[]): Promise<Buffer> => {
  expect(splitFrames(Buffer.concat(pieces))).toHaveLength(1);
  return Buffer.from(await new Zstd().decode(Buffer.concat(pieces)));
};

const addon = addonEngine();
const engines = [builtInEngine(), addon, await wasmEngine()].filter((engine) => engine !== undefined);

it("zeros are appended to the frame of any engine", async () => {
  for (const engine of engines) {
    for (const [length, zeros] of [
      [2, 0],
      [2, 1],
      [300, 131_072],
      [400_000, 1_000_001],
    ]) {
      const plain = camera(length);
      const whole = await decode(joined([engine.compress(plain, 3)], length, zeros));
      expect(whole.equals(Buffer.concat([plain, Buffer.alloc(zeros)])), `${length} + ${zeros}`).toBe(true);
    }
  }
});

describe.skipIf(!addon)("frames of the add-on", () => {
  const { compress, compressInParts, decompress } = addon as Required<NonNullable<typeof addon>>;
  const isAlone = (frame: Uint8Array): boolean =>
    standsAlone(frame, (trial) => decompress(splitFrames(trial)[0], 2 ** 20) as Buffer);

  it("are joined only where another library then reads them right", async () => {
    const first = camera(50_000);
    const starts = [Buffer.of(), Buffer.alloc(100), Buffer.from("abcd".repeat(30)), random.bytes(140_000)];
    const verdicts = { alone: 0, wrongIfJoined: 0 };
    for (const level of [1, 3, 7, 19]) {
      for (const start of starts) {
        const second = Buffer.concat([start, Buffer.alloc(start.length > 1000 ? 50 : 0), camera(20_000)]);
        const frames = [compress(first, level), compress(second, level)];
        const isAccepted = isAlone(frames[1]);
        const whole = await decode(joined(frames, first.length + second.length, 0)).catch(() => Buffer.of());
        const isRight = whole.equals(Buffer.concat([first, second]));
        if (isAccepted) expect(isRight, `level ${level}, start of ${start.length} bytes`).toBe(true);
        verdicts.alone += Number(isAccepted);
        verdicts.wrongIfJoined += Number(!isRight);
      }
    }
    expect(verdicts.alone).toBeGreaterThan(0);
    expect(verdicts.wrongIfJoined).toBeGreaterThan(0);
  });

  it.each([
    { what: "camera data", blank: [0, 0], parts: 3 },
    { what: "zeros at a cut", blank: [3_190_000, 3_220_000], parts: 3 },
    { what: "zeros all around it", blank: [3_000_000, 4_000_000], parts: 1 },
  ])("of a large block of $what read back as one", async ({ blank, parts }) => {
    const plain = camera(5_300_000).fill(0, blank[0], blank[1]);
    const frames = compressInParts(plain, 3);
    expect(frames).toHaveLength(parts);
    expect((await decode(joined(frames, plain.length, 0))).equals(plain)).toBe(true);
  });
});
