// The descriptions of ImageJ and of Python's tifffile, and the signs of formats whose page order we cannot tell.

import { formatCount, formatVector, quote } from "../../base/format.js";
import { inSeconds } from "../../base/time-units.js";
import { parseUnit } from "../../base/units.js";
import { ONE, perAxis } from "../../geometry/vector.js";
import type { JsonObject } from "../io/json.js";
import { parseDecimal } from "../io/text.js";
import { displayLocation } from "../store/location.js";
import { corrupt } from "../store/read-errors.js";
import type { Directory } from "./directory.js";
import type { PageFormat } from "./page.js";
import { calibrationOf, type Position, plainStack, planeCount, type Stack, type StackAxis } from "./stack.js";
import { type Calibration, unsupported } from "./tile-image.js";

const RESAVE_AS_HYPERSTACK = "Open it in Fiji through Bio-Formats, check its dimensions, and save it as TIFF.";

/** Micrometres in the metric values of ResolutionUnit: centimetre, millimetre and micrometre. */
const METRIC_UNITS: Readonly<Record<number, number | undefined>> = { 3: 1e4, 4: 1e3, 5: 1 };
/** A pixel of 1200 dots per inch has 21 µm. Coarser resolutions are those of a screen or a printer. */
const MAX_PIXEL_MICRONS = 20;

/**
 * Returns what the resolution tags say, if they can only be a microscope's. tifffile's users add the z step and a unit
 * to its description, as they would to ImageJ's. That unit is also the tags', unless they have a metric one.
 */
export async function taggedCalibration(
  directory: Directory,
  { spacing, unit = "" }: Shaped = {},
): Promise<Calibration | undefined> {
  const microns =
    directory.count("ResolutionUnit") === 1 ? METRIC_UNITS[directory.integer("ResolutionUnit")] : undefined;
  const [x, y] = [await directory.rational("XResolution"), await directory.rational("YResolution")];
  const depth = { value: spacing, unit: unit || "µm" };
  const hasUnit = parseUnit(unit) !== undefined;
  if (microns && x && (hasUnit || microns / x <= MAX_PIXEL_MICRONS)) {
    return calibrationOf({ value: microns / x, unit: "µm" }, { value: y && microns / y, unit: "µm" }, depth);
  }
  return hasUnit ? calibrationOf({ value: x && 1 / x, unit }, { value: y && 1 / y, unit }, depth) : undefined;
}

/** Returns a warning if a page asks to be turned or mirrored. ImageJ ignores that, so the offsets of Fiji's tiles do too. */
export function orientationWarning(directory: Directory): string | undefined {
  const orientation = directory.count("Orientation") === 1 ? directory.integer("Orientation") : 1;
  if (orientation < 2 || orientation > 8) return undefined;
  return `The tag Orientation = ${orientation} asks for TIFF pages to be mirrored or turned. They are read as they are stored, as ImageJ does.`;
}

/** ImageJ states the pixel at which its coordinates are 0. */
function imageJPosition(
  fields: Map<string, string>,
  { voxelSize, unit, directions = ONE }: Calibration,
): Position | undefined {
  const zero = [..."xyz"].map((axis) => parseDecimal(fields.get(`${axis}origin`) ?? ""));
  if (zero.every((pixel) => pixel === undefined)) return undefined;
  return { at: perAxis((axis) => 0 - (zero[axis] ?? 0) * voxelSize[axis] * directions[axis]), unit };
}

async function imageJCalibration(
  directory: Directory,
  fields: Map<string, string>,
  depth: number,
): Promise<Calibration | undefined> {
  const unitOf = (key: string): string =>
    (fields.get(key) ?? fields.get("unit") ?? "").replace(/\\u([0-9a-f]{4})/gi, (_, code: string) =>
      String.fromCharCode(Number.parseInt(code, 16)),
    );
  // ImageJ turns the dots per inch of any file that it opens into a calibration, and saves that.
  if (/^inch(es)?$/i.test(unitOf("unit"))) return undefined;
  const [x, y] = [await directory.rational("XResolution"), await directory.rational("YResolution")];
  // ImageJ leaves out a spacing of 1.
  const spacing = parseDecimal(fields.get("spacing") ?? "") ?? (depth > 1 ? 1 : 0);
  return calibrationOf(
    { value: 1 / (x ?? 1), unit: unitOf("unit") },
    { value: y && 1 / y, unit: unitOf("yunit") },
    { value: spacing, unit: unitOf("zunit") },
  );
}

