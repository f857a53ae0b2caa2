import type { Affine } from "../../geometry/affine.js";
import type { SizedView } from "./catalog.js";

/** Planes that are closer than this share of their width and height show the same field. */
const SAME_FIELD = 0.2;

/** Whether single planes are the tiles of a flat mosaic, so that none lies above another like the sections of a stack. */
export function areSideBySide(planes: readonly Pick<SizedView, "size" | "voxelToWorld">[]): boolean {
  const [{ size, voxelToWorld: first }] = planes;
  const reach = [0, 1].map((row) => SAME_FIELD * Math.hypot(first[4 * row] * size[0], first[4 * row + 1] * size[1]));
  // Planes that share a cell are near each other, so all of them must have the z of the first.
  const cells = new Map<string, Affine>();
  for (const { voxelToWorld: m } of planes) {
    const [x, y] = [Math.floor(m[3] / reach[0]), Math.floor(m[7] / reach[1])];
    for (let i = 0; i < 9; i++) {
      const other = cells.get(`${x - 1 + (i % 3)} ${y - 1 + Math.floor(i / 3)}`);
      if (other && other[11] !== m[11] && Math.abs(other[3] - m[3]) < reach[0] && Math.abs(other[7] - m[7]) < reach[1])
        return false;
    }
    cells.set(`${x} ${y}`, m);
  }
  return true;
}
