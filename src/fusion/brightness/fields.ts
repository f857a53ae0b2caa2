// Opens flat and dark fields, and checks them against the views.
import { FuseError } from "../../base/errors.js";
import { formatCount, formatVector } from "../../base/format.js";
import type { Box } from "../../geometry/box.js";
import { type Vec3, ZERO } from "../../geometry/vector.js";
import { type FlatField, nameOfView, type SizedView } from "../../loader/catalog/catalog.js";
import type { ArrayRef } from "../../loader/chunks/chunk.js";
import type { ArrayAddress } from "../../storage/array/chunked-array.js";
import { openArray } from "../../storage/formats/array-formats.js";
import { type JsonObject, readJson } from "../../storage/io/json.js";
import { kindAt, sizeOf, withReader } from "../../storage/io/read.js";
import { describeImage, isImage } from "../../storage/picture/array.js";
import { joinLocation } from "../../storage/store/location.js";
import { isTiff } from "../../storage/tiff/directory.js";
import { describeSeries } from "../../storage/tiff/series.js";
import type { Field } from "./corrected.js";
import { describeLights, type Lights, placeAmong } from "./field-choice.js";
import { type Summary, summarize } from "./summary.js";

export type FieldKind = "flat field" | "dark field";
export type OpenField = Field & Summary;

/** Bounds what a damaged header can make us open. No dataset has as many, so the count is refused anyway. */
const MAX_CHANNELS = 1024;
/** Matches the path of a file followed by the path of an array within it. */
const HDF5_ARRAY = /^(.*\.(?:h5|hdf5?))(?:[\\/](.+))?$/i;

/** The format of the N5 or Zarr array in a folder, if there is one. */
export async function arrayFormatAt(folder: string): Promise<"n5" | "zarr" | undefined> {
  // Zarr first: N5's own library also leaves an attributes.json in some Zarr containers.
  for (const name of ["zarr.json", ".zarray", "attributes.json"]) {
    if ((await sizeOf(joinLocation(folder, name))) !== undefined) return name === "attributes.json" ? "n5" : "zarr";
  }
  return undefined;
}

function noField(path: string, kind: FieldKind, cause?: unknown): FuseError {
  return new FuseError("MISSING_INPUT", `${path}: there is no ${kind} here. Restore it, or correct its name.`, cause);
}

function noArray(path: string, kind: FieldKind): FuseError {
  const advice = `Name the array within it, as in ${joinLocation(path, "NAME")}.`;
  return new FuseError("BAD_INPUT", `${path}: this container is not itself a ${kind}. ${advice}`);
}

function repeatedFrames(path: string, kind: FieldKind, count: number): FuseError {
  const problem = `this ${kind} has ${formatCount(count, "time point")}`;
  return new FuseError("BAD_INPUT", `${path}: ${problem}. Average repeated frames into one image.`);
}

/** An array's axes are the last ones of t, c, z, y, x. */
async function channelsOfArray(path: string, format: "n5" | "zarr", kind: FieldKind): Promise<ArrayAddress[]> {
  const read = (name: string): Promise<JsonObject | undefined> => readJson(joinLocation(path, name));
  const metadata =
    format === "n5" ? await read("attributes.json") : ((await read("zarr.json")) ?? (await read(".zarray")));
  const shape = Array.isArray(metadata?.dimensions) ? metadata.dimensions.toReversed() : metadata?.shape;
  if (!Array.isArray(shape)) throw noArray(path, kind);
  const [timepoints, channels] = [-5, -4].map((axis) => Number(shape.at(axis) ?? 1));
  if (timepoints > 1) throw repeatedFrames(path, kind, timepoints);
  return Array.from({ length: Math.max(1, Math.min(channels, MAX_CHANNELS)) }, (_, channel) => ({
    format,
    path,
    channel,
  }));
}

