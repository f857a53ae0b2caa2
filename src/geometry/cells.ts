// Functions for a volume that is cut into equal cells from its origin: chunks, blocks, shards or tasks.
import { type Box, boxOfSize, moveBox } from "./box.js";
import { perAxis, type Vec3 } from "./vector.js";

export function cellCounts(size: Vec3, cellSize: Vec3): Vec3 {
  return perAxis((i) => Math.ceil(size[i] / cellSize[i]));
}

/** The voxels of a cell, cut to the volume. */
export function cellBox(cell: Vec3, cellSize: Vec3, size: Vec3): Box {
  const min = perAxis((i) => cell[i] * cellSize[i]);
  return { min, size: perAxis((i) => Math.min(cellSize[i], size[i] - min[i])) };
}

/** The cells that a box touches, as a box of cell coordinates. */
export function cellsUnder(box: Box, cellSize: Vec3): Box {
  const min = perAxis((i) => Math.floor(box.min[i] / cellSize[i]));
  return { min, size: perAxis((i) => Math.floor((box.min[i] + box.size[i] - 1) / cellSize[i]) + 1 - min[i]) };
}

/** The position of a cell when x runs fastest. */
export function cellIndex(cell: Vec3, counts: Vec3): number {
  return cell[0] + counts[0] * (cell[1] + counts[1] * cell[2]);
}

export function cellAt(index: number, counts: Vec3): Vec3 {
  const row = Math.floor(index / counts[0]);
  return [index % counts[0], row % counts[1], Math.floor(row / counts[1])];
}

/** Every point of a box, x fastest. */
export function* rasterOrder({ min, size }: Box): Generator<Vec3> {
  for (let z = min[2]; z < min[2] + size[2]; z++) {
    for (let y = min[1]; y < min[1] + size[1]; y++) {
      for (let x = min[0]; x < min[0] + size[0]; x++) yield [x, y, z];
    }
  }
}

/** Cuts a box into cells from its own first voxel, x fastest. */
export function* cellBoxes(box: Box, cellSize: Vec3): Generator<Box> {
  for (const cell of rasterOrder(boxOfSize(cellCounts(box.size, cellSize))))
    yield moveBox(cellBox(cell, cellSize, box.size), box.min);
}
