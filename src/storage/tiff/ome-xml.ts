// The OME-XML of an OME-TIFF: its images, and the files and pages of their planes.

import type * as Saxes from "saxes";
import { messageOf } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import { requirePackage } from "../../runtime/packages.js";
import { folderOf, joinLocation, nameOf } from "../store/location.js";
import { corrupt } from "../store/read-errors.js";
import type { StackAxis } from "./stack.js";
import { unsupported } from "./tile-image.js";

const { SaxesParser } = requirePackage<typeof Saxes>("saxes");

export type Attributes = Readonly<Record<string, string | undefined>>;

/** Pages that hold the planes from z, c, t on. Without a count, they go on until another run starts. */
export interface Run extends Readonly<Record<StackAxis, number>> {
  readonly page: number;
  readonly count?: number;
  file: string;
}

export interface OmeImage {
  readonly name?: string;
  pixels: Attributes;
  readonly channels: Attributes[];
  readonly runs: Run[];
  /** By time point, the first plane that states a position, and the last one of its channel. */
  readonly planes: Map<number, { first: Attributes; last: Attributes }>;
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

const UUID_PLACE = "/OME/Image/Pixels/TiffData/UUID";
const PIECE_LENGTH = 16_384;
const RESAVE_AS_ONE_FILE = "Open it in Fiji through Bio-Formats, and save each tile as one file.";

export function integerOf(path: string, attributes: Attributes, name: string, fallback?: number): number {
  const text = attributes[name]?.trim() ?? String(fallback);
  if (/^\+?\d{1,15}(\.0*)?$/.test(text)) return Number(text);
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

/** Finds the start of the root element, which other text may precede. */
export const OME_ROOT = /<(\w{1,16}:)?OME[\s>]/;

function notePlane({ planes }: OmeImage, plane: Attributes): void {
  if (!("PositionX" in plane || "PositionY" in plane || "PositionZ" in plane)) return;
  const index = (of: Attributes, axis: string): number => Number(of[`The${axis}`] ?? 0);
  const known = planes.get(index(plane, "T")) ?? { first: plane, last: plane };
  const order = index(plane, "C") - index(known.first, "C");
  if (order < 0 || (order === 0 && index(plane, "Z") < index(known.first, "Z"))) known.first = plane;
  if (order < 0 || (order === 0 && index(plane, "Z") > index(known.last, "Z"))) known.last = plane;
  planes.set(index(plane, "T"), known);
}

/**
 * Reads the first OME element of a text. An element counts only at its place in the schema, because annotations may hold
 * any XML. Slices of the text would keep all of it alive, so what is kept is cloned.
 */
export function parseOme(path: string, xml: string, isCompanion: boolean): OmeDocument {
  const images: OmeImage[] = [];
  const references: Reference[] = [];
  const foreignPrefixes = new Set<string>();
  const parser = new SaxesParser();
  const places: string[] = [];
  let [ownUuid, describedBy]: (string | undefined)[] = [];
  let hasEnded = false;
  parser.on("opentag", ({ name: qualified, attributes }) => {
    for (const [key, uri] of Object.entries(attributes)) {
      if (key.startsWith("xmlns:") && !/openmicroscopy/i.test(uri)) foreignPrefixes.add(`${key.slice(6)}:`);
    }
    const prefix = qualified.slice(0, qualified.indexOf(":") + 1);
    const name = foreignPrefixes.has(prefix) ? qualified : qualified.slice(prefix.length);
    // No element of interest lies deeper than this.
    const place = hasEnded || places.length > 4 ? "elsewhere" : `${places.at(-1) ?? ""}/${name}`;
    const image = images[images.length - 1];
    places.push(place);
    if (name.startsWith("ModuloAlong") && !hasEnded) {
      throw unsupported(path, `it folds a further dimension into its planes (${name})`, RESAVE_AS_ONE_FILE);
    }
    if (place === "/OME") ownUuid = attributes.UUID;
    else if (place === "/OME/BinaryOnly" && attributes.MetadataFile)
      describedBy = fileBeside(path, attributes.MetadataFile);
    else if (place === "/OME/Image")
      images.push({ name: structuredClone(attributes.Name), pixels: {}, channels: [], runs: [], planes: new Map() });
    else if (place === "/OME/Image/StageLabel") image.stage = structuredClone(attributes);
    else if (place === "/OME/Image/Pixels") image.pixels = structuredClone(attributes);
    else if (place === "/OME/Image/Pixels/Channel") image.channels.push(structuredClone(attributes));
    else if (place === "/OME/Image/Pixels/Plane") notePlane(image, attributes);
    else if (place === UUID_PLACE) references[references.length - 1].name = attributes.FileName;
    else if (place === "/OME/Image/Pixels/TiffData") {
      const run = runOf(path, attributes);
      if (run.count !== 0) image.runs.push(run);
      references.push({ run });
    }
  });
  parser.on("closetag", () => {
    if (places.pop() === "/OME") hasEnded = true;
  });
  parser.on("text", (text) => {
    if (places.at(-1) === UUID_PLACE) references[references.length - 1].uuid ||= text.trim();
  });
  parser.on("error", (error) => {
    if (!hasEnded) throw corrupt(path, `its OME description is not well-formed XML (${messageOf(error)})`, error);
  });
  // What follows the root is left over from a longer description, or padding, and may be long.
  const text = xml.slice(Math.max(0, xml.search(OME_ROOT)));
  for (let at = 0; at < text.length && !hasEnded; at += PIECE_LENGTH) parser.write(text.slice(at, at + PIECE_LENGTH));
  if (!hasEnded) parser.close();
  locateRuns(
    path,
    references.filter(({ run }) => run.count !== 0),
    ownUuid,
    isCompanion,
  );
  if (references.length === 0 && !isCompanion) images[0]?.runs.push(runOf(path, {}));
  return { images: images.map((image) => ({ ...image, planes: structuredClone(image.planes) })), describedBy };
}
