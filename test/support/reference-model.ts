// Fusion as its definition reads: one voxel at a time, in float64, sharing no code with the engine.
import { apply, chain, column, cross, dot, invert, type Matrix, scale, shift } from "./transforms.js";
import { forEachVoxel, type Triple, TYPES, type TypeName, triple, type Volume, voxelAt } from "./volumes.js";

export const FUSION_TYPES = ["blend", "average", "max", "first", "last", "closest"] as const;
export type FusionType = (typeof FUSION_TYPES)[number];

export interface JudgedView extends Volume {
  /** Level-0 voxels to the world. */
  readonly transform: Matrix;
  /** The levels after the first. */
  readonly levels?: readonly (Volume & { readonly factors: Triple })[];
  /** From the grid's voxels to those of level 0, instead of `transform`. */
  readonly warp?: (voxel: Triple) => Triple;
  /** A further factor of the weight in `blend` and `average`, for each voxel of the level that is read. */
  readonly content?: Volume;
}

export interface Rules {
  readonly fusion?: FusionType;
  readonly blendRange?: Triple;
  readonly interpolation?: "linear" | "nearest";
  readonly ignoreZeros?: boolean;
}

/** Voxel i lies at origin + i * step, in the world. */
export interface Grid {
  readonly origin: Triple;
  readonly step: Triple;
  readonly size: Triple;
}

export interface Verdict {
  readonly values: Float64Array;
  /** Other right answers, by voxel index, where `closest` has two weights that float32 cannot tell apart. */
  readonly ties: Map<number, number[]>;
  /** How many views cover each voxel. */
  readonly coverage: Uint16Array;
}

const RAMP = Array.from({ length: 31 }, (_, index) => (1 - Math.cos((Math.PI * index) / 30)) / 2);

function ramp(u: number): number {
  if (u >= 1) return 1;
  const position = Math.max(0, u) * 30;
  const index = Math.floor(position);
  return Math.max(1e-6, RAMP[index] + (RAMP[index + 1] - RAMP[index]) * (position - index));
}

/** The diagonal of the model, once the rotation that best fits the corners of the z = 0 face is undone. */
function axisScales(model: Matrix, size: Triple): Triple {
  const [a, b, c] = [0, 1, 2].map((axis) => column(model, axis));
  const normal = cross(a, b);
  const area = Math.hypot(...normal);
  // In its own plane the face is mapped by [[p, q], [0, r]], and the best rotation has a closed form.
  const p = Math.hypot(...a);
  const [q, r] = [dot(a, b) / p, area / p];
  const [w, h] = [(size[0] - 1) ** 2, (size[1] - 1) ** 2];
  const angle = Math.atan2(-q * h, p * w + r * h);
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  return [Math.abs(cos * p), Math.abs(cos * r - sin * q), Math.abs(dot(c, normal)) / area];
}

/** The level that a view is fused from, and the transform from its voxels to the grid's. */
export function placeView(view: JudgedView, grid: Grid): { source: Volume & { factors: Triple }; model: Matrix } {
  const toGrid = invert(chain(shift(...grid.origin), scale(...grid.step)));
  const model = chain(toGrid, view.transform);
  const lengths = triple((axis) => Math.hypot(...column(model, axis)));
  let best: Volume & { factors: Triple } = { ...view, factors: [1, 1, 1] };
  for (const level of view.levels ?? []) {
    const fine = level.factors.every((f, axis) => f * lengths[axis] < 1.02 || (f - 1) * lengths[axis] < 0.02);
    if (fine && level.factors.reduce((a, b) => a * b) > best.factors.reduce((a, b) => a * b)) best = level;
  }
  const offset = triple((axis) => (best.factors[axis] - 1) / 2);
  return { source: best, model: chain(model, shift(...offset), scale(...best.factors)) };
}

/** 3 · (1/3) must be a whole position, and cos 90° must not add a row to a box. */
function withoutNoise(p: Triple): Triple {
  return triple((axis) => (Math.abs(p[axis] - Math.round(p[axis])) < 1e-9 ? Math.round(p[axis]) : p[axis]));
}

function nearest(source: Volume, p: Triple): number {
  return voxelAt(source, ...triple((axis) => Math.min(Math.floor(p[axis] + 0.5), source.size[axis] - 1)));
}

