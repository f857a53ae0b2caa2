// The OME-XML of an OME-TIFF: its images, and the files and pages of their planes.

import type * as Saxes from "saxes";
import { messageOf } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import { requirePackage } from "../../base/packages.js";
import { inSeconds } from "../../base/time-units.js";
import { parseDecimal } from "../io/text.js";
import { folderOf, joinLocation, nameOf } from "../store/location.js";
import { corrupt } from "../store/read-errors.js";
import { calibrationOf, inUnit, type Length, type Position, positionIn, type Stack, type StackAxis } from "./stack.js";
import { type ChannelLabel, unsupported } from "./tile-image.js";

const { SaxesParser } = requirePackage<typeof Saxes>("saxes");

type Attributes = Readonly<Record<string, string | undefined>>;

/** Pages that hold the planes from z, c, t on. Without a count, they go on until another run starts. */
interface Run extends Readonly<Record<StackAxis, number>> {
  readonly page: number;
  readonly count?: number;
  file: string;
}

export interface OmeImage {
  readonly name?: string;
  pixels: Attributes;
  readonly channels: Attributes[];
  readonly runs: Run[];
  /** The first plane that states a position, and the place of the stage. */
  plane?: Attributes;
  stage?: Attributes;
}

export interface OmeDocument {
  readonly images: readonly OmeImage[];
  /** The file to read instead, if this one has no more than planes. */
  readonly describedBy?: string;
}

/** How a run names its file. */
interface Reference {
  readonly run: Run;
  name?: string;
  uuid?: string;
}

const RESAVE_AS_ONE_FILE = "Open it in Fiji through Bio-Formats, and save each tile as one file.";

export function integerOf(path: string, attributes: Attributes, name: string, fallback?: number): number {
  const text = attributes[name]?.trim() ?? String(fallback);
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw corrupt(path, `its OME description has ${quote(attributes[name])} for ${name}`);
}

function runOf(path: string, attributes: Attributes): Run {
  const [z, c, t, page] = ["FirstZ", "FirstC", "FirstT", "IFD"].map((name) => integerOf(path, attributes, name, 0));
  const stated = ["PlaneCount", "NumPlanes"].find((name) => name in attributes);
  const count = stated ? integerOf(path, attributes, stated) : "IFD" in attributes ? 1 : undefined;
  return { z, c, t, page, count, file: path };
}

