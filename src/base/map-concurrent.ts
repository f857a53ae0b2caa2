/** This many concurrent requests hide a store's latency, and stay within any limit on open files. */
const LANES = 32;

/**
 * Like `Promise.all(items.map(work))`, but only a few at a time. After a failure it starts no more, waits for the rest,
 * and rejects with the failure of the earliest item.
 */
export async function mapConcurrent<T, R>(
  items: Iterable<T>,
  work: (item: T) => Promise<R>,
  lanes: number = LANES,
): Promise<R[]> {
  const iterator = items[Symbol.iterator]();
  const results: R[] = [];
  let failure: { index: number; error: unknown } | undefined;
  let taken = 0;
  const lane = async (first: T): Promise<void> => {
    let index = 0;
    try {
      for (let next: IteratorResult<T> = { value: first }; !next.done && !failure; next = iterator.next()) {
        index = taken++;
        results[index] = await work(next.value);
      }
    } catch (error) {
      if (!failure || index < failure.index) failure = { index, error };
    }
  };
  const running: Promise<void>[] = [];
  while (running.length < lanes) {
    const next = iterator.next();
    if (next.done) break;
    running.push(lane(next.value));
  }
  await Promise.all(running);
  if (failure) throw failure.error;
  return results;
}
