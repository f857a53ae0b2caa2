import { afterEach, expect, test, vi } from "vitest";
import type { Chunk } from "../../src/loader/chunks/chunk.js";
import { BlockQueue, MAX_HINTS, PREFETCH, type QueueEntry } from "../../src/loader/fetch/queue.js";

const [alice, bob] = [{}, {}];
const chunk = (index: number): Chunk => ({ array: { id: 1 }, cell: [index, 0, 0], index }) as unknown as Chunk;
const newQueue = (): BlockQueue => new BlockQueue(() => {});

function drain(queue: BlockQueue): number[] {
  const order: number[] = [];
  for (let entry = queue.take(); entry; entry = queue.take()) {
    order.push(entry.chunk.index);
    queue.finish(entry);
  }
  return order;
}

afterEach(() => vi.restoreAllMocks());

test("priority 0 comes first, prefetches last, and equals in their order", () => {
  const queue = newQueue();
  for (const [index, priority] of [PREFETCH, 2, 0, 10, 2, 0].entries())
    queue.hint(chunk(index), { priority, client: alice });
  expect(drain(queue)).toEqual([2, 5, 1, 4, 3, 0]);
});

test("an urgent request promotes a waiting chunk, and a lazy one demotes none", async () => {
  const queue = newQueue();
  for (const index of [0, 1, 2]) queue.hint(chunk(index), { priority: 3, client: alice });
  const urgent = queue.request(chunk(2), { priority: 0, client: bob });
  queue.hint(chunk(0), { priority: PREFETCH, client: bob });
  expect(drain(queue)).toEqual([2, 0, 1]);
  await urgent;
});

test("an abort drops a request, and its chunk only if nobody else wants it", async () => {
  const [queue, stop] = [newQueue(), new AbortController()];
  queue.hint(chunk(1), { priority: 1, client: alice });
  queue.hint(chunk(1), { priority: 1, client: alice, signal: stop.signal });
  const dropped = [0, 1].map((index) =>
    queue.request(chunk(index), { priority: 0, client: alice, signal: stop.signal }),
  );
  stop.abort("enough");
  for (const request of dropped) await expect(request).rejects.toBe("enough");
  expect(drain(queue)).toEqual([1]);
});

test("it says when a chunk under way has lost its last want", () => {
  const [onUnwanted, stop] = [vi.fn(), new AbortController()];
  const queue = new BlockQueue(() => {}, onUnwanted);
  queue.hint(chunk(0), { priority: 0, client: alice, signal: stop.signal });
  queue.hint(chunk(0), { priority: 0, client: bob });
  const entry = queue.take();
  stop.abort();
  expect(onUnwanted).not.toHaveBeenCalled();
  queue.dismiss(bob, "closed");
  expect(onUnwanted).toHaveBeenCalledExactlyOnceWith(entry);
});

test("a failure rejects every caller, and the chunk is not tried again", async () => {
  const queue = newQueue();
  const requests = [alice, bob].map((client) => queue.request(chunk(0), { priority: 0, client }));
  queue.finish(queue.take() as QueueEntry, { error: "broken" });
  for (const request of requests) await expect(request).rejects.toBe("broken");
  expect(drain(queue)).toEqual([]);
});

test("clients of one priority take turns", () => {
  const queue = newQueue();
  for (const index of [0, 1, 2, 10, 11]) queue.hint(chunk(index), { priority: 0, client: index < 10 ? alice : bob });
  expect(drain(queue)).toEqual([0, 10, 1, 11, 2]);
});

test("a flood of urgent requests starves no other client, but prefetches keep waiting", () => {
  const queue = newQueue();
  for (let index = 0; index < 100; index++) queue.hint(chunk(index), { priority: 0, client: alice });
  queue.hint(chunk(500), { priority: 5, client: bob });
  queue.hint(chunk(600), { priority: PREFETCH, client: bob });
  vi.spyOn(performance, "now").mockReturnValue(performance.now() + 10_000);
  const order = drain(queue);
  expect(order.indexOf(500)).toBeLessThan(4);
  expect(order.at(-1)).toBe(600);
});

test("the queue is bounded, at the cost of the client that fills it", async () => {
  const queue = newQueue();
  queue.hint(chunk(0), { priority: PREFETCH, client: bob });
  const awaited = queue.request(chunk(1), { priority: 9, client: alice });
  for (let index = 2; index < MAX_HINTS + 1000; index++) queue.hint(chunk(index), { priority: 0, client: alice });
  expect(queue.length).toBe(MAX_HINTS + 1);
  expect(drain(queue).filter((index) => index < 2)).toEqual([1, 0]);
  await awaited;
});