/** Returns undefined if the description is not ImageJ's. */
export async function readImageJStack(directory: Directory, description: string): Promise<Stack | undefined> {
  if (!/^(ImageJ|SCIFIO)=/.test(description)) return undefined;
  const { path } = directory.file;
  const fields = new Map<string, string>();
  for (const [, key, value] of description.matchAll(/^(\w+)=(.*)$/gm)) fields.set(key, value.trim());
  const countOf = (key: string, fallback: number): number => {
    const text = fields.get(key) ?? String(fallback);
    if (/^\d{1,15}$/.test(text)) return Number(text) || fallback;
    throw corrupt(path, `its ImageJ description says ${key}=${quote(text)}`);
  };
  const [c, t] = [countOf("channels", 1), countOf("frames", 1)];
  const images = countOf("images", c * t * countOf("slices", 1));
  const z = countOf("slices", Math.ceil(images / (c * t)));
  // Where the pages have a directory each, they can be counted.
  if (c * z * t !== images && directory.next === 0 && images > 1) {
    throw corrupt(
      path,
      `its ImageJ description has ${images} images, but ${formatVector([c, z, t])} channels, slices and frames`,
    );
  }
  const order = fields.get("order")?.toLowerCase() ?? "czt";
  if ([...order].sort().join("") !== "ctz") throw corrupt(path, `its ImageJ description says order=${quote(order)}`);
  // ImageJ has no signed type. It adds 32768, and notes a straight line that takes it off again.
  const biased = [0, -32768, 1].every((value, i) => parseDecimal(fields.get(["cf", "c0", "c1"][i]) ?? "") === value);
  const calibration = await imageJCalibration(directory, fields, z);
  const position = calibration && imageJPosition(fields, calibration);
  const timeStep = inSeconds(parseDecimal(fields.get("finterval") ?? ""), fields.get("tunit") ?? "s");
  const wasMisread =
    calibration !== undefined && (calibration.directions !== undefined || directory.count("XResolution") === 0);
  return {
    extents: { z, c, t },
    order,
    biased,
    timeStep,
    calibration,
    positions: position && new Map([[0, position]]),
    wasMisread,
  };
}

/** What tifffile's description says. */
export interface Shaped {
  readonly shape?: readonly number[];
  readonly axes?: string;
  readonly spacing?: number;
  readonly unit?: string;
}

/** Returns an empty object if the description is not tifffile's. */
export function parseShaped(description: string): Shaped {
  try {
    const { shape, axes, spacing, unit } = (description.startsWith("{") ? JSON.parse(description) : {}) as JsonObject;
    if (!Array.isArray(shape) || !shape.every((extent) => Number.isSafeInteger(extent) && extent > 0)) return {};
    return {
      shape,
      axes: typeof axes === "string" && axes.length === shape.length ? axes.toLowerCase() : "",
      spacing: parseDecimal(String(spacing)),
      unit: typeof unit === "string" ? unit : undefined,
    };
  } catch {
    return {};
  }
}

