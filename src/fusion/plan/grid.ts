// The default output grid. docs/numerics.md states the rules.

import { badOption, FuseError } from "../../base/errors.js";
import { formatList, formatVector, quote } from "../../base/format.js";
import { median, roundOffNoise } from "../../base/math.js";
import { unitRatio } from "../../base/units.js";
import { axisAlong, transformBounds } from "../../geometry/affine.js";
import { type Bounds, boxOfSize, centresOf, uniteBounds } from "../../geometry/box.js";
import { AXES, type Axis, ONE, perAxis, product, sameVector, snap, type Vec3, ZERO } from "../../geometry/vector.js";
import { type Catalog, nameOfView, type SizedView } from "../../loader/catalog/catalog.js";
import type { Options } from "../../options/options.js";
import { micrometersIn } from "../../options/parsers.js";
import type { Grid } from "../../output/volume/job.js";
import { WHOLE_TOLERANCE } from "../views/placement.js";
import { type Calibration, calibrate } from "./calibration.js";

/** A default box with this many times the voxels of its views comes from a broken registration. */
const WILD_RATIO = 1e6;

/** The points anchor + i * step, for all whole i. */
interface Lattice {
  readonly anchor: Vec3;
  readonly step: Vec3;
  readonly physicalPerWorld: Vec3;
  readonly reason: string;
  /** On the axes that have one, BigStitcher rounds the box to this step first, and only then to the coarser z step. */
  readonly firstRounding?: readonly (number | undefined)[];
}

/** The points anchor + i * step on one axis of the world, which the views' axis `along` runs along. */
interface AxisLattice {
  readonly anchor: number;
  readonly step: number;
  readonly along: number;
}

function boundsOf({ voxelToWorld, size }: SizedView): Bounds {
  return transformBounds(voxelToWorld, centresOf(boxOfSize(size)));
}

/** The lattice that the voxels of all views lie on along one axis of the world, if there is one. */
function ownAxis(views: readonly SizedView[], axis: Axis): AxisLattice | undefined {
  const first = views[0].voxelToWorld;
  const along = axisAlong(first, axis, views[0].size, WHOLE_TOLERANCE);
  const [anchor, step] = [first[4 * axis + 3], Math.abs(first[4 * axis + along])];
  const liesOnIt = ({ voxelToWorld: m, size }: SizedView): boolean =>
    axisAlong(m, axis, size, WHOLE_TOLERANCE) === along &&
    Math.abs(Math.abs(m[4 * axis + along]) / step - 1) * size[along] <= WHOLE_TOLERANCE &&
    Number.isInteger(snap((m[4 * axis + 3] - anchor) / step, WHOLE_TOLERANCE));
  return along >= 0 && views.every(liesOnIt) ? { anchor, step, along } : undefined;
}

function wholeLattice(own: readonly AxisLattice[], { voxelSize }: Calibration): Lattice {
  return {
    anchor: perAxis((axis) => own[axis].anchor),
    step: perAxis((axis) => own[axis].step),
    physicalPerWorld: voxelSize ? perAxis((axis) => voxelSize[own[axis].along] / own[axis].step) : ONE,
    reason: "the views' own lattice, so nothing is resampled",
  };
}

function worldLattice(calibration: Calibration, options: Options, anchor?: Vec3): Lattice {
  const { step, physicalPerWorld, anisotropy, isUpright, finePlaneSteps } = calibration;
  const preserves = options.preserveAnisotropy ?? isUpright;
  const ratio = options.anisotropyFactor ?? (preserves ? anisotropy : 1);
  if (finePlaneSteps && preserves && options.anisotropyFactor === undefined) {
    return { anchor: anchor ?? ZERO, step: finePlaneSteps, physicalPerWorld, reason: "the stated voxel size" };
  }
  const base = step === 1 ? "a step of one world unit" : `the finest stated voxel side (${formatVector([step])})`;
  const why =
    options.preserveAnisotropy === undefined && !isUpright ? "isotropic because views are rotated" : "isotropic";
  const depth = ratio === 1 ? why : `z ${formatVector([ratio])} times as coarse`;
  return {
    anchor: anchor ?? ZERO,
    step: [step, step, step * ratio],
    physicalPerWorld,
    firstRounding: anchor ? undefined : [step, step, step],
    reason: `${base}, ${depth}`,
  };
}

