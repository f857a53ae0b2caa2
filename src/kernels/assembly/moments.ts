// The sums over two aligned images from which their remaining shift, and its certainty, follow.
import { sumOfLanes } from "./separable";

const SUM_COUNT = 29;
const SUMS: usize = memory.data(SUM_COUNT * 16, 16);
const LANES: usize = memory.data<f32>([0, 1, 2, 3], 16);

function add(index: i32, a: v128, b: v128): void {
  v128.store(SUMS + (index << 4), f32x4.add(v128.load(SUMS + (index << 4)), f32x4.mul(a, b)));
}

function slope(at: usize, step: usize, scale: v128): v128 {
  return f32x4.mul(f32x4.sub(v128.load(at + step), v128.load(at - step)), scale);
}

/** Adds the six products of a symmetric matrix, in the order xx, xy, xz, yy, yz, zz. */
function addSquare(index: i32, x: v128, y: v128, z: v128): void {
  add(index, x, x);
  add(index + 1, x, y);
  add(index + 2, x, z);
  add(index + 3, y, y);
  add(index + 4, y, z);
  add(index + 5, z, z);
}

function flush(out: usize): void {
  for (let i = 0; i < SUM_COUNT; i++) {
    store<f64>(out + (i << 3), load<f64>(out + (i << 3)) + sumOfLanes(v128.load(SUMS + (i << 4))));
  }
  memory.fill(SUMS, 0, SUM_COUNT * 16);
}

/**
 * Sums over the images a and b, each times its scale. On an axis longer than 1, the outer voxels serve only for the
 * gradients. With a `mask`, only voxels count at which that is close to 1. With p the position from the centre, m the
 * gradient of (a + b) / 2 and d that of (a − b) / 2, `out` gets these float64:
 * 1, a², b², ab, a²b², a²p (3), b²p (3), (a² + b²)p² (3), m·(a − b) (3), mmᵀ (6) and ddᵀ (6).
 */
// biome-ignore format: one line for each group of arguments
export function sumMoments(
  first: usize, firstScale: f32, second: usize, secondScale: f32, mask: usize,
  nx: i32, ny: i32, nz: i32, out: usize,
): void {
  const rimX = i32(nx > 1);
  const rimY = i32(ny > 1);
  const rimZ = i32(nz > 1);
  const toX: usize = rimX << 2;
  const toY: usize = (rimY * nx) << 2;
  const toZ: usize = (rimZ * nx * ny) << 2;
  const one = f32x4.splat(1);
  const quarter = f32x4.splat(0.25);
  const lastX = f32x4.splat(f32(nx - 1) / 2 - f32(rimX));
  memory.fill(out, 0, SUM_COUNT * 8);
  for (let k = rimZ; k < nz - rimZ; k++) {
    const z = f32x4.splat(f32(k) - f32(nz - 1) / 2);
    for (let j = rimY; j < ny - rimY; j++) {
      const y = f32x4.splat(f32(j) - f32(ny - 1) / 2);
      for (let i = rimX; i < nx - rimX; i += 4) {
        const at: usize = (i + nx * (j + ny * k)) << 2;
        const x = f32x4.add(f32x4.splat(f32(i) - f32(nx - 1) / 2), v128.load(LANES));
        let counts = f32x4.le(x, lastX);
        if (mask) counts = v128.and(counts, f32x4.lt(f32x4.abs(f32x4.sub(v128.load(mask + at), one)), f32x4.splat(0.02)));
        const scaleA = v128.and(f32x4.splat(firstScale), counts);
        const scaleB = v128.and(f32x4.splat(secondScale), counts);
        const a = f32x4.mul(v128.load(first + at), scaleA);
        const b = f32x4.mul(v128.load(second + at), scaleB);
        const aa = f32x4.mul(a, a);
        const bb = f32x4.mul(b, b);
        const both = f32x4.add(aa, bb);
        add(0, v128.and(one, counts), one);
        add(1, a, a);
        add(2, b, b);
        add(3, a, b);
        add(4, aa, bb);
        add(5, aa, x);
        add(6, aa, y);
        add(7, aa, z);
        add(8, bb, x);
        add(9, bb, y);
        add(10, bb, z);
        add(11, both, f32x4.mul(x, x));
        add(12, both, f32x4.mul(y, y));
        add(13, both, f32x4.mul(z, z));
        const quarterA = f32x4.mul(scaleA, quarter);
        const quarterB = f32x4.mul(scaleB, quarter);
        const ax = slope(first + at, toX, quarterA);
        const ay = slope(first + at, toY, quarterA);
        const az = slope(first + at, toZ, quarterA);
        const bx = slope(second + at, toX, quarterB);
        const by = slope(second + at, toY, quarterB);
        const bz = slope(second + at, toZ, quarterB);
        const difference = f32x4.sub(a, b);
        add(14, f32x4.add(ax, bx), difference);
        add(15, f32x4.add(ay, by), difference);
        add(16, f32x4.add(az, bz), difference);
        addSquare(17, f32x4.add(ax, bx), f32x4.add(ay, by), f32x4.add(az, bz));
        addSquare(23, f32x4.sub(ax, bx), f32x4.sub(ay, by), f32x4.sub(az, bz));
      }
      // Sums of few values keep their digits in float32.
      if ((j & 15) === 15) flush(out);
    }
    flush(out);
  }
}
