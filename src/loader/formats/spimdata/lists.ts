// The lists of <SequenceDescription> that grow with the dataset. Their entries are parsed as they stream past, and
// kept by the element that encloses them, because a wrapping loader nests other loaders and whole sequences.

import { quote } from "../../../base/format.js";
import { perAxis, sharing, type Vec3 } from "../../../geometry/vector.js";
import type { ArrayAddress } from "../../../storage/array/chunked-array.js";
import { parseMetadata } from "../../../storage/tiff/micro-manager.js";
import { type LevelEntry, type Setup, viewKey } from "../../catalog/catalog.js";
import type { XmlElement, XmlHandlers } from "../../images/xml.js";

/** A `<zgroup>`: the OME-Zarr image of one view. */
export interface ZarrGroup {
  readonly path: string;
  readonly channel?: number;
  readonly timepoint?: number;
}

export interface FileMapping {
  readonly file: string;
  readonly series: number;
  readonly channel: number;
}

/** A `<BrightImg>` or `<DarkImg>`: a file, or a container and the array within it. */
export interface FieldImage {
  readonly path: string;
  readonly dataset: string;
}

/** The part of an original setup that a split one shows; `max` is inclusive. */
export interface Split {
  readonly original: number;
  readonly min: Vec3;
  readonly max: Vec3;
}

/** A file that holds some views of a BigDataViewer HDF5. Each map goes from the dataset's ids to the file's. */
export interface Partition {
  readonly timepoints: ReadonlyMap<number, number>;
  readonly setups: ReadonlyMap<number, number>;
}

export function addOnce<K, V>(map: Map<K, V>, key: K, value: V, element: XmlElement): void {
  if (map.has(key) && JSON.stringify(map.get(key)) !== JSON.stringify(value)) {
    throw element.fault(`<${element.name}> ${key} is given twice, with different content`);
  }
  map.set(key, value);
}

class List<K, V> {
  readonly #byParent = new Map<XmlElement | undefined, Map<K, V>>();

  add(element: XmlElement, key: K, value: V): void {
    const entries = this.#byParent.get(element.parent) ?? new Map<K, V>();
    this.#byParent.set(element.parent, entries);
    addOnce(entries, key, value, element);
  }