/** Each axis is decided alone: on one along which the views share their voxels, those are not resampled. */
function chooseLattice(
  views: readonly SizedView[],
  calibration: Calibration,
  options: Options,
  anchor?: Vec3,
): Lattice {
  const askedRatio = options.anisotropyFactor ?? (options.preserveAnisotropy === false ? 1 : undefined);
  const isNear = (a: number, b: number): boolean => Math.abs(a / b - 1) < 1e-9;
  const found = AXES.map((axis) => ownAxis(views, axis));
  if (found.every((own) => own !== undefined)) {
    const [x, y, z] = found.map(({ step }) => step);
    if (askedRatio === undefined || (isNear(z / x, askedRatio) && isNear(y, x)))
      return wholeLattice(found, calibration);
  }
  const world = worldLattice(calibration, options, anchor);
  // A step other than the world's is taken for the planes of the views, or where it is their stated pixel.
  const fits = ({ step, along }: AxisLattice, axis: number): boolean =>
    isNear(step, world.step[axis]) ||
    (askedRatio === undefined &&
      (along === 2 || isNear(step * world.physicalPerWorld[axis], calibration.voxelSize?.[along] ?? 0)));
  const own = found.map((each, axis) => (each && fits(each, axis) ? each : undefined));
  const kept = [..."xyz"].filter((_, axis) => own[axis]);
  // Planes that are kept are as far apart as stated, even if the transforms stretch them a little.
  const physicalPerWorld = perAxis((axis) =>
    calibration.voxelSize && own[axis]?.along === 2 && options.deskew === undefined
      ? calibration.voxelSize[2] / own[axis].step
      : world.physicalPerWorld[axis],
  );
  return {
    anchor: perAxis((axis) => own[axis]?.anchor ?? world.anchor[axis]),
    step: perAxis((axis) => own[axis]?.step ?? world.step[axis]),
    physicalPerWorld,
    firstRounding: world.firstRounding?.map((step, axis) => (own[axis] ? undefined : step)),
    reason: kept.length > 0 ? `${world.reason}, on the views' own lattice along ${kept.join(" and ")}` : world.reason,
  };
}

/** The box that `--bounding-box` names, in world units, or in micrometers if it has a unit. */
export function requestedBounds({ path, boxes }: Catalog, options: Options): Bounds | undefined {
  const box = physicalBoxOf(options) ?? options.boundingBox;
  if (typeof box !== "string")
    return box && { low: perAxis((axis) => box[axis]), high: perAxis((axis) => box[3 + axis]) };
  const named = boxes.get(box);
  if (!named) {
    const known = formatList([...boxes.keys()].map(quote));
    throw badOption(
      `${path}: it has no bounding box ${quote(box)}. Give x0,y0,z0,x1,y1,z1, or one of its names: ${known}.`,
    );
  }
  if (AXES.some((axis) => named.low[axis] > named.high[axis])) {
    throw new FuseError("BAD_INPUT", `${path}: the bounding box ${quote(box)} ends before it starts. Correct it.`);
  }
  return named;
}

function physicalBoxOf({ boundingBox }: Options): number[] | undefined {
  return String(boundingBox).includes(",") ? micrometersIn(boundingBox) : undefined;
}

/** The world units in a micrometer. `flag` names the option that needs them. */
function worldPerMicrometer(path: string, { physicalPerWorld }: Lattice, { unit }: Calibration, flag: string): Vec3 {
  if (!unit)
    throw badOption(
      `${path}: ${flag} is a physical length, but the input states no voxel size. Give that, as in --input-voxel-size 0.5,0.5,2um.`,
    );
  return perAxis((axis) => unitRatio("um", unit) / physicalPerWorld[axis]);
}

function roundOutwards({ low, high }: Bounds, anchor: Vec3, step: Vec3): Bounds {
  const index = (value: number, axis: number): number => snap((value - anchor[axis]) / step[axis], WHOLE_TOLERANCE);
  return {
    low: perAxis((axis) => Math.floor(index(low[axis], axis))),
    high: perAxis((axis) => Math.ceil(index(high[axis], axis))),
  };
}

function defaultBounds(views: readonly SizedView[], { firstRounding = [] }: Lattice): Bounds {
  const bounds = views.reduce((all, view) => uniteBounds(all, boundsOf(view)), boundsOf(views[0]));
  const units = perAxis((axis) => firstRounding[axis] ?? 1);
  const rounded = roundOutwards(bounds, ZERO, units);
  const [low, high] = (["low", "high"] as const).map((end) =>
    perAxis((axis) => (firstRounding[axis] ? rounded[end][axis] * units[axis] : bounds[end][axis])),
  );
  return { low, high };
}

