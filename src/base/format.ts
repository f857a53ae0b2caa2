export const KIB = 2 ** 10;
export const MIB = 2 ** 20;
export const GIB = 2 ** 30;

/** Formats a size, such as `1.5 GiB`. */
export function formatBytes(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const value = bytes / 1024 ** power;
  return `${value.toFixed(power > 0 && value < 10 ? 1 : 0)} ${units[power]}`;
}

/** A size as `--max-memory` takes it, rounded up: `312M`. */
export function formatLimit(bytes: number): string {
  return bytes > 16 * GIB ? `${Math.ceil(bytes / GIB)}G` : `${Math.ceil(bytes / MIB)}M`;
}

/** Formats a number such as `1,234,567`, without the start-up time and memory of Intl. */
export function formatNumber(value: number): string {
  return String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** Formats a count with its noun, such as `1 view` or `1,200 views`. */
export function formatCount(count: number, noun: string): string {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Formats a vector, such as `0.748 × 0.748 × 1`. */
export function formatVector(vector: readonly number[]): string {
  return vector.map((value) => (Number.isInteger(value) ? value : Number(value.toPrecision(6)))).join(" × ");
}

/** Formats a time span, such as `0.8 s`, `4 min 10 s` or `3 h 5 min`. */
export function formatDuration(seconds: number): string {
  if (seconds < 9.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

/** The first few items, for a message: `0, 1, 2, … (40 in all)`. */
export function formatList(items: readonly (string | number)[], most = 12): string {
  if (items.length === 0) return "none";
  return items.length <= most ? items.join(", ") : `${items.slice(0, most).join(", ")}, … (${items.length} in all)`;
}

/** Foreign text or JSON, quoted and cut short for a message. */
export function quote(value: unknown): string {
  const text = JSON.stringify(value) ?? "nothing";
  return text.length > 120 ? `${text.slice(0, 120)}…` : text;
}

/** Splits a list at its commas. Spaces separate too, because npm's launcher for PowerShell turns commas into them. */
export function splitList(text: string): string[] {
  return text.trim().split(text.includes(",") ? /\s*,\s*/ : /\s+/);
}

/** Writes ascending whole numbers with ranges, as `sbatch --array` takes them: `0-9,12`. */
export function formatRanges(numbers: readonly number[]): string {
  const ranges: [first: number, last: number][] = [];
  for (const number of numbers) {
    const last = ranges.at(-1);
    if (last?.[1] === number - 1) last[1] = number;
    else ranges.push([number, number]);
  }
  return ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(",");
}

/** Orders `tile2` before `tile10`, the same in every locale. */
export function compareNaturally(a: string, b: string): number {
  const [left, right] = [a, b].map((name) => name.replace(/\d+/g, (digits) => digits.padStart(20, "0")));
  return left < right || (left === right && a < b) ? -1 : a === b ? 0 : 1;
}

/** Quotes a text for a POSIX shell, if it needs that. */
export function shellWord(text: string): string {
  return /^[\w%+,./:=@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** The sentences whose conditions hold. */
export function sentencesIf(conditions: Readonly<Record<string, boolean | undefined>>): string[] {
  return Object.keys(conditions).filter((sentence) => conditions[sentence]);
}
