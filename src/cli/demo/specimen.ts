// A synthetic specimen: a curled tube of nuclei, wound with fibres. It is a list of Gaussian spots, so that any tile
// can be drawn at any offset.
import { AXES, product, type Vec3 } from "../../geometry/vector.js";

/** A spot's position and size are in world units. */
export interface Spot {
  readonly centre: Vec3;
  readonly sigma: number;
  readonly brightness: number;
}

const SPECIMEN_SIZE: Vec3 = [720, 480, 96];
const CAMERA_OFFSET = 100;

/** Returns a generator that is uniform in [0, 1), and gives the same numbers on every run. */
export function seededRandom(seed: number): () => number {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

/** The point at `along` (0 to 1) on the tube, `angle` round it, and `depth` times its radius from its axis. */
function onTube(along: number, angle: number, depth: number): Vec3 {
  const turn = 3.9 * Math.PI * along + 0.6;
  const [reach, radius] = [1 - 0.86 * along, depth * (36 - 20 * along)];
  return [
    SPECIMEN_SIZE[0] / 2 + 10 + (330 * reach + radius * Math.cos(angle)) * Math.cos(turn),
    SPECIMEN_SIZE[1] / 2 - 20 + (225 * reach + radius * Math.cos(angle)) * Math.sin(turn),
    SPECIMEN_SIZE[2] / 2 + radius * Math.sin(angle),
  ];
}

export function nuclei(): Spot[] {
  const random = seededRandom(1);
  return Array.from({ length: 1500 }, () => ({
    centre: onTube(random() ** 1.5, 2 * Math.PI * random(), 0.7 + 0.15 * random()),
    sigma: 2 + 1.2 * random(),
    brightness: 700 + 1500 * random(),
  }));
}

export function fibres(): Spot[] {
  const [strands, steps] = [5, 2600];
  return Array.from({ length: strands * steps }, (_, i) => {
    const [strand, along] = [Math.floor(i / steps), ((i % steps) / steps) ** 1.5];
    return { centre: onTube(along, (2 * Math.PI * strand) / strands + 38 * along, 1.05), sigma: 1.3, brightness: 420 };
  });
}

/** A Gaussian along one axis, out to 3 sigma and within `length` voxels. */
function profile(centre: number, sigma: number, length: number): { start: number; values: number[] } {
  const start = Math.max(0, Math.ceil(centre - 3 * sigma));
  const values: number[] = [];
  for (let i = start; i < length && i <= centre + 3 * sigma; i++)
    values.push(Math.exp(-(((i - centre) / sigma) ** 2) / 2));
  return { start, values };
}

/** What a camera with shot noise records of the spots: voxel i of the tile lies at origin + i * step. */
export function recordTile(
  spots: readonly Spot[],
  origin: Vec3,
  step: Vec3,
  size: Vec3,
  random: () => number,
): Uint16Array {
  const light = new Float32Array(product(size));
  for (const { centre, sigma, brightness } of spots) {
    if (AXES.some((a) => centre[a] + 3 * sigma < origin[a] || centre[a] - 3 * sigma > origin[a] + size[a] * step[a]))
      continue;
    const [xs, ys, zs] = AXES.map((axis) =>
      profile((centre[axis] - origin[axis]) / step[axis], sigma / step[axis], size[axis]),
    );
    for (let k = 0; k < zs.values.length; k++) {
      for (let j = 0; j < ys.values.length; j++) {
        const row = xs.start + size[0] * (ys.start + j + size[1] * (zs.start + k));
        for (let i = 0; i < xs.values.length; i++)
          light[row + i] += brightness * xs.values[i] * ys.values[j] * zs.values[k];
      }
    }
  }
  return withShotNoise(light, size[0], random);
}

/** Each row takes its noise from a random place in one table, which is far quicker than a draw for each voxel. */
function withShotNoise(light: Float32Array, rowLength: number, random: () => number): Uint16Array {
  const noise = Float32Array.from({ length: 16 * rowLength }, () => Math.sqrt(12) * (random() - 0.5));
  const voxels = new Uint16Array(light.length);
  for (let row = 0; row < light.length; row += rowLength) {
    const shift = Math.floor(15 * rowLength * random()) - row;
    for (let i = row; i < row + rowLength; i++)
      voxels[i] = CAMERA_OFFSET + light[i] + Math.sqrt(light[i] + 9) * noise[i + shift];
  }
  return voxels;
}
