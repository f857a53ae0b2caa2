import { crc32 } from "node:zlib";
import { expect, it } from "vitest";
import { kernels } from "../../src/kernels/module.js";
import { crc32With } from "../../src/storage/bytes/checksum.js";
import { Random } from "../support/random.js";

it("the CRC-32 of bytes that the kernels fold is zlib's", () => {
  const random = new Random(71);
  const message = random.bytes(700_000);
  const address = kernels().allocate(message.length);
  kernels().heap.set(message, address);
  for (let round = 0; round < 60; round++) {
    const [start, before] = [random.integer(0, 40), random.integer(0, 2 ** 32 - 1)];
    const length = round < 3 ? [2 ** 18, 2 ** 18 + 4800, 2 ** 19][round] : random.integer(2 ** 18, 699_000);
    const expected = crc32(message.subarray(start, start + length), before);
    expect(crc32With(before, kernels().bytes(address + start, length)), `${length} bytes`).toBe(expected);
  }
});
