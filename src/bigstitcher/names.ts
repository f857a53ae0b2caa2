// The names of BigStitcher-Spark's commands. The rest of this layer loads only when one of them is called.
import { existsSync } from "node:fs";
import { basename, sep } from "node:path";
import { FuseError } from "../base/errors.js";

export const PURPOSES = {
  "create-fusion-container": "Create the container that `fuse fusion` fills",
  fusion: "Fuse into a container from create-fusion-container",
  "affine-fusion": "The older name of `fuse fusion`",
  "nonrigid-fusion": "Fuse one volume, warped by matched interest points",
  resave: "Copy all views into one container with pyramids, and point the XML at it",
  downsample: "Add coarser levels to a dataset",
  stitching: "Measure the shifts between tiles, and store them in the XML",
  "detect-interestpoints": "Find the beads or nuclei of each view, and store them",
  "match-interestpoints": "Find which stored points are the same in two views",
  solver: "Turn the stored shifts or matches into a new transform for each view",
  "clear-interestpoints": "Remove the stored points, or only their matches",
  "split-images": "Divide each view into overlapping pieces, without copying voxels",
  "match-intensities": "Compare the values of overlapping views, cell by cell",
  "solve-intensities": "Turn those comparisons into a grid of gains and offsets for each view",
  "clear-registrations": "Remove transforms from the views",
} as const;

export type SparkCommand = keyof typeof PURPOSES;

/** The other commands that BigStitcher-Spark installs. */
const OTHERS = ["create-dataset", "duplicate-transformation", "filter-views", "overlay-landmarks", "transform-points"];

function isSparkCommand(word: string): word is SparkCommand {
  return Object.hasOwn(PURPOSES, word);
}

/** The command that the first argument calls. Scripts name its launcher by a path, such as `./resave`. */
export function sparkCommandOf(first = ""): SparkCommand | undefined {
  if (isSparkCommand(first)) return first;
  const name = basename(first);
  if (!isSparkCommand(name) && !OTHERS.includes(name)) return undefined;
  // A folder or URL of that name is an input.
  if (first.includes("://") || existsSync(`${first}${sep}.`)) return undefined;
  if (isSparkCommand(name)) return name;
  const advice = "Run it with BigStitcher-Spark, without `fuse` in front: volfuse fuses what it saves in the XML.";
  throw new FuseError("BAD_OPTION", `${name} is not among the commands that volfuse takes over. ${advice}`);
}
