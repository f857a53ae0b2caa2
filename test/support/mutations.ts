import { readFileSync, writeFileSync } from "node:fs";
import { expect } from "vitest";
import { openDataset } from "../../src/index.js";
import { Random } from "./random.js";

/** Raise it to search further. */
export const ROUNDS = Number(process.env.VOLFUSE_TEST_MUTATIONS ?? 150);

/** Changes a few bytes between `from` and `to`, or the file's length. */
export function mutated(sound: Buffer, [from, to]: readonly number[], random: Random): Buffer {
  const bytes = Buffer.from(sound);
  const part = bytes.subarray(from, to);
  const kind = random.integer(0, 9);
  if (kind === 0) return bytes.subarray(0, random.integer(0, bytes.length - 1));
  if (kind === 1) return Buffer.concat([bytes, random.bytes(random.integer(1, 40))]);
  if (kind < 4) {
    const word = random.pick([0, 1, 0x7fffffff, 0x80000000, 0xffffffff, bytes.length]);
    part.writeUInt32LE(word, 4 * random.integer(0, Math.floor(part.length / 4) - 1));
  } else {
    for (let count = random.integer(1, 3); count > 0; count--)
      part[random.integer(0, part.length - 1)] ^= 1 << random.integer(0, 7);
  }
  return bytes;
}

const ABSURD = ["0", "-1", "0.5", "1e9", "999999999", "1e999", "1e-320", "NaN", "x", "9".repeat(30)];

/** Makes one number of a text absurd. The text within a binary file keeps its length, where `keepsLength` is set. */
function withAbsurdNumber(sound: Buffer, random: Random, keepsLength: boolean): Buffer {
  const text = sound.toString("latin1");
  const { index, 0: number } = random.pick([...text.matchAll(/-?\d+(\.\d+)?|$/g)]);
  const absurd = random.pick(ABSURD);
  const put = keepsLength ? absurd.padEnd(number.length).slice(0, number.length) : absurd;
  return Buffer.from(text.slice(0, index) + put + text.slice(index + number.length), "latin1");
}

/** Damages a file of an input in many ways. Each time, the input is read or refused with a message, quickly and in little memory. */
export async function expectSurvivesDamage(input: string, file = input): Promise<void> {
  const [sound, random, before] = [readFileSync(file), new Random(17), process.memoryUsage().arrayBuffers];
  let refused = 0;
  for (let round = 0; round < ROUNDS; round++) {
    const isText = round % 2 === 0;
    writeFileSync(
      file,
      isText ? withAbsurdNumber(sound, random, sound.includes(0)) : mutated(sound, [0, sound.length], random),
    );
    try {
      const dataset = await openDataset(input);
      const reads = dataset.views.slice(0, 4).map((view) => view.read({ min: [0, 0, 0], size: [1, 1, 1] }));
      await Promise.all(reads).finally(() => dataset.close());
      for (const { transform } of dataset.views)
        if (!transform.every(Number.isFinite)) throw new Error(`it lies at ${transform}`);
    } catch (error) {
      const { name, code, message } = error as { name: string; code: string; message: string };
      expect([name, code === "INTERNAL"], `round ${round}: ${message}`).toEqual(["FuseError", false]);
      refused++;
    }
    expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(2 ** 30);
  }
  writeFileSync(file, sound);
  expect(refused).toBeGreaterThan(0);
}