function sample(source: Volume, position: Triple, ignoreZeros = false): number {
  const p = triple((axis) => Math.min(Math.max(position[axis], 0), source.size[axis] - 1));
  const low = triple((axis) => Math.floor(p[axis]));
  let [sum, absent] = [0, 0];
  for (let corner = 0; corner < 8; corner++) {
    const [i, j, k] = [corner & 1, (corner >> 1) & 1, corner >> 2];
    const share = (up: number, axis: number): number => (up ? p[axis] - low[axis] : 1 - p[axis] + low[axis]);
    const weight = share(i, 0) * share(j, 1) * share(k, 2);
    const value = weight > 0 ? voxelAt(source, low[0] + i, low[1] + j, low[2] + k) : 0;
    sum += weight * value;
    if (ignoreZeros && value === 0) absent += weight;
  }
  return sum / (1 - absent);
}

/** Fuses `views`, which are in the order of their setups. */
export function judge(
  views: readonly JudgedView[],
  grid: Grid,
  { fusion = "blend", blendRange = [40, 40, 40], interpolation, ignoreZeros }: Rules = {},
): Verdict {
  const placed = views.map((view) => {
    const { source, model } = placeView(view, grid);
    // A coarser level may have dropped a last, odd row, but the view still reaches as far as on level 0.
    const extent = triple((axis) => view.size[axis] / source.factors[axis]);
    const [toView, { warp, content }, { factors }] = [invert(model), view, source];
    const onLevel = (p: Triple): Triple => triple((axis) => (p[axis] + 0.5) / factors[axis] - 0.5);
    const locate = (voxel: Triple): Triple => (warp ? onLevel(warp(voxel)) : apply(toView, voxel));
    return { source, extent, locate, content, scales: axisScales(model, source.size) };
  });
  const count = grid.size[0] * grid.size[1] * grid.size[2];
  const verdict: Verdict = { values: new Float64Array(count), ties: new Map(), coverage: new Uint16Array(count) };
  forEachVoxel(grid.size, (x, y, z, index) => {
    const values: number[] = [];
    const weights: number[] = [];
    for (const { source, extent, locate, content, scales } of placed) {
      const p = withoutNoise(locate([x, y, z]));
      if (p.some((at, axis) => at < -0.5 || at >= extent[axis] - 0.5)) continue;
      if (ignoreZeros && nearest(source, p) === 0) continue;
      const depth = (axis: number): number => Math.min(p[axis], source.size[axis] - 1 - p[axis]);
      const factors = triple((axis) => ramp((depth(axis) * scales[axis]) / blendRange[axis]));
      values.push(interpolation === "nearest" ? nearest(source, p) : sample(source, p, ignoreZeros));
      const blend = fusion === "average" ? 1 : factors[0] * factors[1] * factors[2];
      weights.push(content ? blend * sample(content, p) : blend);
    }
    verdict.coverage[index] = values.length;
    if (values.length === 0) return;
    if (values.length === 1 || fusion === "first") verdict.values[index] = values[0];
    else if (fusion === "last") verdict.values[index] = values[values.length - 1];
    else if (fusion === "max") verdict.values[index] = Math.max(...values);
    else if (fusion === "closest") {
      const largest = Math.max(...weights);
      const tie = largest * (1 - 1e-12);
      verdict.values[index] = values[weights.findIndex((weight) => weight >= tie)];
      const rivals = values.filter((_, view) => weights[view] < tie && weights[view] > largest * (1 - 1e-5));
      if (rivals.length > 0) verdict.ties.set(index, rivals);
    } else {
      const total = weights.reduce((a, b) => a + b);
      verdict.values[index] = values.reduce((sum, value, view) => sum + value * weights[view], 0) / total;
    }
  });
  return verdict;
}

/** A fused value as it is stored: scaled from `range` if one is given, rounded half up, clamped. */
export function stored(value: number, type: TypeName, range?: readonly [number, number]): number {
  if (type.startsWith("float")) return value;
  const { min, max } = TYPES[type];
  const scaled = range ? ((value - range[0]) * max) / (range[1] - range[0]) : value;
  return Math.min(max, Math.max(min, Math.floor(scaled + 0.5)));
}

/** Whole steps from floor to ceiling of the views' corner voxels. */
export function enclosingGrid(
  views: readonly Pick<JudgedView, "size" | "transform">[],
  step: Triple = [1, 1, 1],
): Grid {
  const corners = views.flatMap(({ size, transform }) =>
    Array.from({ length: 8 }, (_, corner) =>
      withoutNoise(
        apply(
          transform,
          triple((axis) => ((corner >> axis) & 1) * (size[axis] - 1)),
        ),
      ),
    ),
  );
  const low = triple((axis) => Math.floor(Math.min(...corners.map((corner) => corner[axis])) / step[axis]));
  const high = triple((axis) => Math.ceil(Math.max(...corners.map((corner) => corner[axis])) / step[axis]));
  return {
    origin: triple((axis) => low[axis] * step[axis] + 0),
    step,
    size: triple((axis) => high[axis] - low[axis] + 1),
  };
}
