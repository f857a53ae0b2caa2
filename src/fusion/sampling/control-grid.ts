// A warp's fits on the control grid, whose node n lies on voxel NODE_SPACING · n of the output grid. A thread fits a
// node when it first needs it, and remembers the recent ones.

import { MIB } from "../../base/format.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { type Bounds, type Box, split } from "../../geometry/box.js";
import { cellsUnder, rasterOrder } from "../../geometry/cells.js";
import { AXES, type Axis, perAxis, product, type Vec3 } from "../../geometry/vector.js";
import { kernels } from "../../kernels/module.js";
import type { Placement } from "../views/placement.js";
import { FIT_LENGTH, fitAt } from "../warp/fit.js";
import { type PlacedWarp, SPILLED_TREE_BYTES } from "../warp/tree.js";
import { treeOf } from "../warp/tree-spill.js";

/** These three must equal the constants in kernels/assembly/warp.ts. */
const NODE_SPACING = 10;
const NODE_BYTES = 64;
const NODES_AT = 160;

const NODE_CACHE_BYTES = 8 * MIB;
/** The memory that a thread keeps for warps. */
export const WARPING_BYTES = NODE_CACHE_BYTES + SPILLED_TREE_BYTES;
/** A box with more nodes is fused in parts, so that the nodes of all its views stay in the cache meanwhile. */
const MAX_NODES = 4096;
const BRICK: Vec3 = [8, 4, 4];
/** The nodes that are fitted together. Which cells are far depends on it, so it is fixed to the grid too. */
const GROUP: Vec3 = [4, 4, 2];
/** In a box as small as this, the displacement of each voxel is worked out, however distorted the cell around it. */
const FEW_VOXELS = 64;

type WarpedView = Placement & { readonly warp: PlacedWarp };

export function isWarped(view: Placement): view is WarpedView {
  return view.warp !== undefined;
}

/** For each node, the displacement and its change over one cell along each axis. NaN until it is fitted. */
const bricks = lruCache<string, Float32Array>(NODE_CACHE_BYTES, ({ byteLength }) => byteLength + 256);

/** Where a node lies in its brick. */
function offsetOf(i: number, j: number, k: number): number {
  return FIT_LENGTH * (i + BRICK[0] * (j + BRICK[1] * k));
}

/** Fits the group that holds `node` of the brick whose first node is `corner`. */
function fitGroup({ warp, factors }: WarpedView, brick: Float32Array, corner: Vec3, node: Vec3): void {
  const { origin, step, centre } = warp;
  const nodes = [...rasterOrder({ min: perAxis((axis) => node[axis] - (node[axis] % GROUP[axis])), size: GROUP })];
  const placeOf = (at: Vec3): Vec3 =>
    perAxis((a) => origin[a] - centre[a] + NODE_SPACING * (corner[a] + at[a]) * step[a]);
  const fits = fitAt(treeOf(warp), nodes.map(placeOf));
  const scales = [1, ...step.map((length) => NODE_SPACING * length)].flatMap((scale) => factors.map((f) => scale / f));
  for (let i = 0; i < nodes.length; i++) {
    const at = offsetOf(...nodes[i]);
    for (let n = 0; n < FIT_LENGTH; n++) brick[at + n] = scales[n] * fits[FIT_LENGTH * i + n];
  }
}

/** The nodes that the voxels of a box depend on. Along x the kernel reads a cell's far node even at weight 0. */
function nodesAround({ min, size }: Box): Box {
  const first = perAxis((axis) => Math.floor(min[axis] / NODE_SPACING));
  const last = perAxis((axis) => Math.ceil((min[axis] + size[axis] - (axis === 0 ? 0 : 1)) / NODE_SPACING));
  return { min: first, size: perAxis((axis) => last[axis] + 1 - first[axis]) };
}

type NodeVisitor = (brick: Float32Array, at: number, i: number, j: number, k: number) => void;

function visitNodes(view: WarpedView, { min, size }: Box, visit: NodeVisitor): void {
  const { hash, origin, step } = view.warp;
  const name = [hash, origin, step, view.factors].join(" ");
  for (const cell of rasterOrder(cellsUnder({ min, size }, BRICK))) {
    const key = `${cell} ${name}`;
    const brick =
      bricks.get(key) ?? remember(bricks, key, new Float32Array(product(BRICK) * FIT_LENGTH).fill(Number.NaN));
    const corner = perAxis((axis) => cell[axis] * BRICK[axis]);
    const from = perAxis((axis) => Math.max(min[axis], corner[axis]));
    const to = perAxis((axis) => Math.min(min[axis] + size[axis], corner[axis] + BRICK[axis]));
    for (let k = from[2]; k < to[2]; k++) {
      for (let j = from[1]; j < to[1]; j++) {
        for (let i = from[0]; i < to[0]; i++) {
          const at = offsetOf(i - corner[0], j - corner[1], k - corner[2]);
          if (Number.isNaN(brick[at])) fitGroup(view, brick, corner, [i - corner[0], j - corner[1], k - corner[2]]);
          visit(brick, at, i, j, k);
        }
      }
    }
  }
}

