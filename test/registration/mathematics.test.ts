import { describe, expect, it } from "vitest";
import { diagonal, IDENTITY_MATRIX } from "../../src/geometry/matrix.js";
import { solveDisplacements } from "../../src/overlaps/displacements.js";
import { crossCorrelate } from "../../src/registration/images/convolve.js";
import { filterImage, gaussianFilter } from "../../src/registration/images/filters.js";
import { newImage, valuesOf, withImages } from "../../src/registration/images/image.js";
import { fitRobustly } from "../../src/registration/solve/robust.js";
import { Random } from "../support/random.js";
import { forEachVoxel, type Triple, triple } from "../support/volumes.js";

function imageOf(size: Triple, value: (x: number, y: number, z: number) => number) {
  const image = newImage(size);
  forEachVoxel(size, (x, y, z, i) => {
    valuesOf(image)[i] = value(x, y, z);
  });
  return image;
}

it.each([1, 2, 3, 4])("the cross-correlation is the sum of products, with seed %i", (seed) =>
  withImages(() => {
    const random = new Random(seed);
    const [a, b] = [0, 1].map(() =>
      imageOf(
        triple((axis) => random.integer(1, axis === 2 ? 2 * seed - 1 : 19)),
        () => random.real(-1, 1),
      ),
    );
    const lags = {
      min: triple((axis) => -Math.min(3, b.size[axis] - 1)),
      size: triple((axis) => Math.min(3, b.size[axis] - 1) + a.size[axis]),
    };
    const found = valuesOf(crossCorrelate(a, b, lags));
    forEachVoxel(lags.size, (i, j, k, at) => {
      let sum = 0;
      forEachVoxel(b.size, (x, y, z, index) => {
        const p = [x + i + lags.min[0], y + j + lags.min[1], z + k + lags.min[2]];
        if (p.every((value, axis) => value >= 0 && value < a.size[axis]))
          sum += valuesOf(b)[index] * valuesOf(a)[p[0] + a.size[0] * (p[1] + a.size[1] * p[2])];
      });
      expect(found[at]).toBeCloseTo(sum, 3);
    });
  }),
);

it("a Gaussian filter samples a ramp exactly, also at the edges and beyond", () =>
  withImages(() => {
    const ramp = (x: number, y: number, z: number) => 3 * x - 2 * y + 5 * z;
    const size: Triple = [21, 9, 2];
    const filtered = filterImage(imageOf(size, ramp), (axis) =>
      gaussianFilter(size[axis], { start: -0.7, step: 1, count: size[axis] + 1 }, 1),
    );
    forEachVoxel(filtered.size, (x, y, z, i) =>
      expect(valuesOf(filtered)[i]).toBeCloseTo(ramp(x - 0.7, y - 0.7, z - 0.7), 3),
    );
  }));

describe("the solver", () => {
  const nodesOf = (count: number) =>
    Array.from({ length: count }, (_, i) => ({
      centre: [0, 0, 0] as Triple,
      expected: [0, 0, 0] as Triple,
      tie: i ? 1e-9 : 1e9,
    }));
  const link = (from: number, to: number, shift: Triple, weight = IDENTITY_MATRIX) => ({
    from,
    to,
    point: [0, 0, 0] as Triple,
    shift,
    weight,
    trust: 1,
  });

  it("weights each direction of a shift by its covariance", () => {
    const [, { shift }] = solveDisplacements(nodesOf(2), [
      link(0, 1, [1, 1, 7], diagonal([3, 0, 1])),
      link(0, 1, [5, 2, 9], diagonal([1, 1, 1])),
    ]);
    for (const axis of [0, 1, 2]) expect(shift[axis]).toBeCloseTo([2, 2, 8][axis], 6);
  });

  it("recovers a large grid, and drops the twentieth of the shifts that are wrong", () => {
    const [random, side] = [new Random(5), 30];
    const truth = Array.from({ length: side * side }, (_, i) => triple(() => (i ? random.real(-9, 9) : 0)));
    const pairs = truth
      .flatMap((_, i) => [1, side - 1, side, side + 1].map((step) => [i, i + step]))
      .filter(([a, b]) => b < truth.length && Math.abs((a % side) - (b % side)) < 2);
    const isWrong = pairs.map((_, i) => i % 20 === 7);
    const evidence = pairs.map(([a, b], i) =>
      link(
        a,
        b,
        triple((axis) => truth[b][axis] - truth[a][axis] + (isWrong[i] ? random.real(3, 30) : 0)),
        diagonal([1e4, 1e4, 1e4]),
      ),
    );
    const { moves, isKept } = fitRobustly({ nodes: nodesOf(truth.length), evidence });
    expect(isKept).toEqual(isWrong.map((wrong) => !wrong));
    expect(
      Math.max(...moves.flatMap(({ shift }, i) => shift.map((value, axis) => Math.abs(value - truth[i][axis])))),
    ).toBeLessThan(1e-3);
  });
});
