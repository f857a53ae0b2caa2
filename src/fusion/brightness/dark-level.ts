// Views often differ by a gain alone, above a dark level d that they share: the camera's offset, or 0. Then the slope of
// an overlap is also (meanB − d) / (meanA − d). Means need no structure and are hardly touched by noise, so that is far
// more certain. It is used only where the slopes that were measured bear it out.
import { isMeasured, LEAST_VARIANCE, type Line, misfitOf, upperMedian } from "./line-fit.js";

/** A line tells the dark level only if its slope is this many standard errors from 1, and this many such are needed. */
const [INFORMATIVE_ERRORS, MIN_INFORMATIVE] = [5, 3];
/** In standard errors: the most that one line may differ from its means, and that all may, as a root mean square. */
const [MOST_ERRORS, MOST_TYPICAL_ERRORS] = [4, 1.7];
/** Means count only this many standard errors above the dark level. */
const LIT_ERRORS = 10;
const ROUNDS = 12;

interface DarkLevel {
  readonly level: number;
  readonly variance: number;
  /** The variance of differences between the views' own dark levels that are too small to be detected. */
  readonly unseenVariance: number;
}

/** The floor of a variance mostly serves to limit weights, and is no real error. */
function varianceOfSlope({ variance }: Line): number {
  return variance - 0.99 * LEAST_VARIANCE;
}

function varianceOfMeans(line: Line): number {
  return misfitOf(line, Math.exp(line.logSlope), 1) / line.cells + (line.meanRounding ?? 0);
}

/** How far a line passes from (level, level). */
function missOf(line: Line, level: number): { miss: number; variance: number } {
  const height = Math.exp(line.logSlope) * (line.meanA - level);
  return { miss: line.meanB - level - height, variance: varianceOfSlope(line) * height ** 2 + varianceOfMeans(line) };
}

function squaredErrors(line: Line, level: number): number {
  const { miss, variance } = missOf(line, level);
  return miss ** 2 / variance;
}

/** Returns undefined unless the lines meet in one point. */
function findDarkLevel(measured: readonly Line[]): DarkLevel | undefined {
  const telling = measured.filter(({ logSlope, variance }) => logSlope ** 2 > INFORMATIVE_ERRORS ** 2 * variance);
  if (telling.length < MIN_INFORMATIVE) return undefined;
  let [level, certainty] = [0, 0];
  for (let round = 0; round < ROUNDS; round++) {
    let pull = 0;
    certainty = 0;
    for (const line of telling) {
      const [{ miss, variance }, lever] = [missOf(line, level), 1 - Math.exp(line.logSlope)];
      // A line that is far off counts less.
      const weight = 1 / (variance + (miss / MOST_ERRORS) ** 2);
      pull += weight * lever * miss;
      certainty += weight * lever * lever;
    }
    level += pull / certainty;
  }
  const errors = measured.reduce((sum, line) => sum + Math.min(MOST_ERRORS ** 2, squaredErrors(line, level)), 0);
  if (!(errors <= MOST_TYPICAL_ERRORS ** 2 * measured.length)) return undefined;
  const typical = upperMedian(measured.map((line) => missOf(line, level).variance));
  return { level, variance: 1 / certainty, unseenVariance: typical * Math.min(1, 2 / Math.sqrt(measured.length)) };
}

function refine(line: Line, { level, variance, unseenVariance }: DarkLevel): Line {
  const [a, b] = [line.meanA - level, line.meanB - level];
  const ofMeans = varianceOfMeans(line);
  if (!(Math.min(a, b) > LIT_ERRORS * Math.sqrt(variance + unseenVariance + ofMeans))) return line;
  if (isMeasured(line) && squaredErrors(line, level) > MOST_ERRORS ** 2) return line;
  const ofRatio = ofMeans / b ** 2 + variance * (1 / a - 1 / b) ** 2;
  const share = varianceOfSlope(line) / (varianceOfSlope(line) + ofRatio);
  return {
    ...line,
    logSlope: line.logSlope + share * (Math.log(b / a) - line.logSlope),
    variance: Math.min(line.variance, share * ofRatio + unseenVariance / b ** 2 + LEAST_VARIANCE),
  };
}

/** The lines of one channel, with better slopes if its views share a dark level. */
export function refineByDarkLevel(lines: readonly Line[]): readonly Line[] {
  const dark = findDarkLevel(lines.filter(isMeasured));
  return dark ? lines.map((line) => refine(line, dark)) : lines;
}
