// Corrects the brightness of float32 voxels, in place: dark field, flat field, a grid of gains, and one gain.

/** What a corrected voxel becomes in place of 0, where 0 means no data. It rounds to 0 in every integer type. */
const ALMOST_ZERO: f32 = 1e-20;

let flatMean: f32 = 1;
let flatHoldsDark = true;
let viewGain: f32 = 1;
let viewOffset: f32 = 0;
let keepsZeros = false;

export function setCorrection(mean: f32, holdsDark: bool, gain: f32, offset: f32, zerosStay: bool): void {
  flatMean = mean;
  flatHoldsDark = holdsDark;
  viewGain = gain;
  viewOffset = offset;
  keepsZeros = zerosStay;
}

function between(lower: usize, upper: usize, t: v128): v128 {
  const a = v128.load(lower);
  return f32x4.add(a, f32x4.mul(t, f32x4.sub(v128.load(upper), a)));
}

/**
 * Corrects exactly `count` voxels. `flat` and `dark` are rows of as many values. `lower` and `upper` each hold `count`
 * gains and then `count` offsets, and this row lies at `t` between them. An address of 0 leaves its step out.
 * A voxel that the flat field shows to get no light becomes 0.
 */
export function correctRow(row: usize, count: i32, flat: usize, dark: usize, lower: usize, upper: usize, t: f32): void {
  const length: usize = count << 2;
  const beyond = v128.load(row + length);
  const zero = f32x4.splat(0);
  const mean = f32x4.splat(flatMean);
  const darkMask = i32x4.splat(flatHoldsDark ? -1 : 0);
  const zeroMask = i32x4.splat(keepsZeros ? -1 : 0);
  const almostZero = v128.and(f32x4.splat(ALMOST_ZERO), zeroMask);
  const gain = f32x4.splat(viewGain);
  const offset = f32x4.splat(viewOffset);
  const ts = f32x4.splat(t);
  for (let at: usize = 0; at < length; at += 16) {
    let v = v128.load(row + at);
    let isEmpty = v128.and(f32x4.eq(v, zero), zeroMask);
    const black = dark ? v128.load(dark + at) : zero;
    v = f32x4.sub(v, black);
    if (flat) {
      const light = f32x4.sub(v128.load(flat + at), v128.and(black, darkMask));
      isEmpty = v128.or(isEmpty, f32x4.le(light, zero));
      v = f32x4.mul(v, f32x4.div(mean, light));
    }
    if (lower) {
      v = f32x4.mul(v, between(lower + at, upper + at, ts));
      v = f32x4.add(v, between(lower + length + at, upper + length + at, ts));
    }
    v = f32x4.add(f32x4.mul(v, gain), offset);
    v = v128.bitselect(almostZero, v, f32x4.eq(v, zero));
    v128.store(row + at, v128.andnot(v, isEmpty));
  }
  v128.store(row + length, beyond);
}