  in(parent: XmlElement | undefined): ReadonlyMap<K, V> {
    return (parent && this.#byParent.get(parent)) ?? new Map();
  }
}

function parseFieldImage(element: XmlElement | undefined): FieldImage | undefined {
  return element?.text ? { path: element.text, dataset: element.attribute("dataset") ?? "" } : undefined;
}

export function vectorOf(element: XmlElement, previous?: Vec3): Vec3 {
  const numbers = element.numbers(3);
  return sharing(
    perAxis((axis) => numbers[axis]),
    previous,
  );
}

export function viewKeyOf(element: XmlElement, timepoint = "timepoint", setup = "setup"): string {
  return viewKey(element.id(timepoint), element.id(setup));
}

function wholeVectorOf(element: XmlElement, previous?: Vec3): Vec3 {
  const vector = vectorOf(element, previous);
  if (vector.every((value) => Number.isSafeInteger(value) && value >= 0)) return vector;
  throw element.fault(`<${element.name}> must hold 3 whole numbers, none negative; found ${quote(element.text)}`);
}

function parseSetup(element: XmlElement, previous: Setup | undefined): Setup {
  const attributes = element.child("attributes");
  const attribute = (name: string): number => attributes?.child(name)?.id() ?? 0;
  const sizeElement = element.child("size");
  const size = sizeElement && wholeVectorOf(sizeElement, previous?.size);
  const calibration = element.child("voxelSize");
  const voxelSize = calibration && vectorOf(calibration.required("size"), previous?.voxelSize);
  return {
    id: element.required("id").id(),
    channel: attribute("channel"),
    tile: attribute("tile"),
    angle: attribute("angle"),
    illumination: attribute("illumination"),
    // Writers that do not know a size put 0, and for a voxel size also −1.
    size: size?.includes(0) ? undefined : size,
    voxelSize: voxelSize?.every((side) => side > 0) ? voxelSize : undefined,
    unit: calibration?.child("unit")?.text,
  };
}

/** Version 1.0 has `timepoint` and a child `<path>`; later ones have `tp`, `path` and, from 3.0, `indicies` (sic). */
function parseZarrGroup(element: XmlElement): ZarrGroup {
  const text = element.attribute("indicies") ?? "";
  const indices = text.split(/[\s,[\]]+/).filter(Boolean);
  if (indices.length > 2 || !indices.every((index) => /^\d+$/.test(index))) {
    throw element.fault(`indicies= must be a channel and a time point, found ${quote(text)}`);
  }
  const [channel, timepoint] = indices.map(Number);
  return { path: element.attribute("path") ?? element.required("path").text, channel, timepoint };
}

function parseSplit(element: XmlElement): Split {
  const [min, max] = [wholeVectorOf(element.required("min")), wholeVectorOf(element.required("max"))];
  if (min.some((low, axis) => low > max[axis])) throw element.fault(`the <min> of a split is past its <max>`);
  return { original: element.required("OldId").id(), min, max };
}

/** An `<array>` of our own loader. Its attributes are the fields of the address, and its path is as it is written. */
function parseLevel(element: XmlElement): LevelEntry {
  const text = (name: string): string | undefined => element.attribute(name);
  const number = (name: string): number | undefined => (text(name) === undefined ? undefined : element.id(name));
  const flag = (name: string): true | undefined => text(name) === "true" || undefined;
  const [crop, details] = [element.child("crop"), element.child("details")];
  const address: ArrayAddress = {
    ...{ path: element.required("file").text, format: text("format") ?? "" },
    ...{ axes: text("axes"), dataset: text("dataset"), unsigned: text("unsigned"), crop: crop && wholeVectorOf(crop) },
    ...{ channel: number("channel"), timepoint: number("timepoint"), series: number("series"), level: number("level") },
    ...{ grouped: flag("grouped"), flat: flag("flat"), pagesOnly: flag("pagesOnly") },
    ...(details && { details: parseMetadata(details.text) as ArrayAddress["details"] }),
  };
  return { factors: vectorOf(element.required("factors")), address, isOffCentre: flag("isOffCentre") };
}

/** Old partitions state ranges instead of lists. They map nothing, which leaves their views to the master file's links. */
function parseIdMap(partition: XmlElement, name: string): Map<number, number> {
  const idsOf = (list: XmlElement | undefined): number[] | undefined =>
    list && (list.text === "" ? [] : list.numbers(list.text.split(/\s+/).length));
  const ids = idsOf(partition.child(name)) ?? [];
  const mapped = idsOf(partition.child(`${name}Mapped`)) ?? ids;
  if (mapped.length !== ids.length) throw partition.fault(`<${name}Mapped> must have as many ids as <${name}>`);
  return new Map(ids.map((id, i) => [id, mapped[i]]));
}

export class Lists {
  readonly setups = new List<number, Setup>();
  /**
   * The names of channels, tiles, angles and illuminations, by their `<Attributes>`, and those of listed time points.
   */
  readonly names = new List<number, string | undefined>();
  readonly missingViews = new List<string, true>();
  readonly zarrGroups = new List<string, ZarrGroup>();
  readonly fileMappings = new List<string, FileMapping>();
  readonly flatFields = new List<string, { readonly bright?: FieldImage; readonly dark?: FieldImage }>();
  readonly viewArrays = new List<string, LevelEntry[]>();
  readonly splits = new List<number, Split>();
  /** The key is the partition's path. */
  readonly partitions = new List<string, Partition>();
  #lastSetup: Setup | undefined;

  readonly handlers: XmlHandlers = {
    "ViewSetups/ViewSetup": (e) => {
      this.#lastSetup = parseSetup(e, this.#lastSetup);
      this.setups.add(e, this.#lastSetup.id, this.#lastSetup);
    },
    "ViewSetups/Attributes/*": (e) => /^(channel|tile|angle|illumination)$/i.test(e.name) && this.#addName(e),
    "Timepoints/Timepoint": (e) => this.#addName(e),
    "MissingViews/MissingView": (e) => this.missingViews.add(e, viewKeyOf(e), true),
    "zgroups/zgroup": (e) =>
      this.zarrGroups.add(e, viewKeyOf(e, e.attribute("tp") === undefined ? "timepoint" : "tp"), parseZarrGroup(e)),
    "files/FileMapping": (e) =>
      this.fileMappings.add(e, viewKeyOf(e, "timepoint", "view_setup"), {
        file: e.required("file").text,
        series: e.id("series"),
        channel: e.id("channel"),
      }),
    "FlatFields/FlatField": (e) =>
      this.flatFields.add(e, viewKeyOf(e, "Timepoint", "ViewSetup"), {
        bright: parseFieldImage(e.child("BrightImg")),
        dark: parseFieldImage(e.child("DarkImg")),
      }),
    "arrays/ViewArrays": (e) => this.viewArrays.add(e, viewKeyOf(e), e.all("array").map(parseLevel)),
    "SetupIds/SetupIdDefinition": (e) => this.splits.add(e, e.required("NewId").id(), parseSplit(e)),
    "ImageLoader/partition": (e) =>
      this.partitions.add(e, e.required("path").text, {
        timepoints: parseIdMap(e, "timepoints"),
        setups: parseIdMap(e, "setups"),
      }),
  };

  /** A name given twice changes no voxel, so the first stands. */
  #addName(element: XmlElement): void {
    const id = element.required("id").id();
    if (!this.names.in(element.parent).has(id)) this.names.add(element, id, element.child("name")?.text || undefined);
  }
}
