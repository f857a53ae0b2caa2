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

export const SOLVER_FLAGS = {
  ...XML,
  source: required(
    "-s --sourcePoints",
    "STITCHING, for the shifts that `fuse stitching` stored",
    flag.oneOf(["STITCHING", "IP"]),
  ),
  ...VIEWS,
  model: withDefault("-tm --transformationModel", MODELS.join(", "), flag.oneOf(MODELS), "AFFINE"),
  regularizer: withDefault(
    "-rm --regularizationModel",
    `NONE, IDENTITY, ${MODELS.join(", ")}`,
    flag.oneOf(["NONE", "IDENTITY", ...MODELS]),
    "RIGID",
  ),
  lambda: withDefault("--lambda", "The share of that second model", flag.share, "0.1"),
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
  groupIllums: toggle("--groupIllums", "Illuminations move together, as they always do here"),
  groupChannels: toggle("--groupChannels", "Channels move together, as they always do here"),
  wholeGroups: refused(
    "--groupTiles --splitTimepoints",
    "the stored shifts are between tiles, which then could not move. Leave it out.",
  ),
  labels: refused(
    "-l --label -lw --labelweights",
    "it chooses interest points, and -s STITCHING uses none. Leave it out.",
  ),
  timeMode: ignored(optional("-rtp --registrationTP", "", flag.oneOf(TIME_MODES))),
  referenceTP: ignored(optional("--referenceTP", "", flag.index)),
  rangeTP: ignored(optional("--rangeTP", "", flag.index)),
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
