// Views of beads or nuclei from several angles, with known transforms and none of the product's code.
import { readFileSync } from "node:fs";
import type { TestView } from "./datasets.js";
import { Random } from "./random.js";
import { apply, chain, IDENTITY, invert, type Matrix, scale, shift, turn } from "./transforms.js";
import { type Triple, triple } from "./volumes.js";

export interface AngleScene {
  readonly seed: number;
  /** Beads are far smaller than the point spread function, and nuclei are larger. */
  readonly kind?: "beads" | "nuclei";
  readonly count?: number;
  readonly size?: Triple;
  readonly angles?: readonly number[];
  /** The angles and the z step that the dataset states. By default they are the true ones. */
  readonly statedAngles?: readonly number[];
  readonly statedZStep?: number;
  /** The share of the points that each view sees. */
  readonly seen?: number;
  /** If true, the views have no error of scale. */
  readonly isRigid?: boolean;
}

export interface AngleViews {
  readonly views: TestView[];
  /** For each view, the true transform from its voxels to the specimen. */
  readonly truth: Matrix[];
  readonly points: Triple[];
}

const Z_STEP = 3;
/** The sigmas of the point spread function, across and along the optical axis. */
const PSF: Triple = [1.2, 1.2, 3.6];

function scatterPoints(random: Random, count: number, extent: number[], spacing: number): Triple[] {
  const points: Triple[] = [];
  while (points.length < count) {
    const p = triple((axis) => random.real(-0.5, 0.5) * extent[axis]);
    if (points.every((q) => Math.hypot(p[0] - q[0], p[1] - q[1], p[2] - q[2]) > spacing)) points.push(p);
  }
  return points;
}

function record(spots: { at: Triple; radius: number; height: number }[], size: Triple, random: Random): Uint16Array {
  const light = new Float32Array(size[0] * size[1] * size[2]);
  for (const { at, radius, height } of spots) {
    const sigma = triple((axis) => Math.hypot(radius, PSF[axis]) / (axis === 2 ? Z_STEP : 1));
    const [low, high] = [-1, 1].map((sign) => triple((axis) => Math.round(at[axis] + sign * 4 * sigma[axis])));
    const [xs, ys, zs] = [0, 1, 2].map((axis) =>
      Array.from({ length: high[axis] - low[axis] + 1 }, (_, i) =>
        Math.exp(-0.5 * ((low[axis] + i - at[axis]) / sigma[axis]) ** 2),
      ),
    );
    for (let z = Math.max(0, low[2]); z <= Math.min(size[2] - 1, high[2]); z++)
      for (let y = Math.max(0, low[1]); y <= Math.min(size[1] - 1, high[1]); y++)
        for (let x = Math.max(0, low[0]); x <= Math.min(size[0] - 1, high[0]); x++)
          light[x + size[0] * (y + size[1] * z)] += height * xs[x - low[0]] * ys[y - low[1]] * zs[z - low[2]];
  }
  return new Uint16Array(light.length).map(
    (_, i) => 100.5 + light[i] + Math.sqrt(6 * (light[i] + 30)) * (random.next() - random.next()),
  );
}

/** The specimen turns about y. Each view is off by up to 2°, 1% along each axis, and 9 voxels. */
export function recordAngles(scene: AngleScene): AngleViews {
  const { seed, kind = "beads", count = 600, size = [200, 200, 66], angles = [0, 45, 90, 135], seen = 0.8 } = scene;
  const { statedAngles = angles, statedZStep = Z_STEP } = scene;
  const random = new Random(seed);
  const points = scatterPoints(random, count, [size[0], size[1], size[2] * Z_STEP], kind === "beads" ? 0 : 13);
  const looks = points.map(() =>
    kind === "beads"
      ? { radius: 0, height: random.real(200, 900) }
      : { radius: random.real(2.5, 3.5), height: random.real(100, 300) },
  );
  const placed = (angle: number, zStep: number) =>
    chain(turn(1, angle), scale(1, 1, zStep), shift(...triple((axis) => -size[axis] / 2)));
  const truth = angles.map((angle) => {
    const stretch = scene.isRigid ? IDENTITY : scale(...triple(() => random.real(0.99, 1.01)));
    return chain(
      shift(...triple(() => random.real(-9, 9))),
      turn(random.integer(0, 2), random.real(-2, 2)),
      stretch,
      placed(angle, Z_STEP),
    );
  });
  const views = truth.map((toSpecimen, angle): TestView => {
    const toVoxels = invert(toSpecimen);
    const spots = points.flatMap((p, i) => (random.next() < seen ? [{ at: apply(toVoxels, p), ...looks[i] }] : []));
    return {
      size,
      data: record(spots, size, random),
      transform: placed(statedAngles[angle], statedZStep),
      angle,
      tile: 0,
    };
  });
  return { views, truth, points };
}

/** The whole transform of each view, in the order of the XML. */
export function transformsIn(xml: string): Matrix[] {
  return [...readFileSync(xml, "utf8").matchAll(/<ViewRegistration .*?<\/ViewRegistration>/gs)].map(([view]) =>
    chain(
      ...[...view.matchAll(/<affine>(.*?)<\/affine>/gs)].map(([, numbers]) => numbers.trim().split(/\s+/).map(Number)),
    ),
  );
}

/** The RMS distance between the places that two views give a true point, and how far any length is from its true one. */
export function errorsOf(found: readonly Matrix[], { truth, points }: Pick<AngleViews, "truth" | "points">) {
  const maps = truth.map((toSpecimen, i) => chain(found[i], invert(toSpecimen)));
  const distance = (a: Triple, b: Triple) => Math.hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]);
  const squares = maps.flatMap((a, i) =>
    maps.slice(i + 1).flatMap((b) => points.map((p) => distance(apply(a, p), apply(b, p)) ** 2)),
  );
  const scales = maps.flatMap((m) =>
    points.slice(1, 50).map((p) => Math.abs(distance(apply(m, p), apply(m, points[0])) / distance(p, points[0]) - 1)),
  );
  return { rms: Math.sqrt(squares.reduce((sum, square) => sum + square) / squares.length), scale: Math.max(...scales) };
}
