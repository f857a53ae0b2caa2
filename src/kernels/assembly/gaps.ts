// Voxels that are no data: NaN, and zeros where they are padding. In a window, a gap is −0, which adds nothing to a sum.
import { axisOf, View } from "./view";
import { loadWord } from "./words";

const NEGATIVE_ZERO: i32 = i32.MIN_VALUE;

/** Setting these bits turns +0 into −0 if zeros are gaps, and changes nothing if they are not. */
let signBit: i32 = 0;

export function setZerosAreGaps(value: bool): void {
  signBit = value ? NEGATIVE_ZERO : 0;
}

/** All bits are set in the lanes that hold data. */
export function isPresent(v: v128): v128 {
  return i32x4.ne(v128.or(v, i32x4.splat(signBit)), i32x4.splat(NEGATIVE_ZERO));
}

/** Turns each NaN in the view's window, of nx × ny × nz voxels, into a gap. A true −0 becomes +0, and stays data. */
export function replaceNaN(view: View, nx: i32, ny: i32, nz: i32): void {
  const gap = i32x4.splat(NEGATIVE_ZERO);
  for (let k = 0; k < nz; k++) {
    for (let j = 0; j < ny; j++) {
      const start = view.window + j * axisOf(view, 1).stride + k * axisOf(view, 2).stride;
      const end = start + (nx << 2);
      if (view.holdsWords) {
        for (let at = start; at < end; at += 4) {
          // biome-ignore lint/suspicious/noGlobalIsNan: this is AssemblyScript's own function.
          if (isNaN<f64>(loadWord(at))) store<i32>(at, NEGATIVE_ZERO);
          else if (load<i32>(at) === NEGATIVE_ZERO) store<i32>(at, 0);
        }
      } else {
        for (let at = start; at < end; at += 16) {
          const v = v128.load(at);
          v128.store(at, v128.bitselect(v128.andnot(v, i32x4.eq(v, gap)), gap, f32x4.eq(v, v)));
        }
      }
    }
  }
}

/** Notes whether the view's window, of nx × ny × nz voxels, has gaps. Call it once the axes are set. */
export function findGaps(view: View, nx: i32, ny: i32, nz: i32): void {
  // Seeing a gap too many, as beyond the end of a short row, only costs time.
  for (let k = 0; k < nz && !view.hasGaps; k++) {
    let present = i32x4.splat(-1);
    for (let j = 0; j < ny; j++) {
      const start = view.window + j * axisOf(view, 1).stride + k * axisOf(view, 2).stride;
      const last = start + (max(0, nx - 4) << 2);
      for (let at = start; at < last + 16; at += 16) present = v128.and(present, isPresent(v128.load(min(at, last))));
    }
    view.hasGaps = !i32x4.all_true(present);
  }
}
