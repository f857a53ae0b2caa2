// Fourier transforms for convolution, with lengths that are powers of two. The forward transform leaves its result in
// bit-reversed order, and the inverse takes that order, so nothing is ever sorted. Real and imaginary parts lie apart.

function forwardPairs(re: usize, toImaginary: usize, apart: usize, bytes: usize, cos: v128, sin: v128): void {
  for (let at = re, end = re + bytes; at < end; at += 16) {
    const im = at + toImaginary;
    const realDifference = f32x4.sub(v128.load(at), v128.load(at + apart));
    const imaginaryDifference = f32x4.sub(v128.load(im), v128.load(im + apart));
    v128.store(at, f32x4.add(v128.load(at), v128.load(at + apart)));
    v128.store(im, f32x4.add(v128.load(im), v128.load(im + apart)));
    v128.store(at + apart, f32x4.add(f32x4.mul(realDifference, cos), f32x4.mul(imaginaryDifference, sin)));
    v128.store(im + apart, f32x4.sub(f32x4.mul(imaginaryDifference, cos), f32x4.mul(realDifference, sin)));
  }
}

function inversePairs(re: usize, toImaginary: usize, apart: usize, bytes: usize, cos: v128, sin: v128): void {
  for (let at = re, end = re + bytes; at < end; at += 16) {
    const im = at + toImaginary;
    const turnedReal = f32x4.sub(f32x4.mul(v128.load(at + apart), cos), f32x4.mul(v128.load(im + apart), sin));
    const turnedImaginary = f32x4.add(f32x4.mul(v128.load(im + apart), cos), f32x4.mul(v128.load(at + apart), sin));
    v128.store(at + apart, f32x4.sub(v128.load(at), turnedReal));
    v128.store(im + apart, f32x4.sub(v128.load(im), turnedImaginary));
    v128.store(at, f32x4.add(v128.load(at), turnedReal));
    v128.store(im, f32x4.add(v128.load(im), turnedImaginary));
  }
}

/**
 * Transforms the middle axis of an array of `inner` × `length` × `outer` values in place, without scaling. `inner` is a
 * multiple of 4. `roots` holds the cosine and sine of 2πk / length, for each k below length / 2.
 */
// biome-ignore format: one line for each group of arguments
export function fourierAxis(
  re: usize, im: usize, inner: i32, length: i32, outer: i32,
  roots: usize, isInverse: bool,
): void {
  const bytes: usize = inner << 2;
  for (let block = 0; block < outer; block++) {
    const start = re + usize(block * length) * bytes;
    for (let stage = 1; stage < length; stage <<= 1) {
      const half = isInverse ? stage : length / (stage << 1);
      const rootStep = (length / (half << 1)) << 3;
      for (let i = 0; i < length; i += (i + 1) & half ? half + 1 : 1) {
        const root = roots + (i & (half - 1)) * rootStep;
        const cos = v128.load32_splat(root);
        const sin = v128.load32_splat(root, 4);
        if (isInverse) inversePairs(start + usize(i) * bytes, im - re, usize(half) * bytes, bytes, cos, sin);
        else forwardPairs(start + usize(i) * bytes, im - re, usize(half) * bytes, bytes, cos, sin);
      }
    }
  }
}

/** Transposes `height` rows of `width` floats. Both are multiples of 4. */
export function transposeFloats(source: usize, width: i32, height: i32, out: usize): void {
  const pitch: usize = width << 2;
  const outPitch: usize = height << 2;
  for (let y: usize = 0; y < usize(height); y += 4) {
    for (let x: usize = 0; x < usize(width); x += 4) {
      const from = source + y * pitch + (x << 2);
      const to = out + x * outPitch + (y << 2);
      const low = f32x4.shuffle(v128.load(from), v128.load(from + pitch), 0, 4, 1, 5);
      const high = f32x4.shuffle(v128.load(from), v128.load(from + pitch), 2, 6, 3, 7);
      const nextLow = f32x4.shuffle(v128.load(from + pitch * 2), v128.load(from + pitch * 3), 0, 4, 1, 5);
      const nextHigh = f32x4.shuffle(v128.load(from + pitch * 2), v128.load(from + pitch * 3), 2, 6, 3, 7);
      v128.store(to, f32x4.shuffle(low, nextLow, 0, 1, 4, 5));
      v128.store(to + outPitch, f32x4.shuffle(low, nextLow, 2, 3, 6, 7));
      v128.store(to + outPitch * 2, f32x4.shuffle(high, nextHigh, 0, 1, 4, 5));
      v128.store(to + outPitch * 3, f32x4.shuffle(high, nextHigh, 2, 3, 6, 7));
    }
  }
}

/** Replaces each complex value by its square, times `scale`. */
export function squareComplex(re: usize, im: usize, count: i32, scale: f32): void {
  const scales = f32x4.splat(scale);
  for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
    const real = v128.load(re + at);
    const imaginary = v128.load(im + at);
    const scaled = f32x4.mul(imaginary, scales);
    v128.store(re + at, f32x4.sub(f32x4.mul(f32x4.mul(real, scales), real), f32x4.mul(scaled, imaginary)));
    v128.store(im + at, f32x4.mul(f32x4.add(real, real), scaled));
  }
}
