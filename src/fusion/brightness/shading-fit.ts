// Fits the shading that tiles share. Where two overlap, they show the same specimen, so their ratio is the field's. That
// is exact, but tells of the edges alone. The middle is told by what the tiles look like on average, which is only as
// certain as the specimen is even. Each source is weighted by its own scatter.

import { inverse } from "ml-matrix";
import { median, sumOf } from "../../base/math.js";
import { TERMS, termsAt } from "./shading-model.js";

/** The means of equal cells of a tile, each with its centre as shares of the tile's width and height. */
export type Cells = readonly { readonly x: number; readonly y: number; readonly value: number }[];
/** The same cells of the specimen in two tiles. */
export type SharedCells = readonly [Cells, Cells];

/** How large the terms of each degree are expected to be, from the vignetting of lenses and light sheets. */
const EXPECTED = [0, 0.15, 0.1, 0.015, 0.01, 0.003, 0.002];
/** The scatter of a logarithm is taken for at least this, since the model is never exact. */
const [LEAST_CELL_ERROR, LEAST_PAIR_ERROR] = [2e-3, 1e-3];
const [ROUNDS, OUTLIER] = [6, 2.5];
/** The offsets that are tried, as shares of the darkest cells, and the share of the misfit that one must leave. */
const DARK_SHARES = [0.2, 0.4, 0.55, 0.7, 0.8, 0.87, 0.92, 0.96, 0.99];
const DARK_GAIN = 0.6;
const UNKNOWNS = TERMS.length - 1;

export interface ShadingFit {
  readonly coefficients: readonly number[];
  readonly dark: number;
  /** The root mean square of the field's logarithm, and of its probable error. */
  readonly strength: number;
  readonly uncertainty: number;
}

interface Equation {
  readonly terms: readonly number[];
  readonly value: number;
  readonly weight: number;
}

function dot(a: readonly number[], b: readonly number[]): number {
  return a.reduce((sum, value, i) => sum + value * b[i], 0);
}

function residualOf({ terms, value }: Equation, solution: readonly number[]): number {
  return value - dot(terms, solution);
}

/** Weighted least squares. It also returns the sum of the unknowns' variances. */
function leastSquares(equations: Iterable<Equation>): { solution: number[]; variance: number } {
  const normal = Array.from({ length: UNKNOWNS }, () => new Float64Array(UNKNOWNS));
  const right = new Array<number>(UNKNOWNS).fill(0);
  for (const { terms, value, weight } of equations) {
    for (let i = 0; i < UNKNOWNS; i++) {
      right[i] += weight * terms[i] * value;
      for (let j = 0; j < UNKNOWNS; j++) normal[i][j] += weight * terms[i] * terms[j];
    }
  }
  const covariance = inverse(normal.map((row) => [...row])).to2DArray();
  return {
    solution: covariance.map((row) => dot(row, right)),
    variance: sumOf(covariance.keys(), (i) => covariance[i][i]),
  };
}

function aboutOneTerm(unknown: number, value: number, variance: number): Equation {
  return { terms: Array.from({ length: UNKNOWNS }, (_, i) => Number(i === unknown)), value, weight: 1 / variance };
}

const degreeOf = (unknown: number): number => TERMS[unknown + 1][0] + TERMS[unknown + 1][1];
const PRIOR = Array.from({ length: UNKNOWNS }, (_, i) => aboutOneTerm(i, 0, EXPECTED[degreeOf(i)] ** 2));

/** Splits equations into their weighted mean, and what each differs from that. */
function centred(equations: readonly Equation[]): { mean: Equation; rest: Equation[] } {
  const total = sumOf(equations, ({ weight }) => weight);
  const meanOf = (part: (equation: Equation) => number): number =>
    sumOf(equations, (each) => each.weight * part(each)) / total;
  const mean = {
    terms: equations[0].terms.map((_, i) => meanOf(({ terms }) => terms[i])),
    value: meanOf(({ value }) => value),
    weight: 1,
  };
  return {
    mean,
    rest: equations.map(({ terms, value, weight }) => ({
      terms: terms.map((term, i) => term - mean.terms[i]),
      value: value - mean.value,
      weight,
    })),
  };
}

