import { threadId } from "node:worker_threads";
import { expect, test } from "vitest";
import { SharedCache } from "../../src/loader/cache/cache.js";
import { createCacheMemory, PAGE_BYTES } from "../../src/loader/cache/memory.js";
import { copyRows } from "../../src/loader/cache/pages.js";
import { Random } from "../support/random.js";

const cacheOf = (pages: number): SharedCache => new SharedCache(createCacheMemory(pages * PAGE_BYTES));
const put = async (cache: SharedCache, index: number, bytes: Uint8Array, id = 1): Promise<void> =>
  (await cache.claim(id, index))?.fulfil(bytes);

test("chunks of any size come back whole and in rows, and never pass the capacity", async () => {
  const [cache, random] = [cacheOf(12), new Random(1)];
  const chunks = Array.from({ length: 12 }, () => random.bytes(random.integer(1000, 4 * PAGE_BYTES)));
  for (let step = 0; step < 300; step++) {
    const index = random.integer(0, chunks.length - 1);
    const wanted = chunks[index];
    if (!cache.has(1, index)) await put(cache, index, wanted);
    const [length, fromPitch] = [random.integer(1, 40), random.integer(40, 900)];
    const count = Math.floor((wanted.length - 3) / fromPitch);
    const [whole, rows] = [Buffer.alloc(wanted.length), Buffer.alloc(count * length)];
    cache.tryUse(1, index, (bytes) => {
      bytes?.copyTo(whole, 0, 0, whole.length);
      if (bytes) copyRows(bytes, rows, 0, 3, { count, length, fromPitch, atPitch: length });
    });
    expect(whole.equals(wanted)).toBe(true);
    expect(rows.every((byte, i) => byte === wanted[3 + Math.floor(i / length) * fromPitch + (i % length)])).toBe(true);
    expect(cache.stats().residentBytes).toBeLessThanOrEqual(cache.capacityBytes);
  }
});

test("a chunk goes with its last reader, and a refreshed one outlasts newer ones", async () => {
  const cache = cacheOf(3);
  const held = (): number[] => [0, 1, 2, 3, 4].filter((index) => cache.has(1, index));
  for (const index of [0, 1, 2]) await put(cache, index, new Uint8Array(PAGE_BYTES));
  cache.release(1, 2, 2);
  expect(held()).toEqual([0, 1, 2]);
  cache.release(1, 2, 2);
  expect(held()).toEqual([0, 1]);
  // Its slot is used again, and counts from 0.
  await put(cache, 3, new Uint8Array(PAGE_BYTES));
  cache.release(1, 3, 2);
  cache.refresh(1, 0);
  await put(cache, 4, new Uint8Array(PAGE_BYTES));
  expect(held()).toEqual([0, 3, 4]);
});

test("the chunk used longest ago goes first, and one that cannot fit displaces none", async () => {
  const cache = cacheOf(3);
  for (const index of [0, 1, 2]) await put(cache, index, new Uint8Array(PAGE_BYTES));
  cache.tryUse(1, 0, () => {});
  await put(cache, 3, new Uint8Array(PAGE_BYTES));
  await put(cache, 4, new Uint8Array(4 * PAGE_BYTES));
  expect([0, 1, 2, 3, 4].filter((index) => cache.has(1, index))).toEqual([0, 2, 3]);
});

test("it forgets a range of arrays, and frees the claims of a dead thread", async () => {
  const cache = cacheOf(8);
  for (const id of [1, 2, 2 ** 40]) await put(cache, 0, new Uint8Array(10), id);
  cache.forget(2, 2 ** 40);
  expect([1, 2, 2 ** 40].map((id) => cache.has(id, 0))).toEqual([true, false, true]);
  await cache.claim(5, 0);
  cache.reclaim(threadId);
  expect(await cache.claim(5, 0)).toBeDefined();
});
