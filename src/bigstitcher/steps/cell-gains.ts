// Solves a gain and an offset for each cell of each view. Neighbouring cells of a view are tied to each other, which
// carries the values from the overlaps into its middle.

import { median, sumOf } from "../../base/math.js";
import { boxOfSize } from "../../geometry/box.js";
import { rasterOrder } from "../../geometry/cells.js";
import { AXES, product, type Vec3 } from "../../geometry/vector.js";
import { type Edge, solveDifferences, solveRobustly } from "../../overlaps/solver.js";
import type { CellMatch } from "../../registration/images/protocol.js";

/** The gain of a typical pair of cells is taken to be this certain, and so is the difference between neighbours. */
const USUAL_WEIGHT = 0.02 ** -2;

/** Gains are solved as logarithms, so that no error shrinks by making all of them smaller. `first` and `second` count the cells of all views. */
export function solveCellGains(
  views: number,
  cells: Vec3,
  matches: readonly CellMatch[],
): { gains: Float64Array; offsets: Float64Array } {
  const [count, strides] = [views * product(cells), [1, cells[0], cells[0] * cells[1]]];
  const steps = [...rasterOrder(boxOfSize(cells))].flatMap((cell, index) =>
    AXES.filter((axis) => cell[axis] > 0).map((axis) => [index - strides[axis], index]),
  );
  const ties = Array.from({ length: views }, (_, view) => view * product(cells)).flatMap((start) =>
    steps.map(([from, to]): Edge => ({ from: start + from, to: start + to, difference: 0, weight: USUAL_WEIGHT })),
  );
  const lines = matches
    .filter(({ voxels, values }) => voxels > 0 && values.length > 0)
    .map(({ first, second, voxels, values }) => {
      const sides = [0, 1].map((side) => values.filter((_, i) => i % 2 === side));
      const means = sides.map((own) => sumOf(own, Number) / own.length);
      const deviations = sides.map((own, side) => Math.hypot(...own.map((value) => value - means[side])));
      return {
        from: first,
        to: second,
        voxels,
        means,
        deviations,
        contrast: Math.sqrt(voxels * deviations[0] * deviations[1]),
      };
    });
  const sloped = lines.filter(({ contrast }) => contrast > 0);
  const [usualContrast, usualVoxels] = [
    median(sloped.map(({ contrast }) => contrast)),
    median(lines.map(({ voxels }) => voxels)),
  ];
  const slopes = sloped.map(
    ({ from, to, deviations, contrast }): Edge => ({
      ...{ from, to, difference: Math.log(deviations[0] / deviations[1]) },
      weight: USUAL_WEIGHT * Math.min(4, (contrast / usualContrast) ** 2),
    }),
  );
  const gains = solveRobustly(count, [...ties, ...slopes]).values.map(Math.exp);
  const levels = lines.map(
    ({ from, to, means, voxels }): Edge => ({
      ...{ from, to, difference: gains[from] * means[0] - gains[to] * means[1] },
      weight: (USUAL_WEIGHT * voxels) / usualVoxels,
    }),
  );
  return { gains, offsets: solveDifferences(count, [...ties, ...levels]).values };
}
