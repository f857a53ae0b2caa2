// The logarithm of an estimated flat field is a sum of products of Legendre polynomials over the tile. They are
// orthonormal, so the size of a coefficient is what its term adds to the field's root mean square.

import type { Box } from "../../geometry/box.js";
import type { Vec3 } from "../../geometry/vector.js";

const DEGREE = 6;

/** The degrees along x and y of each term. The first is the constant. */
export const TERMS: readonly (readonly [number, number])[] = Array.from({ length: DEGREE + 1 }, (_, total) =>
  Array.from({ length: total + 1 }, (_, y) => [total - y, y] as const),
).flat();

/** `share` runs from 0 to 1 across the tile. */
export function legendreAt(share: number): number[] {
  const [u, values] = [2 * share - 1, [1, 2 * share - 1]];
  for (let n = 1; n < DEGREE; n++) values.push(((2 * n + 1) * u * values[n] - n * values[n - 1]) / (n + 1));
  return values.map((value, n) => value * Math.sqrt(2 * n + 1));
}

export function termsAt(x: number, y: number): number[] {
  const [across, down] = [legendreAt(x), legendreAt(y)];
  return TERMS.map(([i, j]) => across[i] * down[j]);
}

/** Writes the field within a box of its pixels to `out`. */
export function evaluateField(coefficients: readonly number[], size: Vec3, box: Box, out: Float32Array): Float32Array {
  const columns = Array.from({ length: box.size[0] }, (_, x) => legendreAt((box.min[0] + x + 0.5) / size[0]));
  for (let y = 0, at = 0; y < box.size[1]; y++) {
    const [down, weights] = [legendreAt((box.min[1] + y + 0.5) / size[1]), new Float64Array(DEGREE + 1)];
    for (const [term, coefficient] of coefficients.entries())
      weights[TERMS[term][0]] += coefficient * down[TERMS[term][1]];
    for (const across of columns) {
      let sum = 0;
      for (let i = 0; i <= DEGREE; i++) sum += weights[i] * across[i];
      out[at++] = Math.exp(sum);
    }
  }
  return out;
}
