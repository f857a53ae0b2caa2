// The flags of the commands that register, with BigStitcher-Spark's names and defaults.

import * as flag from "./flag.js";
import { ignored, list, optional, refused, required, toggle, withDefault } from "./flag.js";
import { COMMON_FLAGS, VIEWS, XML } from "./tables.js";

const combination = flag.oneOf(["AVERAGE", "PICK_BRIGHTEST", "PICK_SPECIFIC"]);

export const STITCHING_FLAGS = {
  ...XML,
  ...VIEWS,
  wholeVoxels: toggle("--disableSubpixelResolution", "Round the shifts to whole voxels"),
  minR: optional("--minR", "Drop shifts whose filtered images correlate less [those that chance explains]", flag.real),
  maxR: withDefault("--maxR", "Drop shifts whose filtered images correlate more", flag.real, "1"),
  maxShiftX: optional("--maxShiftX", "Drop shifts that are longer along x, in world units", flag.real),
  maxShiftY: optional("--maxShiftY", "The same along y", flag.real),
  maxShiftZ: optional("--maxShiftZ", "The same along z", flag.real),
  maxShiftTotal: optional("--maxShiftTotal", "The same for the whole length", flag.real),
  downsampling: ignored(optional("-ds --downsampling", "", flag.extent)),
  peaksToCheck: ignored(optional("-p --peaksToCheck", "", flag.count)),
  channelCombine: ignored(optional("--channelCombine", "", combination)),
  illumCombine: ignored(optional("--illumCombine", "", combination)),
  ...COMMON_FLAGS,
};

const MODELS = ["TRANSLATION", "RIGID", "AFFINE"] as const;
const METHODS = ["ONE_ROUND_SIMPLE", "ONE_ROUND_ITERATIVE", "TWO_ROUND_SIMPLE", "TWO_ROUND_ITERATIVE"] as const;
const TIME_MODES = [
  "TIMEPOINTS_INDIVIDUALLY",
  "TO_REFERENCE_TIMEPOINT",
  "ALL_TO_ALL",
  "ALL_TO_ALL_WITH_RANGE",
] as const;

const MODEL = {
  model: withDefault("-tm --transformationModel", MODELS.join(", "), flag.oneOf(MODELS), "AFFINE"),
  regularizer: withDefault(
    "-rm --regularizationModel",
    `NONE, IDENTITY, ${MODELS.join(", ")}`,
    flag.oneOf(["NONE", "IDENTITY", ...MODELS]),
    "RIGID",
  ),
  lambda: withDefault("--lambda", "The share of that second model", flag.share, "0.1"),
};

const GROUPS = {
  groupIllums: toggle("--groupIllums", "Illuminations move together"),
  groupChannels: toggle("--groupChannels", "Channels move together"),
  groupTiles: toggle("--groupTiles", "Tiles move together"),
  splitTimepoints: toggle("--splitTimepoints", "Each time point moves as a whole"),
  timeMode: withDefault(
    "-rtp --registrationTP",
    TIME_MODES.join(", "),
    flag.oneOf(TIME_MODES),
    "TIMEPOINTS_INDIVIDUALLY",
  ),
  referenceTP: optional("--referenceTP", "The time point for TO_REFERENCE_TIMEPOINT [the first]", flag.index),
  rangeTP: withDefault("--rangeTP", "How far apart time points may be for ALL_TO_ALL_WITH_RANGE", flag.index, "5"),
};

export type GroupValues = flag.ValuesOf<typeof GROUPS>;

const LABELS = { labels: list("-l --label", "A label of interest points; repeatable", flag.asTyped) };

