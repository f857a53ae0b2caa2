// The flags of the commands that match intensities, with BigStitcher-Spark's names and defaults.

import { STORAGES } from "../store/storage.js";
import * as flag from "./flag.js";
import { ignored, optional, required, withDefault } from "./flag.js";
import { COMMON_FLAGS, VIEWS, XML } from "./tables.js";

const CELLS = {
  cells: withDefault("--numCoefficients", "The cells of a view, each with its gain and offset", flag.extent, "8,8,8"),
};

export const MATCH_INTENSITIES_FLAGS = {
  ...XML,
  ...VIEWS,
  output: required("-o --outputPath", "The folder for the matches", flag.location),
  ...CELLS,
  renderScale: withDefault("--renderScale", "Samples for each world unit", flag.positive, "0.25"),
  least: withDefault("--minThreshold", "Leave out lower values", flag.real, "1"),
  most: optional("--maxThreshold", "Leave out higher values [none]", flag.real),
  leastSamples: withDefault("--minNumCandidates", "The voxels that two cells must share", flag.index, "1000"),
  method: withDefault(
    "--method",
    "RANSAC compares voxel with voxel, and HISTOGRAM the sorted values",
    flag.oneOf(["RANSAC", "HISTOGRAM"]),
    "RANSAC",
  ),
  maxError: withDefault("--maxEpsilon", "A sample this near to the line is an inlier", flag.positive, "5.1"),
  maxTrust: withDefault("--maxTrust", "So is one within this many median errors", flag.positive, "3"),
  leastInlierRatio: withDefault("--minInlierRatio", "The least share of inliers", flag.share, "0.1"),
  leastInliers: withDefault("--minNumInliers", "The least number of inliers", flag.count, "10"),
  numIterations: ignored(optional("--numIterations", "", flag.count)),
  ...COMMON_FLAGS,
};

export const SOLVE_INTENSITIES_FLAGS = {
  ...XML,
  ...VIEWS,
  matches: required("--matchesPath", "The folder that match-intensities wrote", flag.location),
  output: required("-o --intensityN5Path", "The container for the coefficients", flag.location),
  ...CELLS,
  storage: optional("-s --intensityN5Storage", "N5, ZARR or ZARR2 [by the name]", flag.oneOf(STORAGES)),
  group: withDefault("--intensityN5Group", "The group that holds them", flag.group, ""),
  dataset: withDefault("--intensityN5Dataset", "The name of each view's dataset", flag.dataset, "intensity"),
  maxIterations: ignored(optional("--maxIterations", "", flag.count)),
  ...COMMON_FLAGS,
};
