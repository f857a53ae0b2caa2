import { product } from "../../geometry/vector.js";
import type { Job } from "../../output/volume/job.js";

/** The finest level that is quick to read and not much larger than the picture, or else the coarsest. */
export function previewLevel({ levels }: Job): number {
  const level = levels.findIndex(({ size }) => Math.max(...size) <= 2048 && product(size) <= 2 ** 26);
  return level < 0 ? levels.length - 1 : level;
}