export const DETECT_FLAGS = {
  ...XML,
  ...VIEWS,
  label: required("-l --label", "The label to store the points under", flag.asTyped),
  sigma: required("-s --sigma", "The size of the points, in downsampled voxels, such as 1.8", flag.positive),
  threshold: required("-t --threshold", "The least response, such as 0.008", flag.positive),
  minIntensity: required("-i0 --minIntensity", "The value that counts as 0", flag.real),
  maxIntensity: required("-i1 --maxIntensity", "The value that counts as 1", flag.real),
  type: withDefault(
    "--type",
    "MAX for bright points, MIN for dark ones, or BOTH",
    flag.oneOf(["MAX", "MIN", "BOTH"]),
    "MAX",
  ),
  localization: withDefault(
    "--localization",
    "QUADRATIC, or NONE for whole voxels",
    flag.oneOf(["QUADRATIC", "NONE"]),
    "QUADRATIC",
  ),
  downsampleXY: withDefault("-dsxy --downsampleXY", "The binning along x and y", flag.count, "2"),
  downsampleZ: withDefault("-dsz --downsampleZ", "The binning along z", flag.count, "1"),
  overlappingOnly: toggle("--overlappingOnly", "Keep only the points that another view covers"),
  onlyTiles: toggle(
    "--onlyCompareOverlapTiles",
    "That view must be another tile of the same channel, illumination and angle",
  ),
  maxSpots: optional("--maxSpots", "Keep this many of the brightest points of each view [all]", flag.integer),
  storeIntensities: toggle("--storeIntensities", "Also store the value of the image at each point"),
  perOverlap: refused(
    "--maxSpotsPerOverlap",
    "points are counted for whole views. Use --maxSpots with --overlappingOnly.",
  ),
  medianFilter: refused("--medianFilter", "the difference of Gaussians removes the background. Leave it out."),
  blockSize: ignored(optional("--blockSize", "", flag.extent)),
  prefetch: ignored(toggle("--prefetch", "")),
  keepTemporaryN5: ignored(toggle("--keepTemporaryN5", "")),
  ...COMMON_FLAGS,
};

const MATCH_METHODS = ["FAST_ROTATION", "FAST_TRANSLATION", "PRECISE_TRANSLATION", "ICP"] as const;

export const MATCH_FLAGS = {
  ...XML,
  ...VIEWS,
  ...LABELS,
  method: required("-m --method", MATCH_METHODS.join(", "), flag.oneOf(MATCH_METHODS)),
  ...MODEL,
  ...GROUPS,
  significance: withDefault(
    "-s --significance",
    "How much better than the second best a descriptor must fit",
    flag.positive,
    "3",
  ),
  redundancy: withDefault("-r --redundancy", "Further neighbours to choose from", flag.index, "1"),
  neighbours: withDefault(
    "-n --numNeighbors",
    "The neighbours in a descriptor of PRECISE_TRANSLATION",
    flag.count,
    "3",
  ),
  searchRadius: optional("-sr --searchRadius", "How far apart its candidates may lie [any distance]", flag.positive),
  clearCorrespondences: toggle("--clearCorrespondences", "Remove the earlier matches of these views and labels"),
  matchAcrossLabels: toggle("--matchAcrossLabels", "Also match points of different labels"),
  points: withDefault(
    "-ipfr --interestpointsForReg",
    "ALL, or OVERLAPPING_ONLY for those in the overlap",
    flag.oneOf(["ALL", "OVERLAPPING_ONLY"]),
    "ALL",
  ),
  pairs: withDefault(
    "-vr --viewReg",
    "OVERLAPPING_ONLY or ALL_AGAINST_ALL",
    flag.oneOf(["OVERLAPPING_ONLY", "ALL_AGAINST_ALL"]),
    "OVERLAPPING_ONLY",
  ),
  mergeDistance: withDefault(
    "--interestPointMergeDistance",
    "Points of a group that are this near count as one",
    flag.real,
    "5",
  ),
  trials: withDefault("-rit --ransacIterations", "The most trials of RANSAC", flag.count, "10000"),
  maxError: optional("-rme --ransacMaxError", "How far apart matched points may stay [5; ICP 2.5]", flag.positive),
  leastInlierRatio: withDefault(
    "-rmir --ransacMinInlierRatio",
    "The least share of the candidates that agree",
    flag.share,
    "0.1",
  ),
  leastInliers: withDefault("-rmni --ransacMinNumInliers", "The least number of matches", flag.count, "12"),
  multiConsensus: refused(
    "-rmc --ransacMultiConsensus",
    "each pair gets one transform. Divide the views with split-images instead.",
  ),
  icpMaxError: withDefault("-ime --icpMaxError", "How far ICP looks for a partner", flag.positive, "5"),
  icpRounds: withDefault("-iit --icpIterations", "The most rounds of ICP", flag.count, "200"),
  icpUseRansac: toggle("--icpUseRANSAC", "ICP then keeps only the matches within -rme"),
  ...COMMON_FLAGS,
};

