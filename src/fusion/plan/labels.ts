import { boxOfSize } from "../../geometry/box.js";
import type { Job } from "../../output/volume/job.js";
import type { ViewIndex } from "../views/view-index.js";
import { holdLabels } from "./decisions.js";

/** Labels that are fused together with channels of intensities are interpolated like those, and the user is told. */
export function labelWarnings({ interpolation, grid }: Job, viewIndex: ViewIndex): string[] {
  const labelled = interpolation ? undefined : [...viewIndex.groups.values()].flat().find((view) => holdLabels([view]));
  if (!labelled) return [];
  const isInterpolated = (volume: number): boolean =>
    viewIndex.viewsIn(volume, boxOfSize(grid.size)).some(({ sampler }) => sampler !== "copy");
  if (![...viewIndex.groups.keys()].some(isInterpolated)) return [];
  const { channel } = labelled.setup;
  const problem = `Channel ${channel} seems to hold labels, but is interpolated like the others, which mixes them`;
  return [`${problem}. Fuse it alone with --channel ${channel}, or add --interpolation nearest.`];
}