async function channelsOf(path: string, kind: FieldKind): Promise<ArrayAddress[]> {
  const [, container, dataset] = HDF5_ARRAY.exec(path) ?? [];
  if (container && (await kindAt(container)) === "file") {
    if (!dataset) throw noArray(path, kind);
    return [{ format: "hdf5", path: container, dataset: dataset.replaceAll("\\", "/") }];
  }
  const found = await kindAt(path);
  const format = found === "file" ? undefined : await arrayFormatAt(path);
  if (format) return channelsOfArray(path, format, kind);
  if (found === "folder") throw noArray(path, kind);
  const magic = found && (await withReader(path, (reader) => reader.read(0, new Uint8Array(Math.min(4, reader.size)))));
  if (!magic) throw noField(path, kind);
  if (magic.length < 4 || !(isTiff(magic) || isImage(magic))) {
    throw new FuseError("UNSUPPORTED", `${path}: this ${kind} is no TIFF, PNG or JPEG file. Save it as TIFF.`);
  }
  if (isImage(magic))
    return (await describeImage(path)).channels.map((_, channel) => ({ format: "image", path, channel }));
  const [{ channels, timepoints, levels }] = await describeSeries(path);
  if (timepoints > 1) throw repeatedFrames(path, kind, timepoints);
  return channels.map((_, channel) => ({ ...levels[0].address, channel }));
}

/** Each file is opened once, and each image in it is read once. */
export class Fields {
  readonly #lights: Lights;
  readonly #nextId: () => number;
  readonly #files = new Map<string, Promise<ArrayRef[]>>();
  readonly #summaries = new Map<string, Promise<Summary>>();
  /** One image is read at a time, which bounds the memory. */
  #lastRead: Promise<unknown> = Promise.resolve();

  constructor(lights: Lights, nextId: () => number) {
    this.#lights = lights;
    this.#nextId = nextId;
  }

  get paths(): Iterable<string> {
    return [...this.#files.keys()].map((path) => HDF5_ARRAY.exec(path)?.[1] ?? path);
  }

  /** The image of a file that belongs to a view. With `piece`, the view is a part of what the image covers. */
  async open(path: string, kind: FieldKind, view: SizedView, piece?: FlatField["piece"]): Promise<OpenField> {
    const opening = this.#files.get(path) ?? this.#openFile(path, kind);
    this.#files.set(path, opening);
    const channels = await opening;
    const { size } = channels[0].layout;
    const from = piece?.min ?? ZERO;
    const whole = piece ? piece.wholeSize : view.size;
    const fits = (axis: number): boolean =>
      whole ? size[axis] === whole[axis] : size[axis] >= from[axis] + view.size[axis];
    if (!fits(0) || !fits(1)) {
      const wanted = `${nameOfView(view)} has ${formatVector((whole ?? view.size).slice(0, 2))}`;
      const problem = `the ${kind} has ${formatVector(size.slice(0, 2))} pixels, but ${wanted}`;
      throw new FuseError("BAD_INPUT", `${path}: ${problem}. Record it with the same crop and binning as the views.`);
    }
    const isDeep = size[2] > 1 && fits(2);
    const count = channels.length * (isDeep ? 1 : size[2]);
    const place = placeAmong(count, view.setup, this.#lights);
    if (place === undefined) {
      const problem = `it holds ${formatCount(count, "image")}, and the dataset has ${describeLights(this.#lights.all)}`;
      const advice = `Average repeated frames into one ${kind}, or save one image for each channel and illumination.`;
      throw new FuseError("BAD_INPUT", `${path}: ${problem}. ${advice}`);
    }
    const [array, plane] = isDeep ? [channels[place], 0] : [channels[Math.floor(place / size[2])], place % size[2]];
    const box: Box = { min: [0, 0, plane], size: [size[0], size[1], isDeep ? size[2] : 1] };
    const min: Vec3 = [from[0], from[1], isDeep ? from[2] : plane];
    return { array, min, isDeep, ...(await this.#summarize(array, box, kind)) };
  }

  async #openFile(path: string, kind: FieldKind): Promise<ArrayRef[]> {
    const arrays: ArrayRef[] = [];
    for (const address of await channelsOf(path, kind)) {
      const { layout } = await openArray(address).catch((error: unknown) => {
        throw error instanceof FuseError && error.code === "MISSING_INPUT" ? noField(path, kind, error) : error;
      });
      arrays.push({ id: this.#nextId(), address, layout });
    }
    return arrays;
  }

  #summarize(array: ArrayRef, box: Box, kind: FieldKind): Promise<Summary> {
    const key = `${array.id} ${box.min} ${box.size}`;
    let summary = this.#summaries.get(key);
    if (!summary) {
      summary = this.#lastRead.then(() => summarize(array, box, kind));
      this.#lastRead = summary.catch(() => {});
      this.#summaries.set(key, summary);
    }
    return summary;
  }
}
