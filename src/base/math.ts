export function median(values: readonly number[]): number {
  return Float64Array.from(values).sort()[Math.floor((values.length - 1) / 2)];
}

/** MurmurHash3's last step, which spreads every bit over the word. */
export function mixBits(word: number): number {
  const a = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const b = Math.imul(a ^ (a >>> 13), 0xc2b2ae35);
  return (b ^ (b >>> 16)) >>> 0;
}

/** Drops the last digits, where float64 noise would show in metadata as 0.30000000000000004. */
export function roundOffNoise(value: number): number {
  return Number(value.toPrecision(14)) + 0;
}

export function ascending(ids: Iterable<number>): number[] {
  return [...new Set(ids)].sort((a, b) => a - b);
}

export function greatestCommonDivisor(a: number, b: number): number {
  return b === 0 ? a : greatestCommonDivisor(b, a % b);
}

/** Every number below `count` once, from the middle, in an order of which any beginning is spread over all of them. */
export function* spreadOrder(count: number): Generator<number> {
  let stride = Math.round(count * 0.618034);
  while (count > 0 && greatestCommonDivisor(count, stride) !== 1) stride++;
  for (let i = 0, index = Math.floor(count / 2); i < count; i++, index = (index + stride) % count) yield index;
}

/** The first `most` items in the order of `spreadOrder`. */
export function spreadSample<T>(items: ArrayLike<T>, most: number): T[] {
  const order = spreadOrder(items.length);
  return Array.from({ length: Math.min(most, items.length) }, () => items[order.next().value as number]);
}

export function clamp(value: number, least: number, most: number): number {
  return Math.max(least, Math.min(most, value));
}

export function sumOf<T>(items: Iterable<T>, amountOf: (item: T) => number): number {
  let sum = 0;
  for (const item of items) sum += amountOf(item);
  return sum;
}

/** It is 0 if there are no values. */
export function rootMeanSquare(values: readonly number[] | Float64Array): number {
  return Math.sqrt(sumOf(values, (value) => value * value) / Math.max(1, values.length));
}