export const CLEAR_POINTS_FLAGS = {
  ...XML,
  correspondencesOnly: toggle("--correspondencesOnly", "Keep the points, and remove their matches"),
  ...COMMON_FLAGS,
};

export const SPLIT_FLAGS = {
  ...XML,
  xmlOut: optional("-xo --xmlout", "The XML to write [replace the input]", flag.location),
  size: required("-tis --targetImageSize", "The largest size of a piece, as x,y,z", flag.extent),
  overlap: required("-to --targetOverlap", "The overlap of the pieces, as x,y,z", flag.offset),
  isUneven: toggle("--disableOptimization", "Keep that size, instead of making the pieces alike"),
  fakePoints: toggle("-fip --fakeInterestPoints", "Tie the pieces of a view together by matched points"),
  density: withDefault("--fipDensity", "Those points in 100³ voxels", flag.positive, "100"),
  leastPoints: withDefault("--fipMinNumPoints", "The least in an overlap", flag.index, "20"),
  mostPoints: withDefault("--fipMaxNumPoints", "The most in an overlap", flag.count, "500"),
  pointError: withDefault("--fipError", "Their random error, in voxels", flag.real, "0.5"),
  exclusionRadius: withDefault(
    "--fipExclusionRadius",
    "Their least distance from the points of other overlaps",
    flag.real,
    "20",
  ),
  assignIlluminations: toggle("--assignIlluminations", "Give each piece the id of its old tile as its illumination"),
  displayResult: refused("--displayResult", "there is no window to open. Look at the result with `fuse view`."),
  ...COMMON_FLAGS,
};

export const SOLVER_FLAGS = {
  ...XML,
  source: required(
    "-s --sourcePoints",
    "STITCHING for stored shifts, or IP for matched points",
    flag.oneOf(["STITCHING", "IP"]),
  ),
  ...VIEWS,
  ...LABELS,
  labelWeights: list("-lw --labelweights", "The weight of each label, in their order [1]", flag.positive),
  ...MODEL,
  method: withDefault("--method", METHODS.join(", "), flag.oneOf(METHODS), "ONE_ROUND_SIMPLE"),
  relativeThreshold: withDefault(
    "--relativeThreshold",
    "ITERATIVE drops links while the largest error is this many times the mean",
    flag.positive,
    "3.5",
  ),
  absoluteThreshold: withDefault(
    "--absoluteThreshold",
    "It also does so while the mean error is above this",
    flag.positive,
    "7",
  ),
  fixedViews: list(
    "-fv --fixedViews",
    "A view that stays, as t,s; repeatable [the first of each time point]",
    flag.viewId,
  ),
  hasNoFixedViews: toggle("--disableFixedViews", "Let all views move"),
  ...GROUPS,
  maxError: ignored(optional("--maxError", "", flag.real)),
  maxIterations: ignored(optional("--maxIterations", "", flag.count)),
  maxPlateauwidth: ignored(optional("--maxPlateauwidth", "", flag.count)),
  ...COMMON_FLAGS,
};

export const CLEAR_REGISTRATIONS_FLAGS = {
  ...XML,
  ...VIEWS,
  keep: optional("--keep", "Keep only this many transforms of each view: those that are applied first", flag.index),
  remove: optional("--remove", "Remove this many: those that are applied last", flag.index),
  ...COMMON_FLAGS,
};
