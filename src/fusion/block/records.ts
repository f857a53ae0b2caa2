// Prepares what the kernels need of each view in a piece: its record, its window, the nodes of its warp and its content
// weights.

import { exceedsFloat32, isFloat } from "../../base/data-type.js";
import type { Affine } from "../../geometry/affine.js";
import { type Bounds, type Box, enclose, intersect } from "../../geometry/box.js";
import { AXES, subtractVectors } from "../../geometry/vector.js";
import { SAMPLERS } from "../../kernels/codes.js";
import { kernels } from "../../kernels/module.js";
import { type FieldReading, readingOf } from "../content/field.js";
import { loadField } from "../content/load-field.js";
import { describeWarp, isWarped, slackIn, warpBytes } from "../sampling/control-grid.js";
import { rampBytes, VIEW_RECORD_BYTES, type Window, windowBytes, windowStrides } from "../sampling/pieces.js";
import { chunksFrom, type FusionContext, loadWindow, type Needs } from "../sampling/window.js";
import { isShift, type Placement, readsNeighbour, windowOf } from "../views/placement.js";

export interface DetailedWindow extends Window {
  /** The output voxels of the piece that the view may cover. */
  readonly within: Box;
  /** For a warped view, the bounds of its displacements there. */
  readonly slack?: Bounds;
  readonly weights?: FieldReading;
}

/** Weights count only where another view may cover too, so elsewhere they are never made. */
function withWeights(window: DetailedWindow, all: readonly DetailedWindow[], needs: Needs): DetailedWindow {
  const shared = all.flatMap((other) => (other !== window && intersect(window.within, other.within)) || []);
  if (shared.length === 0) return window;
  const weights = readingOf(window.view, shared.reduce(enclose), needs.zeros);
  return { ...window, weights, extraBytes: (window.extraBytes ?? 0) + VIEW_RECORD_BYTES + windowBytes(weights.window) };
}

/** The windows of the views that cover some of a box. For a warped view that takes the fits of its nodes. */
export function detailedWindows(box: Box, views: readonly Placement[], needs: Needs): DetailedWindow[] {
  const windows: DetailedWindow[] = [];
  for (const view of views) {
    const within = intersect(box, view.box);
    if (!within) continue;
    const slack = isWarped(view) ? slackIn(view, within) : undefined;
    const window = windowOf(view, within, slack);
    if (window) windows.push({ view, box: window, within, slack, extraBytes: slack && warpBytes(within) });
  }
  return needs.content || needs.padding ? windows.map((window) => withWeights(window, windows, needs)) : windows;
}

function describeMap(record: number, m: Affine, window: Box, readsNext: readonly boolean[]): void {
  const { call } = kernels();
  const strides = windowStrides(window.size);
  for (const a of AXES) {
    call.setAxisMap(record, a, m[4 * a], m[4 * a + 1], m[4 * a + 2], m[4 * a + 3]);
    call.setAxisWindow(record, a, window.min[a], strides[a], readsNext[a] ? strides[a] : 0);
  }
}

/** `record` is the address of a view's record, and `address` is where the room for its other data begins. */
interface Slot {
  readonly record: number;
  readonly address: number;
}

async function prepareWeights(
  view: Placement,
  reading: FieldReading,
  { record, address }: Slot,
  needs: Needs,
  context: FusionContext,
): Promise<void> {
  if (!(await loadField(view, reading, address + VIEW_RECORD_BYTES, needs, context))) return;
  const { isSparse, map, window } = reading;
  const { call } = kernels();
  call.setView(address, address + VIEW_RECORD_BYTES, SAMPLERS.indexOf("affine"), false, 0);
  describeMap(address, map, window, [true, true, true]);
  call.setContent(record, address, isSparse);
}

/** Loads and describes a view for the kernels, and returns the end of the room that it took. */
export async function prepareView(
  { view, box, within, slack, weights, extraBytes = 0 }: DetailedWindow,
  piece: Box,
  { record, address }: Slot,
  needs: Needs,
  context: FusionContext,
): Promise<number> {
  const { array, sampler, gridToView, covered, ramp } = view;
  const copies = sampler === "copy" || sampler === "nearest";
  const keepsWords = needs.exactWords && copies && exceedsFloat32(array.layout.dataType);
  if (needs.voxels) await loadWindow(chunksFrom(context.access), array, box, address, keepsWords);
  const { call } = kernels();
  const rampAt = address + windowBytes(box);
  const extrasAt = rampAt + rampBytes(piece);
  const code = SAMPLERS.indexOf(sampler);
  call.setView(record, needs.voxels ? address : 0, code, keepsWords, isShift(gridToView) ? rampAt : 0);
  // The kernel's ramps begin at 0, so it is given positions that count from there.
  const { low: first, high: last } = view.weighted;
  describeMap(
    record,
    gridToView.map((value, i) => (i % 4 === 3 ? value - first[i >> 2] : value)),
    { min: subtractVectors(box.min, first), size: box.size },
    AXES.map((axis) => readsNeighbour(view, axis)),
  );
  for (const a of AXES)
    call.setAxisExtent(record, a, covered.low[a] - first[a], covered.high[a] - first[a], last[a] - first[a], ramp[a]);
  const mayHoldNaN = needs.nan && isFloat(array.layout.dataType);
  if (mayHoldNaN) call.replaceNaN(record, ...box.size);
  if (needs.zeros || mayHoldNaN) call.findGaps(record, ...box.size);
  if (slack && isWarped(view)) describeWarp(record, view, within, slack, extrasAt);
  if (weights) {
    await prepareWeights(
      view,
      weights,
      { record, address: extrasAt + (slack ? warpBytes(within) : 0) },
      needs,
      context,
    );
  }
  return extrasAt + extraBytes;
}
