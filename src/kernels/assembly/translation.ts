// Samplers for views where the output grid steps through the window by whole voxels. Each writes `count` words to
// `out`.
import { constant, lerp } from "./lanes";
import { axisOf, row, View } from "./view";

function addressOf(view: View, i: i32): usize {
  return view.corner + i * view.stepX + row.j * view.stepY + row.k * view.stepZ;
}

/** The voxels themselves, bit for bit: a whole-voxel shift, perhaps with mirrors or quarter turns. */
export function sampleCopy(view: View, from: i32, count: i32, out: usize): void {
  const step = view.stepX;
  const end = out + (count << 2);
  let at = addressOf(view, from);
  if (step === 4) for (; out < end; out += 16, at += 16) v128.store(out, v128.load(at));
  else for (; out < end; out += 4, at += step) store<u32>(out, load<u32>(at));
}

/** Four neighbours along x, each interpolated along z (if `alongZ`) and then y. */
function columns(at: usize, toY: usize, toZ: usize, ty: v128, tz: v128, alongZ: bool): v128 {
  if (!alongZ) return lerp(v128.load(at), v128.load(at + toY), ty);
  const near = lerp(v128.load(at), v128.load(at + toZ), tz);
  const far = lerp(v128.load(at + toY), v128.load(at + toY + toZ), tz);
  return lerp(near, far, ty);
}

/** Each vector of columns serves twice: as left neighbours, and shifted by one lane as right ones. */
function sampleRun(view: View, at: usize, end: usize, out: usize, alongX: bool, alongZ: bool): void {
  const tx = constant(axisOf(view, 0).fraction);
  const ty = constant(axisOf(view, 1).fraction);
  const tz = constant(axisOf(view, 2).fraction);
  const toY: usize = axisOf(view, 1).neighbour;
  const toZ: usize = axisOf(view, 2).neighbour;
  let these = columns(at, toY, toZ, ty, tz, alongZ);
  do {
    at += 16;
    const next = columns(at, toY, toZ, ty, tz, alongZ);
    v128.store(out, alongX ? lerp(these, v128.shuffle<u32>(these, next, 1, 2, 3, 4), tx) : these);
    these = next;
    out += 16;
  } while (out < end);
}

/** Trilinear samples at a pure shift: the three fractions are the same for every voxel. */
export function sampleTranslation(view: View, from: i32, count: i32, out: usize): void {
  const at = addressOf(view, from);
  const end = out + (count << 2);
  const alongZ = axisOf(view, 2).neighbour !== 0;
  // Inlining turns the constant arguments into loops without branches.
  if (axisOf(view, 0).neighbour === 0) sampleRun(view, at, end, out, false, alongZ);
  else if (alongZ) sampleRun(view, at, end, out, true, true);
  else sampleRun(view, at, end, out, true, false);
}
