// Separable filters whose taps may differ for each result. They smooth, shift, bin and sum float32 images.

/** One result along an axis is gain · Σ taps[k] · source[first + k]. */
@unmanaged
class FilterRow {
  first: i32;
  count: i32;
  taps: usize;
  gain: f32;
}

const ROW_BYTES: usize = 16;

function storeLanes(to: usize, pitch: usize, values: v128): void {
  v128.store32_lane(to, values, 0);
  v128.store32_lane(to + pitch, values, 1);
  v128.store32_lane(to + pitch * 2, values, 2);
  v128.store32_lane(to + pitch * 3, values, 3);
}

/**
 * Filters along the slowest axis of `source`, whose slices have `slice` floats. That axis becomes the fastest of the
 * result, so three calls bring the axes back. It may write 15 lines of the result too many.
 */
export function filterAxis(source: usize, slice: i32, rows: usize, rowCount: i32, out: usize): void {
  const sliceBytes: usize = slice << 2;
  const pitch: usize = rowCount << 2;
  const rowsEnd = rows + usize(rowCount) * ROW_BYTES;
  for (let at: usize = 0; at < sliceBytes; at += 64, out += pitch * 16) {
    for (let address = rows, to = out; address < rowsEnd; address += ROW_BYTES, to += 4) {
      const row = changetype<FilterRow>(address);
      let a = f32x4.splat(0);
      let b = a;
      let c = a;
      let d = a;
      let from = source + at + usize(row.first) * sliceBytes;
      for (let tap = row.taps, end = tap + (row.count << 2); tap < end; tap += 4, from += sliceBytes) {
        const weight = v128.load32_splat(tap);
        a = f32x4.add(a, f32x4.mul(weight, v128.load(from)));
        b = f32x4.add(b, f32x4.mul(weight, v128.load(from, 16)));
        c = f32x4.add(c, f32x4.mul(weight, v128.load(from, 32)));
        d = f32x4.add(d, f32x4.mul(weight, v128.load(from, 48)));
      }
      const gain = f32x4.splat(row.gain);
      storeLanes(to, pitch, f32x4.mul(a, gain));
      storeLanes(to + pitch * 4, pitch, f32x4.mul(b, gain));
      storeLanes(to + pitch * 8, pitch, f32x4.mul(c, gain));
      storeLanes(to + pitch * 12, pitch, f32x4.mul(d, gain));
    }
  }
}

/** Sets each value v of `target` to v + scale · other + offset. */
export function addScaled(target: usize, other: usize, count: i32, scale: f32, offset: f32): void {
  const scales = f32x4.splat(scale);
  const offsets = f32x4.splat(offset);
  for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
    const added = f32x4.add(f32x4.mul(v128.load(other + at), scales), offsets);
    v128.store(target + at, f32x4.add(v128.load(target + at), added));
  }
}

export function multiplyValues(a: usize, b: usize, count: i32, out: usize): void {
  for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
    v128.store(out + at, f32x4.mul(v128.load(a + at), v128.load(b + at)));
  }
}

export function sumOfLanes(v: v128): f64 {
  const pairs = f64(f32x4.extract_lane(v, 0)) + f64(f32x4.extract_lane(v, 1));
  return pairs + f64(f32x4.extract_lane(v, 2)) + f64(f32x4.extract_lane(v, 3));
}

/** The sum of some values, or of their squares. */
export function sumValues(values: usize, count: i32, squares: bool): f64 {
  const end = values + (count << 2);
  let total: f64 = 0;
  let at = values;
  while (at + 16 <= end) {
    let sums = f32x4.splat(0);
    for (const stop = min(end - 15, at + 1024); at < stop; at += 16) {
      const v = v128.load(at);
      sums = f32x4.add(sums, squares ? f32x4.mul(v, v) : v);
    }
    total += sumOfLanes(sums);
  }
  for (; at < end; at += 4) total += f64(load<f32>(at)) * (squares ? f64(load<f32>(at)) : 1);
  return total;
}

/** Despeckles four values. Their neighbours lie these many bytes away, which may be negative. */
function despeckled(at: usize, left: isize, right: isize, up: isize, down: isize): v128 {
  let low = f32x4.pmin(v128.load(at + left), v128.load(at + right));
  let highest = f32x4.pmax(v128.load(at + left), v128.load(at + right));
  let high = low;
  for (let side = 0; side < 2; side++) {
    const near = at + (side ? down : up);
    const lower = f32x4.pmin(v128.load(near + left), v128.load(near + right));
    const higher = f32x4.pmax(v128.load(near + left), v128.load(near + right));
    const top = f32x4.pmax(higher, v128.load(near));
    const second = f32x4.pmax(lower, f32x4.pmin(higher, v128.load(near)));
    low = f32x4.pmin(low, f32x4.pmin(lower, v128.load(near)));
    high = f32x4.pmax(f32x4.pmax(high, second), f32x4.pmin(highest, top));
    highest = f32x4.pmax(highest, top);
  }
  const value = v128.load(at);
  const margin = f32x4.mul(f32x4.sub(high, low), f32x4.splat(4));
  const isOutside = v128.or(f32x4.gt(value, f32x4.add(high, margin)), f32x4.lt(value, f32x4.sub(low, margin)));
  return v128.bitselect(f32x4.mul(f32x4.add(low, high), f32x4.splat(0.5)), value, isOutside);
}

/**
 * Replaces each value that lies outside the range of its neighbours in the plane by more than four times that range.
 * The highest of the eight does not count, since hot pixels may come in pairs. Any spot that the optics can make stays.
 * Planes are mirrored at their borders, and must be at least 3 × 3.
 */
export function despeckle(source: usize, width: i32, height: i32, depth: i32, out: usize): void {
  const pitch: isize = width << 2;
  for (let line = 0; line < height * depth; line++, source += pitch, out += pitch) {
    const up = line % height === 0 ? pitch : -pitch;
    const down = line % height === height - 1 ? -pitch : pitch;
    for (let at: isize = 4; at + 4 < pitch; at += 16) v128.store(out + at, despeckled(source + at, -4, 4, up, down));
    v128.store32_lane(out, despeckled(source, 4, 4, up, down), 0);
    v128.store32_lane(out + pitch - 4, despeckled(source + pitch - 4, -4, -4, up, down), 0);
  }
}
