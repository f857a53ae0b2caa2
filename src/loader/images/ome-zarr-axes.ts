// The axes and coordinate transformations of OME-Zarr, versions 0.1 to 0.6.

import { FuseError } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import { ONE, perAxis, type Vec3, ZERO } from "../../geometry/vector.js";
import { badField, field } from "../../storage/io/json.js";
import { spatial } from "./tree.js";

const LATEST_VERSION = 6;

export interface Mapping {
  /** A side may be negative, or 0 where the writer knew none. */
  readonly scale: Vec3;
  readonly shift?: Vec3;
}

export function checkVersion(file: string, version: unknown): void {
  const [, major, minor] = /^(\d+)\.(\d+)/.exec(String(version)) ?? [];
  if (!(Number(major) > 0 || Number(minor) > LATEST_VERSION)) return;
  const problem = `it is OME-Zarr ${quote(version)}, and versions up to 0.${LATEST_VERSION} are read`;
  throw new FuseError("UNSUPPORTED", `${file}: ${problem}. Upgrade volfuse, or save the image as version 0.5.`);
}

/** One letter of `tczyx` for each axis of a list. */
export function lettersOfAxes(file: string, axes: unknown): string | undefined {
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

/** The `coordinateTransformations` of a level, an image or a scene. */
export function transformationsOf(file: string, owner: unknown): unknown[] {
  const steps = field(owner, "coordinateTransformations") ?? [];
  if (!Array.isArray(steps)) throw badField(file, "coordinateTransformations", "a list", steps);
  return steps;
}

/** The name of the coordinate system at one end of a transformation. Drafts of 0.6 give it as a text. */
function systemAt(step: unknown, end: "input" | "output"): unknown {
  return field(field(step, end), "name") ?? field(step, end);
}

/**
 * Returns the axes of an image, and the transformations that follow those of its levels. From version 0.6 on, the axes
 * belong to a coordinate system, and the image may lead from that to several others, of which the first is taken.
 */
export function frameOf(file: string, image: unknown, firstLevel: unknown): { axisList: unknown; steps: unknown[] } {
  const [systems, steps] = [field(image, "coordinateSystems"), transformationsOf(file, image)];
  if (!Array.isArray(systems)) return { axisList: field(image, "axes"), steps };
  const named = (name: unknown): unknown => systems.find((system) => field(system, "name") === name);
  const intrinsic = named(systemAt(transformationsOf(file, firstLevel).at(-1), "output")) ?? systems[0];
  const onward = steps.find(
    (step) => systemAt(step, "input") === field(intrinsic, "name") && !field(field(step, "output"), "path"),
  );
  return { axisList: field(named(systemAt(onward, "output")) ?? intrinsic, "axes"), steps: onward ? [onward] : [] };
}

/** Replaces each sequence by its steps. The specification allows no sequence within another. */
export function plainSteps(steps: readonly unknown[]): unknown[] {
  return steps.flatMap((step) => (field(step, "type") === "sequence" && field(step, "transformations")) || step);
}

/** Applies transformations in their order after `first`. */
export function mappingOf(
  file: string,
  steps: readonly unknown[],
  axes: string | undefined,
  first: Mapping = { scale: ONE },
): Mapping {
  return plainSteps(steps).reduce(({ scale, shift }: Mapping, step: unknown): Mapping => {
    const type = field(step, "type") ?? (field(step, "scale") ? "scale" : "translation");
    if (type === "identity") return { scale, shift };
    if (type !== "scale" && type !== "translation") {
      const advice = "Place the images in BigStitcher, or give one array of the image.";
      throw new FuseError(
        "UNSUPPORTED",
        `${file}: its transformation ${quote(type)} is not supported, only scale and translation. ${advice}`,
      );
    }
    const list = field(step, type);
    const letters = Array.isArray(list) ? (axes ?? "tczyx".slice(-list.length)) : "";
    // Writers that know no side put 0, null or NaN.
    const values = Array.isArray(list) ? list.map((value) => (type === "scale" ? value || 0 : value)) : [];
    const by = spatial(values, letters, type === "scale" ? 1 : 0);
    if (!Array.isArray(list) || list.length !== letters.length || !by.every(Number.isFinite)) {
      throw badField(file, type, "a number for each axis", list);
    }
    if (type === "translation") return { scale, shift: perAxis((axis) => (shift ?? ZERO)[axis] + by[axis]) };
    return {
      scale: perAxis((axis) => scale[axis] * by[axis]),
      shift: shift && perAxis((axis) => shift[axis] * by[axis]),
    };
  }, first);
}
