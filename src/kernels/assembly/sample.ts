// One view's samples along a run of the current row. They are float32, or exact words if the view holds those.
import { sampleAffine, stageAffine } from "./affine";
import { Sampler } from "./codes";
import { sampleColumn } from "./column-sampler";
import { isPresent } from "./gaps";
import { fillWords } from "./lanes";
import { gather, gatherNearest, gatherSamples, Presence, SPAN_BYTES } from "./stage";
import { sampleCopy, sampleTranslation } from "./translation";
import { row, View } from "./view";
import { stageWarp } from "./warp";

const NEAREST: usize = memory.data(SPAN_BYTES, 16);
const SHARES: usize = memory.data(SPAN_BYTES, 16);

/** Samples a view that has no warp. */
export function sampleRun(view: View, from: i32, count: i32, out: usize): void {
  const sampler = view.sampler;
  if (row.isColumn) sampleColumn(view, from, count, out);
  else if (sampler === Sampler.Translation) sampleTranslation(view, from, count, out);
  else if (sampler === Sampler.Copy) sampleCopy(view, from, count, out);
  else sampleAffine(view, row.x + f64(from), count, out);
}

/**
 * A voxel is covered where the nearest one of the view is data, and is interpolated from those neighbours that are
 * data too. So a padded view gives the samples of the same view without its padding.
 */
function dropGaps(view: View, from: i32, count: i32, out: usize, covered: usize): void {
  const end: usize = count << 2;
  const interpolates = view.sampler !== Sampler.Copy && view.sampler !== Sampler.Nearest;
  if (interpolates) {
    // The other samplers have left their positions on the stage.
    if (view.sampler === Sampler.Translation) stageAffine(view, row.x + f64(from), count);
    gatherNearest(view, count, NEAREST);
    gather<Presence>(view, count, SHARES);
    for (let at: usize = 0; at < end; at += 16) {
      v128.store(out + at, f32x4.div(v128.load(out + at), v128.load(at, SHARES)));
    }
  }
  const nearest = interpolates ? NEAREST : out;
  for (let at: usize = 0; at < end; at += 16) {
    v128.store(covered + at, v128.and(v128.load(covered + at), isPresent(v128.load(nearest + at))));
  }
}

/**
 * Samples any view within one span. `covered` gets all bits for a voxel that has a sample; the others' samples are 0.
 */
export function sampleSpan(view: View, from: i32, count: i32, out: usize, covered: usize): void {
  if (view.warp !== 0) stageWarp(view, from, count, covered);
  else fillWords(covered, count, i32x4.splat(-1));
  // A mask needs no voxels, unless zeros count.
  if (view.window === 0) return;
  if (view.warp === 0) sampleRun(view, from, count, out);
  else gatherSamples(view, count, out);
  if (view.hasGaps) dropGaps(view, from, count, out, covered);
  keepLanes(out, count, covered);
}

/** Sets each word to 0 if its lane in `mask` is 0. */
export function keepLanes(words: usize, count: i32, mask: usize): void {
  for (let at: usize = 0, end: usize = count << 2; at < end; at += 16) {
    v128.store(words + at, v128.and(v128.load(words + at), v128.load(mask + at)));
  }
}
