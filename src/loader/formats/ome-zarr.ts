// The metadata of an OME-Zarr image, versions 0.1 to 0.5.
import { inSeconds } from "../../base/time-units.js";
import { ONE, perAxis, type Vec3, ZERO } from "../../geometry/vector.js";
import { missingArray } from "../../storage/array/chunked-array.js";
import { badField, field } from "../../storage/io/json.js";
import { joinLocation } from "../../storage/store/location.js";
import type { ChannelInfo, LevelEntry } from "../catalog/catalog.js";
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
}

export function omeField({ attributes }: TreeNode, name: string): unknown {
  return field(attributes.ome, name) ?? attributes[name];
}

/** The entries of a group's `multiscales`. */
export function multiscalesOf(node: TreeNode): unknown[] {
  const multiscales = omeField(node, "multiscales");
  return Array.isArray(multiscales) ? multiscales : [];
}

function axesOf(file: string, axes: unknown): string | undefined {
  if (!Array.isArray(axes)) return undefined;
  const spaceCount = axes.filter((axis) => field(axis, "type") === "space").length;
  const unnamed = [..."zyx".slice(-spaceCount)];
  const letters = axes.map((axis) => {
    const [name, type] = [String(field(axis, "name") ?? axis).toLowerCase(), field(axis, "type")];
    const byPosition = type === "space" ? unnamed.shift() : type === "time" ? "t" : "c";
    return /^[tczyx]$/.test(name) ? name : byPosition;
  });
  if (new Set(letters).size < axes.length || !letters.includes("x") || !letters.includes("y")) {
    throw badField(file, "axes", "x, y and at most one each of z, channel and time", axes);
  }
  return letters.join("");
}

interface Mapping {
  readonly scale: Vec3;
  readonly shift?: Vec3;
}

/** The `coordinateTransformations` of a level or an image, applied in their order after `first`. */
function mappingOf(file: string, owner: unknown, axes: string | undefined, first: Mapping = { scale: ONE }): Mapping {
  const steps = field(owner, "coordinateTransformations") ?? [];
  if (!Array.isArray(steps)) throw badField(file, "coordinateTransformations", "a list", steps);
  return steps.reduce(({ scale, shift }: Mapping, step: unknown): Mapping => {
    const type = field(step, "type") ?? (field(step, "scale") ? "scale" : "translation");
    if (type === "identity") return { scale, shift };
    if (type !== "scale" && type !== "translation")
      throw badField(file, "a transformation", "scale or translation", type);
    const list = field(step, type);
    const letters = Array.isArray(list) ? (axes ?? "tczyx".slice(-list.length)) : "";
    const by = spatial(Array.isArray(list) ? list : [], letters, type === "scale" ? 1 : 0);
    const isValid = by.every((value) => Number.isFinite(value) && (type !== "scale" || value > 0));
    if (!Array.isArray(list) || list.length !== letters.length || !isValid) {
      throw badField(file, type, `a ${type === "scale" ? "positive " : ""}number for each axis`, list);
    }
    if (type === "translation") return { scale, shift: perAxis((axis) => (shift ?? ZERO)[axis] + by[axis]) };
    return {
      scale: perAxis((axis) => scale[axis] * by[axis]),
      shift: shift && perAxis((axis) => shift[axis] * by[axis]),
    };
  }, first);
}

/** The product of the scales that a level and its image give to the time axis. */
function timeStepOf(owners: readonly unknown[], axisList: unknown, axes = ""): number | undefined {
  const index = axes.indexOf("t");
  const steps = owners.flatMap((owner) => field(owner, "coordinateTransformations") ?? []);
  const scales = steps.map((step) => field(step, "scale")).filter(Array.isArray);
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

/** One image of a group, from the level `first` on. As in BigStitcher, factors are ratios of scales to 4 decimals. */
export async function readMultiscale(node: TreeNode, index = 0, first = 0): Promise<Multiscale> {
  const { file, location } = node;
  const image = multiscalesOf(node)[index];
  const listed = field(image, "datasets");
  const datasets: unknown[] = Array.isArray(listed) ? listed.slice(first) : [];
  if (datasets.length === 0) {
    throw badField(file, "multiscales", "an OME-Zarr image with at least one dataset", omeField(node, "multiscales"));
  }
  const axisList = field(image, "axes");
  const axes = axesOf(file, axisList);
  const keys = datasets.map((dataset, i) => String(field(dataset, "path") ?? first + i));
  const levelsWith = (factors: readonly Vec3[]): LevelEntry[] =>
    keys.map((key, i) => ({
      factors: factors[i],
      address: { format: "zarr", path: joinLocation(location, key), axes },
    }));
  const holdsLabels = omeField(node, "image-label") !== undefined;
  if (!datasets.every((dataset) => field(dataset, "coordinateTransformations"))) {
    return { keys, holdsLabels, levels: levelsWith(await measuredFactors(node, keys, axes)) };
  }
  const mappings = datasets.map((dataset) => mappingOf(file, dataset, axes));
  const factors = mappings.map(({ scale }) =>
    perAxis((axis) => Math.round((scale[axis] / mappings[0].scale[axis]) * 1e4) / 1e4),
  );
  const { scale, shift } = mappingOf(file, image, axes, mappings[0]);
  const units = [..."xyz"].map(
    (letter) => Array.isArray(axisList) && field(axisList[axes?.indexOf(letter) ?? -1], "unit"),
  );
  // A plane has no depth to state, and gets that of its width.
  const voxelSize: Vec3 = axes?.includes("z") === false ? [scale[0], scale[1], scale[0]] : scale;
  const timeStep = timeStepOf([datasets[0], image], axisList, axes);
  return { keys, holdsLabels, timeStep, levels: levelsWith(factors), ...inOneUnit(voxelSize, shift ?? ZERO, units) };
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