/** Returns undefined if the description is not tifffile's, which gives the shape of the array that was saved. */
export function readShapedStack(
  path: string,
  { shape, axes = "", spacing, unit }: Shaped,
  format: PageFormat,
): Stack | undefined {
  if (!shape) return undefined;
  const pageValues = format.width * format.height * format.samples;
  let [axis, values] = [shape.length, 1];
  while (axis > 0 && values < pageValues) values *= shape[--axis];
  if (values !== pageValues) return undefined;
  const folded = [...axes].find((name, i) => i >= axis && shape[i] > 1 && "zt".includes(name));
  if (folded && format.samples > 1) {
    const problem = `its axes are ${axes.toUpperCase()}, but ${folded.toUpperCase()} lies within its pages, which are stored as colours`;
    throw unsupported(path, problem, "Save it again with imwrite(…, photometric='minisblack').");
  }
  const extents = { z: 1, c: 1, t: 1 };
  let order = "";
  while (axis-- > 0) {
    if (shape[axis] === 1) continue;
    // Q and I are tifffile's letters for an axis of no stated meaning.
    const name = (axes[axis] ?? "q").replace(/[qi]/, "z");
    if (!"zct".includes(name) || order.includes(name)) {
      const problem = `it holds an array of ${formatVector(shape.slice(0, 8))}, and does not say which axis is z, channel or time`;
      throw unsupported(path, problem, "Save it again with its axes: imwrite(…, metadata={'axes': 'CZYX'}).");
    }
    extents[name as StackAxis] = shape[axis];
    order += name;
  }
  // Unless it is told otherwise, tifffile saves a stack of three or four planes as one page of colours.
  const mayBeStack = format.isRgb && format.interleaved === 1 && axes === "" && order === "";
  const notice = mayBeStack
    ? `${displayLocation(path)} stores its ${format.samples} planes as colours, so they are channels. If they are slices, save it with photometric='minisblack'.`
    : undefined;
  return { extents, order: [...new Set(`${order}zct`)].join(""), notice, wasMisread: (spacing ?? unit) !== undefined };
}

function slowestAxis({ extents, order }: Stack): StackAxis {
  return ([...order] as StackAxis[]).findLast((axis) => extents[axis] > 1) ?? "z";
}

/** Whether an array that tifffile has appended continues a stack, along its z or time axis. */
export function continuesStack(stack: Stack, next: Stack | undefined): boolean {
  const slowest = slowestAxis(stack);
  const agrees = (axis: StackAxis): boolean => axis === slowest || next?.extents[axis] === stack.extents[axis];
  return slowest !== "c" && next !== undefined && (["z", "c", "t"] as const).every(agrees);
}

/**
 * Returns a stack for all the pages of a file. A description may be stale: it may speak of the first page alone, of the
 * first of several appended pieces, or of a whole recording of which the file is a part. Its slowest axis then takes the
 * length that the pages give it.
 */
export function fitToPages(path: string, stack: Stack | undefined, pages: number): Stack {
  if (!stack) return plainStack(pages);
  const [stated, axis] = [planeCount(stack), slowestAxis(stack)];
  if (stated === pages) return stack;
  if (stated === 1) return { ...stack, ...plainStack(pages) };
  const problem = `its description speaks of ${stated} pages, but it has ${pages}`;
  const length = (pages * stack.extents[axis]) / stated;
  if (pages > stated && (axis === "c" || !Number.isInteger(length)))
    throw unsupported(path, problem, RESAVE_AS_HYPERSTACK);
  const extents = axis === "c" ? stack.extents : { ...stack.extents, [axis]: Math.ceil(length) };
  const meaning = { z: "slice", c: "channel", t: "time point" }[axis];
  const warning = `${displayLocation(path)}: ${problem}. They are read as ${formatCount(extents[axis], meaning)}.`;
  return { ...stack, extents, warning, wasMisread: true };
}

/** Refuses the vendors' formats that keep channels and time points in pages, by rules of their own. */
export async function refuseVendorStack(directory: Directory, description: string, pages: number): Promise<void> {
  const signs: Record<string, boolean> = {
    "Zeiss LSM": directory.count("ZeissLsmInfo") > 0,
    "Olympus FluoView": directory.count("FluoViewHeader") > 0,
    "Micro-Manager": directory.count("MicroManagerMetadata") > 0,
    ScanImage: /^(state|scanimage)\./.test(description) || (await directory.text("Software", 3)) === "SI.",
  };
  const vendor =
    directory.count("MetaMorphPlanes") > 1 ? "MetaMorph" : pages > 1 && Object.keys(signs).find((name) => signs[name]);
  if (!vendor) return;
  const problem = `it is a stack of ${vendor}, whose order of slices, channels and time points is not read`;
  throw unsupported(directory.file.path, problem, RESAVE_AS_HYPERSTACK);
}
