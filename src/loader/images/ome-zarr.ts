// The metadata of an OME-Zarr image, versions 0.1 to 0.6.

import { inSeconds } from "../../base/time-units.js";
import { unitRatio } from "../../base/units.js";
import { AXES, type Axis, perAxis, type Vec3, ZERO } from "../../geometry/vector.js";
import { missingArray } from "../../storage/array/chunked-array.js";
import { badField, field } from "../../storage/io/json.js";
import { joinLocation } from "../../storage/store/location.js";
import type { ChannelInfo, LevelEntry } from "../catalog/catalog.js";
import {
  checkVersion,
  frameOf,
  lettersOfAxes,
  type Mapping,
  mappingOf,
  plainSteps,
  transformationsOf,
} from "./ome-zarr-axes.js";
import { inOneUnit, type Placing } from "./stored-image.js";
import { factorsFromSizes, spatial, type TreeNode } from "./tree.js";

export interface Multiscale extends Placing {
  /** The levels, finest first. Each holds all channels and time points. */
  readonly levels: readonly LevelEntry[];
  /** The paths of their arrays in the group. */
  readonly keys: readonly string[];
  /** The time step is in seconds. */
  readonly timeStep?: number;
  readonly holdsLabels: boolean;
  /** The axes that state no usable side. */
  readonly assumedAxes?: readonly Axis[];
  /** True if numerics 1 gave the image another size or place. */
  readonly wasMisread?: boolean;
}

export function omeField({ attributes }: TreeNode, name: string): unknown {
  return field(attributes.ome, name) ?? attributes[name];
}

/** The entries of a group's `multiscales`. */
export function multiscalesOf(node: TreeNode): unknown[] {
  const multiscales = omeField(node, "multiscales");
  return Array.isArray(multiscales) ? multiscales : [];
}

/** The product of the scales that some transformations give to the time axis. */
function timeStepOf(steps: readonly unknown[], axisList: unknown, axes = ""): number | undefined {
  const index = axes.indexOf("t");
  const scales = plainSteps(steps)
    .map((step) => field(step, "scale"))
    .filter(Array.isArray);
  const unit = Array.isArray(axisList) ? field(axisList[index], "unit") : undefined;
  return inSeconds(
    scales.reduce((product, scale) => product * scale[index], 1),
    unit,
  );
}

/** Before version 0.4 there were no scales, and only the arrays tell the factors. */
async function measuredFactors(node: TreeNode, keys: readonly string[], axes: string | undefined): Promise<Vec3[]> {
  const sizes: Vec3[] = [];
  for (const key of keys) {
    const shape = (await node.child(key))?.array?.shape;
    if (!shape) throw missingArray(joinLocation(node.location, key));
    sizes.push(spatial(shape, axes ?? "tczyx".slice(-shape.length), 1));
  }
  return factorsFromSizes(sizes);
}

/** Whether a level states a translation that is not the one of a mean of the finest level's voxels. */
function isOffCentre(level: Mapping, finest: Mapping): boolean {
  const { scale, shift } = level;
  const centred = (axis: Axis): number => (finest.shift?.[axis] ?? 0) + (scale[axis] - finest.scale[axis]) / 2;
  return (
    shift !== undefined &&
    AXES.some((axis) => Math.abs(shift[axis] - centred(axis)) > 0.02 * Math.abs(scale[axis] || Infinity))
  );
}

/** Which image of a group to read, from which level on, and the transformations that a scene applies to it. */
export interface MultiscaleChoice {
  readonly index?: number;
  readonly firstLevel?: number;
  readonly sceneSteps?: readonly unknown[];
}

