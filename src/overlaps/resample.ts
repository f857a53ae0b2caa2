// Samples one view at the voxels of another.

import { type Affine, transformBounds } from "../geometry/affine.js";
import { type Box, boxOfSize, centresOf } from "../geometry/box.js";
import { perAxis, type Vec3 } from "../geometry/vector.js";

/** A coordinate this close to a whole number is taken for it. */
export const WHOLE = 1e-6;

/** The voxels around the image of a box. */
export function windowOf(toArray: Affine, size: Vec3): Box {
  const { low, high } = transformBounds(toArray, centresOf(boxOfSize(size)));
  const min = perAxis((axis) => Math.floor(low[axis] + WHOLE));
  return { min, size: perAxis((axis) => Math.ceil(high[axis] - WHOLE) + 1 - min[axis]) };
}

function lerp(values: Float32Array, at: number, t: number): number {
  return t > WHOLE ? values[at] + t * (values[at + 1] - values[at]) : values[at];
}

/** Fills `out`, of this size, with the values at m · p. It is NaN outside them. */
export function resample(
  values: Float32Array,
  [width, height, depth]: Vec3,
  m: Affine,
  size: Vec3,
  isLinear: boolean,
  out: Float32Array,
): Float32Array {
  const [plane, bias] = [width * height, isLinear ? WHOLE : 0.5];
  for (let k = 0, at = 0; k < size[2]; k++) {
    for (let j = 0; j < size[1]; j++) {
      let px = m[1] * j + m[2] * k + m[3];
      let py = m[5] * j + m[6] * k + m[7];
      let pz = m[9] * j + m[10] * k + m[11];
      for (const end = at + size[0]; at < end; at++, px += m[0], py += m[4], pz += m[8]) {
        const x = Math.floor(px + bias);
        const y = Math.floor(py + bias);
        const z = Math.floor(pz + bias);
        const tx = isLinear ? px - x : 0;
        const ty = isLinear ? py - y : 0;
        const tz = isLinear ? pz - z : 0;
        if (
          x < 0 ||
          y < 0 ||
          z < 0 ||
          x + tx > width - 1 + WHOLE ||
          y + ty > height - 1 + WHOLE ||
          z + tz > depth - 1 + WHOLE
        ) {
          out[at] = Number.NaN;
          continue;
        }
        const i = x + y * width + z * plane;
        let value = lerp(values, i, tx);
        if (ty > WHOLE) value += ty * (lerp(values, i + width, tx) - value);
        if (tz > WHOLE) {
          let behind = lerp(values, i + plane, tx);
          if (ty > WHOLE) behind += ty * (lerp(values, i + plane + width, tx) - behind);
          value += tz * (behind - value);
        }
        out[at] = value;
      }
    }
  }
  return out;
}