/** What the tiles have in common, term by term, with the variance that their differences leave. */
function averageLook(tiles: readonly Cells[], dark: number): Equation[] {
  const loose = PRIOR.map((equation) => ({ ...equation, weight: 0.1 }));
  const fits = tiles.flatMap((cells) => {
    const lit = cells.filter(({ value }) => value > dark);
    if (lit.length < 0.9 * cells.length || lit.length < 2 * UNKNOWNS) return [];
    const equations = lit.map(({ x, y, value }) => ({
      terms: termsAt(x, y).slice(1),
      value: Math.log(value - dark),
      weight: 1,
    }));
    return [leastSquares([...centred(equations).rest, ...loose]).solution];
  });
  // With fewer tiles, their scatter says too little.
  if (fits.length < 6) return [];
  return Array.from({ length: UNKNOWNS }, (_, i) => {
    const mean = sumOf(fits, (fit) => fit[i]) / fits.length;
    const variance = sumOf(fits, (fit) => (fit[i] - mean) ** 2) / (fits.length - 1) / (fits.length - 3);
    // Tiles that are all alike may show one shading, or one specimen. So the overlaps must be able to overrule them.
    return aboutOneTerm(i, mean, variance + LEAST_CELL_ERROR ** 2 + (0.1 * mean) ** 2);
  });
}

/** Gives equations the weights of their scatter about a solution, and less to those that are far off. */
function reweighted(equations: readonly Equation[], solution: readonly number[], leastError: number): Equation[] {
  const errors = equations.map((each) => Math.abs(residualOf(each, solution)) * Math.sqrt(each.weight));
  const scale = Math.max(leastError, 1.48 * median(errors));
  return equations.map((each, i) => ({ ...each, weight: each.weight / (scale ** 2 + (errors[i] / OUTLIER) ** 2) }));
}

function fitWithDark(tiles: readonly Cells[], pairs: readonly SharedCells[], dark: number): ShadingFit {
  const ratios = pairs.flatMap(([first, second]) => {
    const lit = first.flatMap((a, i) => (Math.min(a.value, second[i].value) > dark ? [[a, second[i]]] : []));
    const typical = median(lit.map(([a]) => a.value - dark));
    const equations = lit.map(([a, b]) => {
      const [own, other] = [termsAt(a.x, a.y), termsAt(b.x, b.y)];
      return {
        terms: own.slice(1).map((term, i) => term - other[i + 1]),
        value: Math.log((a.value - dark) / (b.value - dark)),
        weight: Math.min(1, (a.value - dark) / typical) ** 2,
      };
    });
    // Tiles may differ in gain, which moves all ratios of a pair together.
    return equations.length > 3 ? [centred(equations)] : [];
  });
  const known = [...PRIOR, ...averageLook(tiles, dark)];
  const [means, details] = [ratios.map(({ mean }) => mean), ratios.flatMap(({ rest }) => rest)];
  let fit = leastSquares(known);
  for (let round = 0; round < ROUNDS && ratios.length > 0; round++) {
    // A few pairs cannot show how much their gains scatter.
    const pairError = LEAST_PAIR_ERROR + 0.05 / ratios.length;
    fit = leastSquares([
      ...known,
      ...reweighted(means, fit.solution, pairError),
      ...reweighted(details, fit.solution, LEAST_CELL_ERROR),
    ]);
  }
  const places = Array.from({ length: 33 * 33 }, (_, i) => termsAt((i % 33) / 32, Math.floor(i / 33) / 32));
  const peak = Math.max(...places.map((terms) => dot(terms.slice(1), fit.solution)));
  return {
    coefficients: [-peak, ...fit.solution],
    dark,
    strength: Math.hypot(...fit.solution),
    uncertainty: Math.sqrt(fit.variance),
  };
}

/** How much the overlaps typically differ once they are corrected. */
function misfitOf({ coefficients, dark }: ShadingFit, pairs: readonly SharedCells[]): number {
  const corrected = ({ x, y, value }: Cells[number]): number =>
    (value - dark) / Math.exp(dot(termsAt(x, y), coefficients));
  const differences = pairs
    .flatMap(([first, second]) => first.map((a, i) => Math.abs(corrected(a) - corrected(second[i]))))
    .filter(Number.isFinite);
  return sumOf(differences, Math.sqrt) ** 2 / differences.length ** 2;
}

/** With `findsDark`, a camera's offset is looked for, which the shading leaves alone. */
export function fitShading(tiles: readonly Cells[], pairs: readonly SharedCells[], findsDark: boolean): ShadingFit {
  const plain = fitWithDark(tiles, pairs, 0);
  const values = Float64Array.from(pairs.flat(2), ({ value }) => value)
    .filter((value) => value > 0)
    .sort();
  if (!findsDark || values.length === 0) return plain;
  // The offset is judged by a few tiles and pairs.
  const [someTiles, somePairs] = [tiles.slice(0, 24), pairs.slice(0, 40)];
  const darkest = values[Math.floor(0.01 * values.length)];
  const tried = DARK_SHARES.map((share) => fitWithDark(someTiles, somePairs, Math.fround(share * darkest))).map(
    (fit) => ({ fit, misfit: misfitOf(fit, somePairs) }),
  );
  const best = tried.reduce((least, each) => (each.misfit < least.misfit ? each : least));
  return best.misfit < DARK_GAIN * misfitOf(plain, somePairs) ? fitWithDark(tiles, pairs, best.fit.dark) : plain;
}
