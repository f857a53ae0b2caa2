const SECONDS_BY_UNIT: readonly (readonly [RegExp, number])[] = [
  [/^(ns|nanoseconds?)$/, 1e-9],
  [/^([uµμ]s|microseconds?)$/, 1e-6],
  [/^(ms|msec|milliseconds?)$/, 1e-3],
  [/^(s|secs?|seconds?)$/, 1],
  [/^(mins?|minutes?)$/, 60],
  [/^(h|hrs?|hours?)$/, 3600],
  [/^(d|days?)$/, 86_400],
];

/** A time span in seconds. It is undefined unless the value is positive and the unit is one of time. */
export function inSeconds(value: number | undefined, unit: unknown): number | undefined {
  const spelled = String(unit).trim().toLowerCase();
  const seconds = (value ?? 0) * (SECONDS_BY_UNIT.find(([spellings]) => spellings.test(spelled))?.[1] ?? 0);
  return seconds > 0 && seconds < Infinity ? Number(seconds.toPrecision(14)) : undefined;
}