/** As in BigStitcher, factors are ratios of scales to 4 decimals. */
export async function readMultiscale(
  node: TreeNode,
  { index = 0, firstLevel = 0, sceneSteps = [] }: MultiscaleChoice = {},
): Promise<Multiscale> {
  const { file, location, format } = node;
  const image = multiscalesOf(node)[index];
  checkVersion(file, field(node.attributes.ome, "version") ?? field(image, "version"));
  const listed = field(image, "datasets");
  const datasets: unknown[] = Array.isArray(listed) ? listed.slice(firstLevel) : [];
  if (datasets.length === 0) {
    throw badField(file, "multiscales", "an OME-Zarr image with at least one dataset", omeField(node, "multiscales"));
  }
  const { axisList, steps } = frameOf(file, image, datasets[0]);
  const axes = lettersOfAxes(file, axisList);
  // N5 lists the fastest axis first, and some writers do so in `multiscales` too.
  const arrayAxes = format === "n5" && axes?.startsWith("x") ? [...axes].reverse().join("") : axes;
  const keys = datasets.map((dataset, i) => String(field(dataset, "path") ?? firstLevel + i));
  const levelAt = (factors: Vec3, i: number): LevelEntry => ({
    factors,
    address: { format, path: joinLocation(location, keys[i]), axes: arrayAxes },
  });
  const holdsLabels = omeField(node, "image-label") !== undefined;
  const wasMisread = format === "n5" || field(image, "coordinateSystems") !== undefined;
  if (!datasets.every((dataset) => field(dataset, "coordinateTransformations"))) {
    return { keys, holdsLabels, wasMisread, levels: (await measuredFactors(node, keys, arrayAxes)).map(levelAt) };
  }
  const mappings = datasets.map((dataset) => mappingOf(file, transformationsOf(file, dataset), axes));
  const measured = mappings.some(({ scale }) => scale.includes(0)) ? await measuredFactors(node, keys, arrayAxes) : [];
  const levels = mappings.map((mapping, i) => {
    const ratio = (axis: Axis): number => Math.round((mapping.scale[axis] / mappings[0].scale[axis]) * 1e4) / 1e4;
    const level = levelAt(
      perAxis((axis) => (ratio(axis) > 0 && ratio(axis) < Infinity ? ratio(axis) : (measured[i]?.[axis] ?? 1))),
      i,
    );
    return isOffCentre(mapping, mappings[0]) ? { ...level, isOffCentre: true } : level;
  });
  const { scale, shift } = mappingOf(file, [...steps, ...sceneSteps], axes, mappings[0]);
  const units = [..."xyz"].map(
    (letter) => Array.isArray(axisList) && field(axisList[axes?.indexOf(letter) ?? -1], "unit"),
  );
  // A plane has no depth to state. Such an axis gets the side of the first that has one.
  const assumedAxes = AXES.filter((axis) => scale[axis] === 0 || (axis === 2 && axes?.includes("z") === false));
  const model = AXES.find((axis) => !assumedAxes.includes(axis));
  const sideOf = (axis: Axis): number =>
    model === undefined ? 1 : Math.abs(scale[model]) * unitRatio(String(units[model]), String(units[axis]));
  const placing = inOneUnit(
    perAxis((axis) => (assumedAxes.includes(axis) ? sideOf(axis) : scale[axis])),
    shift ?? ZERO,
    units,
  );
  const timeStep = timeStepOf([...transformationsOf(file, datasets[0]), ...steps], axisList, axes);
  return {
    ...placing,
    keys,
    holdsLabels,
    timeStep,
    levels,
    assumedAxes,
    wasMisread: wasMisread || levels.some((level) => level.isOffCentre),
  };
}

/** The names and colours that `omero` gives to the first `count` channels. */
export function omeroChannels(node: TreeNode, count: number): ChannelInfo[] {
  const channels = field(omeField(node, "omero"), "channels");
  return Array.from({ length: count }, (_, i) => {
    const [name, color, wavelength] = ["label", "color", "emissionWavelength"].map((key) =>
      field(Array.isArray(channels) && channels[i], key),
    );
    return {
      name: typeof name === "string" ? name : undefined,
      emissionWavelength: Number(wavelength) > 0 ? Number(wavelength) : undefined,
      color: typeof color === "string" ? /^#?([\da-f]{6})$/i.exec(color)?.[1].toUpperCase() : undefined,
    };
  });
}