/** Between nodes, a displacement leaves the range of theirs by at most a quarter of the range of their slopes. */
function boundsFromNodes(view: WarpedView, box: Box): Bounds {
  const [least, most] = [Infinity, -Infinity].map((start) => new Float64Array(FIT_LENGTH).fill(start));
  visitNodes(view, nodesAround(box), (brick, at) => {
    for (let n = 0; n < FIT_LENGTH; n++) {
      if (brick[at + n] < least[n]) least[n] = brick[at + n];
      if (brick[at + n] > most[n]) most[n] = brick[at + n];
    }
  });
  const bulge = perAxis((i) =>
    AXES.reduce<number>((sum, a) => sum + (most[3 + 3 * a + i] - least[3 + 3 * a + i]) / 4, 0),
  );
  return { low: perAxis((i) => least[i] - bulge[i]), high: perAxis((i) => most[i] + bulge[i]) };
}

function boundsFromVoxels(view: WarpedView, box: Box): Bounds {
  const voxels = [...rasterOrder(box)];
  const shifts = AXES.map(() => new Float64Array(voxels.length));
  visitNodes(view, nodesAround(box), (brick, at, ...node) => {
    for (const [v, voxel] of voxels.entries()) {
      const [x, y, z] = perAxis((axis) => voxel[axis] / NODE_SPACING - node[axis]);
      const weight = [x, y, z].reduce((all, t) => all * Math.max(0, 1 - Math.abs(t)), 1);
      for (const i of AXES) {
        shifts[i][v] +=
          weight * (brick[at + i] + x * brick[at + 3 + i] + y * brick[at + 6 + i] + z * brick[at + 9 + i]);
      }
    }
  });
  return { low: perAxis((i) => Math.min(...shifts[i])), high: perAxis((i) => Math.max(...shifts[i])) };
}

/** Bounds on the displacements of a box's voxels, with room for the kernel's rounding. */
export function slackIn(view: WarpedView, box: Box): Bounds {
  const { low, high } = product(box.size) <= FEW_VOXELS ? boundsFromVoxels(view, box) : boundsFromNodes(view, box);
  const margin = perAxis((axis) => 0.05 + 1e-4 * Math.max(-low[axis], high[axis]));
  return { low: perAxis((axis) => low[axis] - margin[axis]), high: perAxis((axis) => high[axis] + margin[axis]) };
}

export function* partsWithFewNodes(box: Box): Generator<Box> {
  const { size } = nodesAround(box);
  if (product(size) <= MAX_NODES) return yield box;
  const axis = size.lastIndexOf(Math.max(...size)) as Axis;
  for (const half of split(box, axis, box.size[axis] >> 1)) yield* partsWithFewNodes(half);
}

/** The size of the record that `describeWarp` writes for a box. */
export function warpBytes(box: Box): number {
  return NODES_AT + NODE_BYTES * product(nodesAround(box).size);
}

/** Makes the view whose record is at `record` a warped one within `box`, with a record of the warp at `address`. */
export function describeWarp(record: number, view: WarpedView, box: Box, slack: Bounds, address: number): void {
  const { call, heap } = kernels();
  const nodes = nodesAround(box);
  const { min, size } = nodes;
  const strides = [NODE_BYTES, NODE_BYTES * size[0], NODE_BYTES * size[0] * size[1]];
  call.setWarp(record, address);
  for (const axis of AXES) {
    call.setWarpReach(record, axis, box.min[axis], box.min[axis] + box.size[axis], min[axis], strides[axis]);
    call.setWarpSlack(record, axis, slack.low[axis], slack.high[axis]);
  }
  const out = new Float32Array(heap.buffer, address + NODES_AT, (NODE_BYTES / 4) * product(size)).fill(0);
  visitNodes(view, nodes, (brick, at, i, j, k) => {
    const to = ((i - min[0]) * strides[0] + (j - min[1]) * strides[1] + (k - min[2]) * strides[2]) / 4;
    for (let vector = 0; vector < 4; vector++) {
      for (let lane = 0; lane < 3; lane++) out[to + 4 * vector + lane] = brick[at + 3 * vector + lane];
    }
  });
}
