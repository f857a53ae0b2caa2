// What the attributes of a bare array say of its axes and voxel size. There is no standard, only the habits of N5's
// Fiji plugins, Paintera, Neuroglancer, OpenOrganelle, xarray and ilastik.

import { inSeconds } from "../../base/time-units.js";
import { ONE, perAxis, type Vec3 } from "../../geometry/vector.js";
import { field } from "../../storage/io/json.js";
import { parseDecimal } from "../../storage/io/text.js";
import { inOneUnit, type Placing } from "./stored-image.js";
import { spatial, type TreeArray, type TreeNode } from "./tree.js";

const LETTERS = new Map([
  ["channel", "c"],
  ["channels", "c"],
  ["time", "t"],
]);

function lettersOf(names: unknown, rank: number): string | undefined {
  if (!Array.isArray(names) || names.length !== rank) return undefined;
  const letters = names.map((name) => LETTERS.get(String(name).toLowerCase()) ?? String(name).toLowerCase()).join("");
  const isUsable = /^[tczyx]*$/.test(letters) && letters.length === rank && new Set(letters).size === rank;
  return isUsable && letters.includes("x") && letters.includes("y") ? letters : undefined;
}

/** ilastik keeps its axes in a text of JSON, with a `key` for each. */
function taggedAxes(axistags: unknown): string[] | undefined {
  return typeof axistags === "string"
    ? [...axistags.matchAll(/"key"\s*:\s*"(\w+)"/g)].map(([, key]) => key)
    : undefined;
}

/** One letter of `tczyx` for each axis, slowest first, if the array names them. */
export function statedAxes({ attributes, format }: TreeNode, { shape, axisNames }: TreeArray): string | undefined {
  const { axes, transform, _ARRAY_DIMENSIONS: xarray, DIMENSION_LABELS: labels } = attributes;
  const own = format === "n5" && Array.isArray(axes) ? axes.toReversed() : axes;
  return [axisNames, xarray, labels, field(transform, "axes"), own, taggedAxes(attributes.axistags)]
    .map((names) => lettersOf(names, shape.length))
    .find(Boolean);
}

function numbersOf(value: unknown): number[] | undefined {
  // Some writers quote their numbers.
  const items: unknown[] = Array.isArray(value) ? value : [];
  const numbers = items.map((item) => (typeof item === "string" ? parseDecimal(item.trim()) : item));
  return numbers.length > 1 && numbers.every(Number.isFinite) ? (numbers as number[]) : undefined;
}

/** Returns the time step in seconds, from the attribute that Fiji's N5 plugins and our outputs write. */
export function statedTimeStep({ attributes: { frameInterval, timeUnit = "s" } }: TreeNode): number | undefined {
  return inSeconds(Number(frameInterval), timeUnit);
}

/** Three positive factors from a list that begins with x. */
export function factorsOf(value: unknown): Vec3 | undefined {
  const factors = numbersOf(value);
  return factors?.every((factor) => factor > 0) ? perAxis((axis) => factors[axis] ?? 1) : undefined;
}

/** Reads a placing from lists that have an entry for each letter of `order`, or for its last letters. */
function placing(order: string, sides: unknown, offsets: unknown, units: unknown): Placing | undefined {
  const [scale, shift] = [numbersOf(sides), numbersOf(offsets)];
  if (!scale) return undefined;
  const letters = scale.length === order.length ? order : order.replace(/[tc]/g, "");
  const stated = spatial(scale, letters, 0);
  const model = stated.find(Boolean);
  if (model === undefined) return undefined;
  const voxelSize = perAxis((axis) => stated[axis] || Math.abs(model));
  const unitList = [..."xyz"].map((letter) => (Array.isArray(units) ? units[letters.indexOf(letter)] : units));
  return inOneUnit(voxelSize, shift && spatial(shift, letters, 0), unitList);
}

/** The voxel size and origin that an array or its group states. `axes` are the array's. */
export function statedPlacing({ attributes, format }: TreeNode, axes: string): Placing | undefined {
  const { transform, pixelResolution: base, resolution, voxel_size: voxelSize, offset, units, unit } = attributes;
  const { pixelWidth, pixelHeight, pixelDepth = pixelWidth, element_size_um: microns } = attributes;
  const stored = format === "n5" ? [...axes].reverse().join("") : axes;
  const factors = factorsOf(attributes.downsamplingFactors) ?? ONE;
  const scaled = numbersOf(field(base, "dimensions") ?? base)?.map((side, axis) => side * (factors[axis] ?? 1));
  return (
    placing(axes, field(transform, "scale"), field(transform, "translate"), field(transform, "units")) ??
    placing("zyx", microns, undefined, "um") ??
    placing(stored, voxelSize ?? resolution, offset, units ?? unit) ??
    placing("xyz", scaled, undefined, field(base, "unit")) ??
    placing("xyz", [pixelWidth, pixelHeight, pixelDepth], undefined, unit ?? attributes.xUnit)
  );
}
