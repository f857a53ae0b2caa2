// Cuts a box into pieces whose windows fit a fixed buffer together. That bounds the memory whatever the transforms are,
// and keeps what the kernels read in the CPU's caches.

import { FuseError } from "../../base/errors.js";
import { KIB } from "../../base/format.js";
import type { Box } from "../../geometry/box.js";
import { cellsUnder } from "../../geometry/cells.js";
import { AXES, type Axis, product, type Vec3, withAxis } from "../../geometry/vector.js";
import { type Placement, windowOf } from "../views/placement.js";

export const WINDOWS_BYTES = 3072 * KIB;
/** With less for each view, pieces get so small that finding and copying their windows is most of the work. */
export const BYTES_PER_WINDOW = 48 * KIB;
/** These two must equal the constants in kernels/assembly/view.ts. */
const MAX_ROW = 1024;
export const VIEW_RECORD_BYTES = 496;
/** The longest row of a window, which goes through the staging buffer whole. */
export const MAX_WINDOW_ROW = 16 * KIB;
/** This must equal the constant in kernels/assembly/piece.ts. */
const MAX_VIEWS = 8192;
/** Every row asks every view whether it covers it, so a piece with many views is cut further. */
const MANY_VIEWS = 16;
/** The cost of copying from one plane of a chunk and of starting a row, in the bytes of window that it would fill. */
const COPY_COST = 4 * KIB;
const ROW_COST = 256;
/** Finding and pinning a chunk costs as much as this many copies. */
const CHUNK_COPIES = 4;
const MAX_PARTS = 16;

let capacity = WINDOWS_BYTES;

/** The size of this thread's buffer for windows. */
export function windowsCapacity(): number {
  return capacity;
}

/** A thread that fuses very many views in one place calls this before its first piece. */
export function setWindowsCapacity(bytes: number): void {
  capacity = bytes;
}

export interface Window {
  readonly view: Placement;
  readonly box: Box;
  /** The bytes that the view needs besides its window. */
  readonly extraBytes?: number;
}

export interface Piece<W extends Window = Window> {
  readonly box: Box;
  readonly windows: readonly W[];
}

/** The windows of those views that cover some of a box. */
type FindWindows<W extends Window> = (box: Box, views: readonly Placement[]) => W[];

/** Bytes between a window's voxels. Rows have room to be overrun, and multiples of 512 would crowd the CPU's cache. */
export function windowStrides([nx, ny]: Vec3): Vec3 {
  const spread = (bytes: number): number => (bytes % 512 === 0 ? bytes + 64 : bytes);
  const row = spread(16 * Math.ceil(nx / 4) + 32);
  return [4, row, spread(row * ny)];
}

export function windowBytes({ size }: Box): number {
  return windowStrides(size)[2] * size[2];
}

/** The windows as far as the affine transforms tell. */
export function windowsIn(box: Box, views: readonly Placement[]): Window[] {
  const windows: Window[] = [];
  for (const view of views) {
    const window = windowOf(view, box);
    if (window) windows.push({ view, box: window });
  }
  return windows;
}

/** Room for a view's blending factors along one row of a piece. */
export function rampBytes({ size }: Box): number {
  return 16 * Math.ceil(size[0] / 4) + 16;
}

function bytesOf({ box, windows }: Piece): number {
  const each = rampBytes(box) + VIEW_RECORD_BYTES;
  return windows.reduce((sum, window) => sum + windowBytes(window.box) + (window.extraBytes ?? 0) + each, 0);
}

/** `lineAxis` is the axis along which the kernels will walk. */
function costOf(piece: Piece, lineAxis: Axis): number {
  let copies = 0;
  for (const { view, box } of piece.windows) {
    const [columns, rows, layers] = cellsUnder(box, view.array.layout.chunkSize).size;
    copies += columns * rows * (box.size[2] + CHUNK_COPIES * layers);
  }
  const { size } = piece.box;
  // A plane of columns also stages the anchor of each row.
  const lines = size[2] * (lineAxis === 0 ? size[1] : 3 * size[0] + size[1] / 2);
  return bytesOf(piece) + copies * COPY_COST + lines * piece.windows.length * ROW_COST;
}

function isSmallEnough(piece: Piece): boolean {
  const { box, windows } = piece;
  if (windows.length === 0) return true;
  if (box.size[0] > MAX_ROW || windows.length > MAX_VIEWS || (windows.length > MANY_VIEWS && product(box.size) > 4096))
    return false;
  return bytesOf(piece) <= capacity && windows.every((window) => window.box.size[0] <= MAX_WINDOW_ROW);
}

/** Cuts a piece into equal parts across the axis where that costs least, as far as its middle part tells. */
function partsOf<W extends Window>(piece: Piece<W>, find: FindWindows<W>, lineAxis: Axis): Piece<W>[] {
  const { box, windows } = piece;
  const views = windows.map(({ view }) => view);
  const pieceOf = (part: Box): Piece<W> => ({ box: part, windows: find(part, views) });
  const axes = box.size[0] > MAX_ROW ? AXES.slice(0, 1) : AXES.filter((axis) => box.size[axis] > 1);
  if (axes.length === 0) {
    const problem = `${windows.length} views cover the output voxel ${box.min}, more than can be fused at once`;
    throw new FuseError("UNSUPPORTED", `${problem}. Check their registration, or select fewer.`);
  }
  const wanted = Math.max(2, Math.min(MAX_PARTS, Math.ceil((1.15 * bytesOf(piece)) / capacity)));
  const cuts = axes.map((axis) => {
    // Rows are cut into halves at most, and at whole vectors.
    const share = Math.ceil(box.size[axis] / (axis <= lineAxis ? 2 : wanted));
    const length = axis === 0 && share > 8 ? 8 * Math.ceil(share / 8) : share;
    const count = Math.ceil(box.size[axis] / length);
    const part = (i: number): Box => ({
      min: withAxis(box.min, axis, box.min[axis] + i * length),
      size: withAxis(box.size, axis, Math.min(length, box.size[axis] - i * length)),
    });
    const middle = pieceOf(part((count - 1) >> 1));
    // Parts that are still too large will be cut again, at a further cost.
    const excess = Math.max(1, bytesOf(middle) / capacity) ** 0.25;
    return { part, count, cost: (excess * costOf(middle, lineAxis) * box.size[axis]) / length };
  });
  const { part, count } = cuts.reduce((best, cut) => (cut.cost <= best.cost ? cut : best));
  return Array.from({ length: count }, (_, i) => pieceOf(part(i)));
}

export function* piecesOf<W extends Window>(
  box: Box,
  views: readonly Placement[],
  find: FindWindows<W>,
  lineAxis: Axis = 0,
): Generator<Piece<W>> {
  const pending: Piece<W>[] = [{ box, windows: find(box, views) }];
  for (let piece = pending.pop(); piece; piece = pending.pop()) {
    if (isSmallEnough(piece)) yield piece;
    else pending.push(...partsOf(piece, find, lineAxis).reverse());
  }
}