/** Names are relative to the description. An absolute one is of the machine that wrote it. */
function fileBeside(path: string, name: string): string {
  const plain = name.replaceAll("\\", "/");
  return structuredClone(
    joinLocation(folderOf(path), /^([a-z]:)?\//i.test(plain) ? plain.slice(plain.lastIndexOf("/") + 1) : plain),
  );
}

/** A TIFF may have been renamed. It then knows itself by its UUID, or by being the only file named. */
function locateRuns(
  path: string,
  references: readonly Reference[],
  ownUuid: string | undefined,
  isCompanion: boolean,
): void {
  const isOnlyFile = !isCompanion && new Set(references.map(({ uuid, name }) => name ?? uuid)).size === 1;
  const files = new Map<string, string>();
  for (const { run, name, uuid } of references) {
    const isOwn = (uuid && uuid === ownUuid) || (name ? name === nameOf(path) : !uuid);
    if (isOnlyFile || (isOwn && !isCompanion)) continue;
    if (!name) throw unsupported(path, `its OME description does not name the file ${quote(uuid)}`, RESAVE_AS_ONE_FILE);
    run.file = files.get(name) ?? fileBeside(path, name);
    files.set(name, run.file);
  }
}

/** Slices of the XML would keep all of it alive, so what is kept is cloned. */
export function parseOme(path: string, xml: string, isCompanion: boolean): OmeDocument {
  const images: OmeImage[] = [];
  const references: Reference[] = [];
  const parser = new SaxesParser();
  let [ownUuid, describedBy]: (string | undefined)[] = [];
  let inUuid: Reference | undefined;
  parser.on("opentag", ({ name: qualified, attributes }) => {
    const name = qualified.slice(qualified.indexOf(":") + 1);
    const image = images.at(-1);
    inUuid = name === "UUID" ? references.at(-1) : undefined;
    if (inUuid) inUuid.name = attributes.FileName;
    else if (name === "OME") ownUuid = attributes.UUID;
    else if (name === "BinaryOnly" && attributes.MetadataFile) describedBy = fileBeside(path, attributes.MetadataFile);
    else if (name === "Image")
      images.push({ name: structuredClone(attributes.Name), pixels: {}, channels: [], runs: [] });
    else if (name.startsWith("ModuloAlong")) {
      throw unsupported(path, `it folds a further dimension into its planes (${name})`, RESAVE_AS_ONE_FILE);
    } else if (!image) return;
    else if (name === "Pixels") image.pixels = structuredClone(attributes);
    else if (name === "Channel") image.channels.push(structuredClone(attributes));
    else if (name === "StageLabel") image.stage = structuredClone(attributes);
    else if (name === "Plane" && "PositionX" in attributes && isEarlier(attributes, image.plane)) {
      image.plane = structuredClone(attributes);
    } else if (name === "TiffData") {
      const run = runOf(path, attributes);
      if (run.count !== 0) image.runs.push(run);
      references.push({ run });
    }
  });
  parser.on("text", (text) => {
    if (inUuid) inUuid.uuid ||= text.trim();
  });
  parser.on("error", (error) => {
    throw corrupt(path, `its OME description is not well-formed XML (${messageOf(error)})`, error);
  });
  parser.write(xml.trim()).close();
  locateRuns(path, references, ownUuid, isCompanion);
  if (references.length === 0 && !isCompanion) images[0]?.runs.push(runOf(path, {}));
  return { images, describedBy };
}

function isEarlier(plane: Attributes, other: Attributes | undefined): boolean {
  if (!other) return true;
  const differences = ["TheZ", "TheT", "TheC"].map((name) => Number(plane[name]) - Number(other[name]));
  return (differences.find(Boolean) ?? 0) < 0;
}

function positionOf({ plane, stage }: OmeImage, calibration: Stack["calibration"]): Position | undefined {
  const [attributes, prefix] = plane ? [plane, "Position"] : [stage ?? {}, ""];
  const [x, y, z] = [..."XYZ"].map((axis) => {
    const unit = attributes[`${prefix}${axis}Unit`];
    // The schema's default unit is no length, but writers that leave it there mean micrometres.
    return {
      value: parseDecimal(attributes[prefix + axis]?.trim() ?? ""),
      unit: !unit || unit === "reference frame" ? "µm" : unit,
    };
  });
  return positionIn(calibration, [x, y, z]);
}

function labelOf({ Name, Color, EmissionWavelength = "", EmissionWavelengthUnit = "nm" }: Attributes): ChannelLabel {
  // The colour is a signed 32-bit RGBA.
  const rgba = parseDecimal(Color ?? "");
  const color = rgba === undefined ? undefined : (rgba >>> 8).toString(16).toUpperCase().padStart(6, "0");
  const wavelength = inUnit({ value: parseDecimal(EmissionWavelength), unit: EmissionWavelengthUnit }, "nm");
  return { name: Name || undefined, color, ...(wavelength > 0 && { emissionWavelength: wavelength }) };
}

export function stackOf(path: string, image: OmeImage, samples: number): Stack {
  const { pixels: attributes, channels, name } = image;
  const [z, allChannels, t] = ["SizeZ", "SizeC", "SizeT"].map((size) => integerOf(path, attributes, size));
  const order = attributes.DimensionOrder?.toLowerCase().replace(/^xy/, "") ?? "";
  if ([...order].sort().join("") !== "ctz") {
    throw corrupt(path, `its OME description has ${quote(attributes.DimensionOrder)} for DimensionOrder`);
  }
  if (z * allChannels * t === 0) throw corrupt(path, "its OME description gives it no planes");
  const side = (axis: string): Length => ({
    value: parseDecimal(attributes[`PhysicalSize${axis}`] ?? "") || undefined,
    unit: attributes[`PhysicalSize${axis}Unit`] ?? "µm",
  });
  const calibration = calibrationOf(side("X"), side("Y"), side("Z"));
  return {
    // SizeC should count each sample, but some writers count an RGB page once.
    extents: { z, c: allChannels % samples === 0 ? allChannels / samples : allChannels, t },
    order,
    labels: samples === 1 ? channels.map(labelOf) : undefined,
    calibration,
    name,
    position: positionOf(image, calibration),
    timeStep: inSeconds(parseDecimal(attributes.TimeIncrement ?? ""), attributes.TimeIncrementUnit ?? "s"),
  };
}