export function checkBoxExtent(path: string, views: readonly SizedView[], size: Vec3): void {
  const voxels = [...new Map(views.map((view) => [view.setup, product(view.size)])).values()].reduce((a, b) => a + b);
  if (product(size) < WILD_RATIO * voxels) return;
  const all = views.map(boundsOf);
  // The world's origin gets a vote, which settles the matter between two views.
  const middle = perAxis((axis) =>
    median([...all.map(({ low, high }) => (low[axis] + high[axis]) / 2), ...(all.length % 2 ? [] : [0])]),
  );
  const reach = all.map(({ low, high }) =>
    Math.hypot(...perAxis((axis) => Math.max(middle[axis] - low[axis], high[axis] - middle[axis]))),
  );
  const worst = reach.reduce((best, value, i) => (value > reach[best] ? i : best), 0);
  const stray = views[worst];
  const [from, to] = [all[worst].low, all[worst].high].map((corner) => corner.map(Math.round).join(", "));
  const problem = `the views span ${formatVector(size)} voxels, over a million times what they hold`;
  const advice = `Register it again, drop it with --exclude-view ${stray.timepoint},${stray.setup.id}, or give --bounding-box.`;
  throw new FuseError(
    "BAD_INPUT",
    `${path}: ${problem}: ${nameOfView(stray)} lies from (${from}) to (${to}). ${advice}`,
  );
}

export function deriveGrid(catalog: Catalog, views: readonly SizedView[], options: Options): Grid {
  const calibration = calibrate(views);
  const lattice = chooseLattice(views, calibration, options, catalog.gridAnchor);
  const inWorld = (flag: string, micrometers: Vec3): Vec3 =>
    perAxis((axis) => micrometers[axis] * worldPerMicrometer(catalog.path, lattice, calibration, flag)[axis]);
  const box = requestedBounds(catalog, options);
  const requested =
    box && physicalBoxOf(options)
      ? { low: inWorld("--bounding-box", box.low), high: inWorld("--bounding-box", box.high) }
      : box;
  const askedStep = options.voxelSize && inWorld("--voxel-size", options.voxelSize);
  if (askedStep && (options.downsample || options.anisotropyFactor))
    throw badOption("--voxel-size sets the grid by itself. Leave --downsample and --anisotropy-factor out.");
  const { low, high } = roundOutwards(requested ?? defaultBounds(views, lattice), lattice.anchor, lattice.step);
  // A coarser grid lies like a pyramid level of the full one. An axis is never made coarser than it is long.
  const fullSize = perAxis((axis) => high[axis] - low[axis] + 1);
  const factors = perAxis((axis) =>
    askedStep
      ? snap(askedStep[axis] / lattice.step[axis], 1e-9)
      : Math.min(options.downsample?.[axis] ?? 1, fullSize[axis]),
  );
  const round = askedStep ? Math.round : requested ? Math.ceil : Math.floor;
  // A single plane stays one.
  const size = perAxis((axis) =>
    fullSize[axis] === 1 ? 1 : Math.max(1, round(snap(fullSize[axis] / factors[axis], 1e-9))),
  );
  if (!requested) checkBoxExtent(catalog.path, views, size);
  if (!(product(size) < 2 ** 53)) {
    throw badOption(
      `the volume would have ${formatVector(size)} voxels, past the limit of 2^53. Give a smaller --bounding-box.`,
    );
  }
  const origin = perAxis(
    (axis) =>
      lattice.anchor[axis] +
      (low[axis] + (fullSize[axis] === 1 ? 0 : (Math.min(factors[axis], fullSize[axis]) - 1) / 2)) * lattice.step[axis],
  );
  const step = perAxis((axis) => lattice.step[axis] * factors[axis]);
  const isCoarser = !sameVector(factors, ONE);
  return {
    origin,
    step,
    size,
    physicalOrigin: perAxis((axis) => roundOffNoise(origin[axis] * lattice.physicalPerWorld[axis])),
    voxelSize: perAxis((axis) => roundOffNoise(step[axis] * lattice.physicalPerWorld[axis])),
    unit: calibration.unit,
    reason: isCoarser
      ? `${lattice.reason.replace(/, so nothing.*/, "")}, ${askedStep ? "resampled" : "downsampled"} by ${formatVector(factors)}`
      : lattice.reason,
  };
}

/** The error for a grid that no view reaches. */
export function outsideViews(path: string, grid: Grid): FuseError {
  const box = `the box of ${formatVector(grid.size)} voxels from (${grid.origin.join(", ")})`;
  return badOption(`${path}: no selected view reaches into ${box}. Check --bounding-box: it is in world units.`);
}
