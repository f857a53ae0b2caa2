import { type FusedSourceOptions, fusedSource, openDataset } from "../../src/index.js";
import type { Grid } from "./reference-model.js";
import { triple, type Volume } from "./volumes.js";

/** One level of a fusion that is made in this thread, which spares a test the start of a worker. */
export async function fuseLive(input: string, options: FusedSourceOptions = {}, level = 0): Promise<Volume & Grid> {
  const dataset = await openDataset(input);
  try {
    const source = await fusedSource(dataset, options);
    const { size, data } = await source.read({ min: [0, 0, 0], size: source.levels[level].size, level });
    const m = source.transform;
    return { size, data, origin: triple((axis) => m[4 * axis + 3]), step: triple((axis) => m[5 * axis]) };
  } finally {
    await dataset.close();
  }
}
