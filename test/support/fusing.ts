import { join } from "node:path";
import { type FuseOptions, fuse } from "../../src/index.js";
import { type TestDataset, writeDataset } from "./datasets.js";
import { readLevel } from "./outputs.js";
import { stored, type Verdict } from "./reference-model.js";
import { typeOf, type Volume } from "./volumes.js";

/** Writes a dataset into an empty folder, fuses it, and reads level 0 of the first channel and time point. */
export async function fuseDataset(folder: string, dataset: TestDataset, options: FuseOptions = {}) {
  const input = writeDataset(folder, dataset);
  const result = await fuse({ input, output: join(folder, "fused"), workers: 1, ...options });
  return { input, output: result.output, result, fused: await readLevel(result.output) };
}

/**
 * How far a volume is from the judge's verdict, in units of the design's limit: 1 count for 8- and 16-bit values, and
 * 1e-5 of the data's range (`span`) for wider ones. Uncovered voxels must be 0 exactly.
 */
export function worstError(
  fused: Volume,
  { values, ties, coverage }: Verdict,
  span: number,
  range?: readonly [number, number],
): { ratio: number; where: string } {
  const type = typeOf(fused.data);
  const gain = range ? stored(Number.POSITIVE_INFINITY, type) / (range[1] - range[0]) : 1;
  const limit = fused.data.BYTES_PER_ELEMENT < 4 ? 1 : Math.max(type.endsWith("int32") ? 1 : 0, 1e-5 * span * gain);
  let worst = { ratio: 0, where: "nowhere" };
  for (const [index, value] of values.entries()) {
    const found = fused.data[index];
    const answers = coverage[index] ? [value, ...(ties.get(index) ?? [])].map((v) => stored(v, type, range)) : [0];
    const error = Math.min(...answers.map((answer) => (Object.is(found, answer) ? 0 : Math.abs(found - answer))));
    const ratio = Number.isNaN(error) || (error > 0 && !coverage[index]) ? Number.POSITIVE_INFINITY : error / limit;
    if (ratio <= worst.ratio) continue;
    const [nx, ny] = fused.size;
    const voxel = [index % nx, Math.floor(index / nx) % ny, Math.floor(index / nx / ny)];
    worst = { ratio, where: `voxel ${voxel} of ${coverage[index]} views is ${found}, not ${answers[0]}` };
  }
  return worst;
}
