// Fuses a piece column by column, which is faster for views that are turned about y. A column takes the place of a row
// in all steps but the sampling, and every voxel comes out as it would in a row.

import { ANCHORS_BYTES, MAX_COLUMN, stageAnchors } from "./column-sampler";
import { fuseRow, storeWords } from "./piece";
import { SPAN } from "./stage";
import { axisOf, coverPiece, cutRun, row, setSlope, VIEW_BYTES, View } from "./view";

/** These two must equal the constants in fusion/sampling/columns.ts. */
const MAX_VIEWS: i32 = 16;
const MAX_PLANE_BYTES: i32 = 256 * 1024;

const ANCHORS: usize = memory.data(MAX_VIEWS * ANCHORS_BYTES, 16);
const COLUMN_BYTES: i32 = 4 * MAX_COLUMN + 64;
const COLUMNS: usize = memory.data(4 * COLUMN_BYTES, 16);
/** Holds a plane of a window while that is transposed, and then a fused plane of at most 256 × 256. */
const PLANE: usize = memory.data(MAX_PLANE_BYTES + 64 * 1024, 64);

/** Transposes `count` words, rounded up to whole vectors, of each of four lines. */
function transposeFour(source: usize, sourcePitch: usize, count: i32, out: usize, outPitch: usize): void {
  for (const end = source + (count << 2); source < end; source += 16, out += outPitch << 2) {
    const a = v128.load(source);
    const b = v128.load(source + sourcePitch);
    const c = v128.load(source + sourcePitch * 2);
    const d = v128.load(source + sourcePitch * 3);
    const lowAB = v128.shuffle<u32>(a, b, 0, 4, 1, 5);
    const lowCD = v128.shuffle<u32>(c, d, 0, 4, 1, 5);
    const highAB = v128.shuffle<u32>(a, b, 2, 6, 3, 7);
    const highCD = v128.shuffle<u32>(c, d, 2, 6, 3, 7);
    v128.store(out, v128.shuffle<u64>(lowAB, lowCD, 0, 2));
    v128.store(out + outPitch, v128.shuffle<u64>(lowAB, lowCD, 1, 3));
    v128.store(out + outPitch * 2, v128.shuffle<u64>(highAB, highCD, 0, 2));
    v128.store(out + outPitch * 3, v128.shuffle<u64>(highAB, highCD, 1, 3));
  }
}

/** Makes y run fastest in each plane of a view's window, with `columnPitch` bytes from one x to the next. */
export function transposeWindow(view: View, nx: i32, ny: i32, nz: i32, columnPitch: i32): void {
  const rowPitch = axisOf(view, 1).stride;
  for (let k = 0; k < nz; k++) {
    const plane = view.window + k * axisOf(view, 2).stride;
    memory.copy(PLANE, plane, ny * rowPitch);
    for (let j = 0; j < ny; j += 4) transposeFour(PLANE + j * rowPitch, rowPitch, nx, plane + (j << 2), columnPitch);
    // Where y is whole, the next word is read but has no share. It must still be a number.
    for (let i = 0; i < nx; i++) store<f32>(plane + i * columnPitch + (ny << 2), 0);
  }
  axisOf(view, 0).stride = axisOf(view, 0).neighbour = columnPitch;
  axisOf(view, 1).stride = 4;
}

function startPiece(view: View, nx: i32, ny: i32, nz: i32): void {
  coverPiece(view, row.y, row.z, nx, ny, nz);
  for (let a = 0; a < 3; a++) {
    const axis = axisOf(view, a);
    // An axis that changes only along x is settled for rows, but not for columns.
    if (axis.perY === 0 && axis.perZ === 0) axis.isSettled = false;
    setSlope(axis, axis.perY);
    axis.row = axis.offset;
  }
}

/** Starts the current column: finds the run of its `length` voxels that the view covers. */
function coverColumn(view: View, length: i32): void {
  view.from = 0;
  view.to = length;
  for (let a = 2; a >= 0 && view.from < view.to; a--) {
    const axis = axisOf(view, a);
    axis.planeTerm = axis.perZ * row.z;
    axis.columnTerm = axis.perX * row.x;
    if (!axis.isSettled) cutRun(view, axis);
  }
  if (view.from >= view.to) view.from = view.to = length;
}

/** Does what `fusePiece` does, for views whose windows have been transposed. */
// biome-ignore format: one line for each group of arguments
export function fuseColumns(
  views: usize, viewCount: i32,
  x: f64, y: f64, z: f64, nx: i32, ny: i32, nz: i32,
  out: usize, rowBytes: usize, planeBytes: usize,
): void {
  const viewsEnd = views + viewCount * VIEW_BYTES;
  const pitch = ((nx + 3) & ~3) * 4 + 48;
  row.x = row.start = x;
  row.y = y;
  row.z = z;
  for (let v = 0; v < viewCount; v++) {
    const view = changetype<View>(views + v * VIEW_BYTES);
    view.anchors = ANCHORS + v * ANCHORS_BYTES;
    startPiece(view, nx, ny, nz);
  }
  row.start = y;
  row.isColumn = true;
  for (let k = 0; k < nz; k++) {
    row.z = z + f64(k);
    // The views that have their anchors, as bits.
    let staged = 0;
    for (let i = 0; i < nx; i++) {
      row.x = x + f64(i);
      if (floor(row.x / SPAN) * SPAN === row.x) staged = 0;
      for (let v = 0; v < viewCount; v++) {
        const view = changetype<View>(views + v * VIEW_BYTES);
        coverColumn(view, ny);
        if (view.from === view.to || (staged >> v) & 1) continue;
        stageAnchors(view, ny);
        staged |= 1 << v;
      }
      fuseRow(views, viewsEnd, ny, COLUMNS + (i & 3) * COLUMN_BYTES);
      if ((i & 3) === 3 || i === nx - 1) transposeFour(COLUMNS, COLUMN_BYTES, ny, PLANE + ((i & ~3) << 2), pitch);
    }
    for (let j = 0; j < ny; j++) storeWords(PLANE + j * pitch, nx, out + usize(k) * planeBytes + usize(j) * rowBytes);
  }
}
