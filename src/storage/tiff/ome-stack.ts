// What an image of an OME description says of its axes, channels, voxel size and positions.

import { quote } from "../../base/format.js";
import { inSeconds } from "../../base/time-units.js";
import type { Vec3 } from "../../geometry/vector.js";
import { perAxis, withAxis } from "../../geometry/vector.js";
import { parseDecimal } from "../io/text.js";
import { displayLocation } from "../store/location.js";
import { corrupt } from "../store/read-errors.js";
import type { Attributes, OmeImage } from "./ome-xml.js";
import { integerOf } from "./ome-xml.js";
import type { Length, Position, Stack } from "./stack.js";
import { calibrationOf, inUnit, positionIn } from "./stack.js";
import type { Calibration, ChannelLabel } from "./tile-image.js";

function lengthsOf(attributes: Attributes, prefix: string): Length[] {
  return [..."XYZ"].map((axis) => {
    const unit = attributes[`${prefix}${axis}Unit`];
    // The schema's default unit of a position is no length, but writers that leave it there mean micrometres.
    const isUnstated = !unit || (unit === "reference frame" && prefix !== "PhysicalSize");
    return { value: parseDecimal(attributes[prefix + axis]?.trim() ?? ""), unit: isUnstated ? "µm" : unit };
  });
}

/** Returns how far the stage moves from one plane to the next along each axis, in micrometres. It is 0 where unknown. */
function stepBetweenPlanes({ planes }: OmeImage): Vec3 {
  const { first = {}, last = {} } = planes.values().next().value ?? {};
  const [from, to] = [first, last].map((plane) => lengthsOf(plane, "Position"));
  const count = Number(last.TheZ) - Number(first.TheZ);
  return perAxis((axis) => Number(((inUnit(to[axis], "µm") - inUnit(from[axis], "µm")) / count).toPrecision(10)) || 0);
}

function positionsOf({ planes, stage = {} }: OmeImage, calibration: Calibration | undefined): Map<number, Position> {
  const positions = new Map<number, Position>();
  const label = lengthsOf(stage, "");
  for (const [timepoint, { first }] of [...planes].sort(([a], [b]) => a - b)) {
    const lengths = lengthsOf(first, "Position").map((length, axis) =>
      length.value === undefined ? label[axis] : length,
    );
    const position = positionIn(calibration, lengths);
    if (!position) continue;
    // The first plane that states a position need not be the first of the stack.
    const step =
      position.unit === calibration?.unit ? calibration.voxelSize[2] * (calibration.directions?.[2] ?? 1) : 0;
    positions.set(timepoint, {
      ...position,
      at: withAxis(position.at, 2, position.at[2] - step * (Number(first.TheZ) || 0)),
    });
  }
  const only = positions.size === 0 && positionIn(calibration, label);
  return only ? positions.set(0, only) : positions;
}

function labelOf({ Name, Color, EmissionWavelength = "", EmissionWavelengthUnit = "nm" }: Attributes): ChannelLabel {
  // The colour is a signed 32-bit RGBA.
  const rgba = parseDecimal(Color ?? "");
  const color = rgba === undefined ? undefined : (rgba >>> 8).toString(16).toUpperCase().padStart(6, "0");
  const wavelength = inUnit({ value: parseDecimal(EmissionWavelength), unit: EmissionWavelengthUnit }, "nm");
  return { name: Name || undefined, color, ...(wavelength > 0 && { emissionWavelength: wavelength }) };
}

/** The positions of the planes give the direction of z, and its step if the image states none. */
function placingOf(
  path: string,
  image: OmeImage,
  depth: number,
): Pick<Stack, "calibration" | "positions" | "warning" | "wasMisread"> {
  const [x, y, stated] = lengthsOf(image.pixels, "PhysicalSize");
  const step = stepBetweenPlanes(image);
  const statedMicrons = Math.abs(inUnit(stated, "µm"));
  // An encoder's noise in a stack that was scanned by a piezo is no direction.
  const isMoving = Math.abs(step[2]) > (statedMicrons || 0) / 2;
  const z = !isMoving
    ? stated
    : statedMicrons
      ? { ...stated, value: Math.sign(step[2]) * Math.abs(stated.value ?? 0) }
      : { value: step[2], unit: "µm" };
  const calibration = calibrationOf(x, y, z);
  const positions = positionsOf(image, calibration);
  const drift = Math.hypot(step[0] / inUnit(x, "µm"), step[1] / inUnit(y, "µm"));
  const isOblique = drift > 0.1 && drift * depth > 2;
  const isOrdinary = ({ value, unit }: Length): boolean =>
    value === undefined || (value > 0 && /^([nuµμmc]?m|Å)$/.test(unit));
  const places = new Set([...positions.values()].map(({ at }) => String(at)));
  return {
    calibration,
    positions: positions.size > 0 ? positions : undefined,
    warning: isOblique
      ? `${displayLocation(path)}: the stage moves sideways between its planes. They are stacked straight above the first.`
      : undefined,
    wasMisread: places.size > 1 || (isMoving && !statedMicrons) || ![x, y, z].every(isOrdinary),
  };
}

export function stackOf(path: string, image: OmeImage, samples: number): Stack {
  const { pixels, channels, name } = image;
  const [z, allChannels, t] = ["SizeZ", "SizeC", "SizeT"].map((size) => integerOf(path, pixels, size, 1) || 1);
  // SizeC should count each sample, but some writers count an RGB page once.
  const extents = { z, c: allChannels % samples === 0 ? allChannels / samples : allChannels, t };
  const stated = pixels.DimensionOrder?.trim().toLowerCase().replace(/^xy/, "") ?? "";
  const omitted = (["z", "c", "t"] as const).filter((axis) => !stated.includes(axis));
  const order = stated + omitted.join("");
  if ([...order].sort().join("") !== "ctz" || omitted.filter((axis) => extents[axis] > 1).length > 1) {
    throw corrupt(path, `its OME description has ${quote(pixels.DimensionOrder)} for DimensionOrder`);
  }
  return {
    extents,
    order,
    name,
    labels: samples === 1 ? channels.map(labelOf) : undefined,
    timeStep: inSeconds(parseDecimal(pixels.TimeIncrement ?? ""), pixels.TimeIncrementUnit ?? "s"),
    ...placingOf(path, image, z),
  };
}
