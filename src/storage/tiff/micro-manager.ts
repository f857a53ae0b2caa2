// What Micro-Manager adds to a TIFF: an index of its planes, a summary, and JSON for each plane.

import { compareNaturally, formatCount, KIB, MIB } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { roundOffNoise } from "../../base/math.js";
import { ONE, type Vec3 } from "../../geometry/vector.js";
import { textField } from "../bytes/fields.js";
import { type JsonObject, parseObject } from "../io/json.js";
import { namesIn } from "../io/read.js";
import { canList } from "../io/stores.js";
import { parseDecimal } from "../io/text.js";
import { folderOf, joinLocation, nameOf } from "../store/location.js";
import { corrupt } from "../store/read-errors.js";
import { type Directory, TiffHeader } from "./directory.js";
import { type AxisRanks, describeStack, type TiffFile, type TiffImage } from "./image.js";
import { type Page, readPage } from "./page.js";
import { type Planes, pageReader, planesOf } from "./planes.js";
import { calibrationOf, planeIndex, positionIn, type Stack, type StackAxis } from "./stack.js";
import { type ChannelLabel, withTile } from "./tile-image.js";

const [INDEX_OFFSET_MARK, INDEX_MARK, SUMMARY_MARK] = [54773648, 3453623, 2355492];
const MAX_JSON_BYTES = 16 * MIB;

/** What is not valid counts as empty, since the pixels do not need it. */
export function parseMetadata(text: string): JsonObject {
  return parseObject(text) ?? {};
}

/** The summary follows its mark and length. Their place in the header depends on the format and its version. */
export async function readSummary(file: TiffHeader): Promise<JsonObject> {
  const header = await file.bytes(0, 40, "its header");
  const at = [12, 16, 20, 32].find((each) => file.integer(header, each, 4) === SUMMARY_MARK);
  if (at === undefined) return {};
  return parseMetadata(
    textField(await file.bytes(at + 8, Math.min(MAX_JSON_BYTES, file.integer(header, at + 4, 4)), "its summary")),
  );
}

export async function planeMetadataOf(directory: Directory): Promise<JsonObject> {
  return parseMetadata(await directory.text("MicroManagerMetadata", MAX_JSON_BYTES));
}

/** A number that may be written as text. */
export function numberIn(metadata: JsonObject, ...names: string[]): number | undefined {
  return names.map((name) => parseDecimal(String(metadata[name]))).find((value) => value !== undefined);
}

/** Turns a position of the stage into one along the camera's axes. */
export type StageToCamera = (stage: Vec3) => Vec3;

/** Returns undefined if the metadata has no affine from pixels to the stage, or one that changes nothing. */
export function stageToCameraOf(metadata: JsonObject): StageToCamera | undefined {
  const [a, b, , c, d] = String(metadata.PixelSizeAffine).split(";").map(Number);
  const scale = Math.sqrt(Math.abs(a * d - b * c));
  if (!(scale > 0) || (b === 0 && c === 0 && a === d && a > 0)) return undefined;
  // The affine also has the size of a pixel, which is exact in more digits than the stated one.
  const factor = (numberIn(metadata, "PixelSizeUm") || scale) / (a * d - b * c);
  const ratio = Math.abs(factor * scale) > 0.9 && Math.abs(factor * scale) < 1.1 ? factor : scale / (a * d - b * c);
  return ([x, y, z]) => [roundOffNoise(ratio * (d * x - b * y)) + 0, roundOffNoise(ratio * (a * y - c * x)) + 0, z];
}

export const AFFINE_NOTICE =
  "The stage positions are turned into the camera's axes by Micro-Manager's PixelSizeAffine.";

/** The same images, with their positions along the camera's axes. */
export function withCameraAxes(file: TiffFile, toCamera: StageToCamera | undefined): TiffFile {
  if (!toCamera) return file;
  return {
    ...file,
    async image(series) {
      const image = await file.image(series);
      if (!image?.stack.positions) return image;
      const positions = new Map(
        Array.from(image.stack.positions, ([time, { at, unit }]) => [time, { at: toCamera(at), unit }]),
      );
      return {
        ...image,
        stack: { ...image.stack, positions, wasMisread: true, notice: image.stack.notice ?? AFFINE_NOTICE },
      };
    },
  };
}

interface IndexedPlane extends Readonly<Record<StackAxis, number>> {
  readonly series: number;
  readonly path: string;
  readonly directoryAt: number;
}

/** Returns undefined if the file has no index. */
async function readIndex(file: TiffHeader): Promise<IndexedPlane[] | undefined> {
  const header = file.reader.size >= 40 ? await file.bytes(8, 8, "its header") : undefined;
  const at = header && file.integer(header, 0, 4) === INDEX_OFFSET_MARK ? file.integer(header, 4, 4) : 0;
  const start = at > 0 && at + 8 <= file.reader.size ? await file.bytes(at, 8, "its index") : undefined;
  if (!start || file.integer(start, 0, 4) !== INDEX_MARK) return undefined;
  const table = await file.bytes(at + 8, 20 * file.integer(start, 4, 4), "its index of planes");
  const planes = Array.from({ length: table.length / 20 }, (_, i) => {
    const [c, z, t, series, directoryAt] = [0, 4, 8, 12, 16].map((field) => file.integer(table, 20 * i + field, 4));
    return { c, z, t, series, directoryAt, path: file.path };
  });
  return planes.filter(({ directoryAt }) => directoryAt > 0);
}

function withHeader<T extends object>(path: string, use: (file: TiffHeader) => Promise<T>): Promise<T> {
  return withTile(path, async (reader) => use(await TiffHeader.open(path, reader)));
}

function labelsOf({ ChNames: names }: JsonObject): ChannelLabel[] | undefined {
  return Array.isArray(names) ? names.map((name) => ({ name: String(name) })) : undefined;
}

/** Single planes of unknown size keep their position, which --input-voxel-size can make use of. */
async function imageOf(
  planes: readonly IndexedPlane[],
  extents: Stack["extents"],
  summary: JsonObject,
): Promise<TiffImage> {
  const first = planes.reduce((least, plane) =>
    plane.t < least.t || (plane.t === least.t && plane.z < least.z) ? plane : least,
  );
  const { format, metadata } = await withHeader(first.path, async (file) => {
    const directory = await file.directory(first.directoryAt);
    return { format: (await readPage(directory)).format, metadata: await planeMetadataOf(directory) };
  });
  const pixel = { value: numberIn(metadata, "PixelSizeUm") || numberIn(summary, "PixelSize_um"), unit: "µm" };
  const calibration = pixel.value
    ? calibrationOf(pixel, pixel, { value: numberIn(summary, "z-step_um"), unit: "µm" })
    : undefined;
  const position = positionIn(
    calibration,
    [..."XYZ"].map((axis) => ({ value: numberIn(metadata, `${axis}PositionUm`), unit: "µm" })),
  );
  const timeStep = (numberIn(summary, "Interval_ms") ?? 0) / 1000 || undefined;
  const stack: Stack = {
    extents,
    order: "zct",
    calibration,
    timeStep,
    labels: labelsOf(summary),
    positions: position && new Map([[0, position]]),
    wasMisread: true,
  };
  const byRank = new Map(planes.map((plane) => [planeIndex(stack, plane), plane]));
  const listed = ({ first: start, step, count }: AxisRanks): (IndexedPlane | undefined)[] =>
    Array.from({ length: count }, (_, z) => byRank.get(start + z * step));
  return {
    ...describeStack(first.path, stack, format),
    files: [...new Set(planes.map(({ path }) => path))],
    factors: [ONE],
    partsOf(ranks) {
      const runs: { path: string; planes: (IndexedPlane | undefined)[] }[] = [];
      for (const plane of listed(ranks)) {
        const path = plane?.path ?? runs.at(-1)?.path ?? first.path;
        if (runs.at(-1)?.path !== path) runs.push({ path, planes: [] });
        runs[runs.length - 1].planes.push(plane);
      }
      const load = ({ path, planes: own }: (typeof runs)[number]): Promise<Planes> =>
        withHeader(path, async (file) => {
          const [read, pages] = [pageReader(file), [] as (Page | undefined)[]];
          for (const plane of own) pages.push(plane && (await read(await file.directory(plane.directoryAt))));
          return planesOf(path, pages, format);
        });
      return runs.map((run) => ({
        path: run.path,
        depth: run.planes.length,
        unlisted: run.planes.filter((plane) => !plane).length,
        load: () => load(run),
      }));
    },
  };
}

/** Reads an MMStack by its index, with the other files of its acquisition. It returns undefined if it has no index. */
export async function readIndexedStack(first: Directory): Promise<TiffFile | undefined> {
  const { file } = first;
  const own = await readIndex(file);
  if (!own?.length) return undefined;
  const [folder, prefix] = [folderOf(file.path), /^.*MMStack/.exec(nameOf(file.path))?.[0]];
  const names =
    prefix && canList(folder)
      ? (await namesIn(folder)).filter(
          (name) => name.startsWith(prefix) && /\.tiff?$/i.test(name) && name !== nameOf(file.path),
        )
      : [];
  const others = await mapConcurrent(names.sort(compareNaturally), (name) =>
    withHeader(joinLocation(folder, name), async (each) => (await readIndex(each)) ?? []),
  );
  const planes = [own, ...others].flat();
  const [z, c, t, count] = (["z", "c", "t", "series"] as const).map((axis) =>
    planes.reduce((most, plane) => Math.max(most, plane[axis] + 1), 1),
  );
  if (z * c * t * count > 1000 * planes.length)
    throw corrupt(file.path, `its index places ${formatCount(planes.length, "plane")} among ${z * c * t * count}`);
  const [bySeries, summary] = [groupBy(planes, ({ series }) => series), await readSummary(file)];
  const images = new Map<number, Promise<TiffImage>>();
  const indexed: TiffFile = {
    count,
    spansFiles: others.length > 0,
    bytes: 2 * KIB * count + 160 * planes.length,
    async image(series) {
      const members = bySeries.get(series);
      if (members && !images.has(series)) images.set(series, imageOf(members, { z, c, t }, summary));
      return images.get(series);
    },
    seriesIn: (path) => planes.find((plane) => plane.path === path)?.series ?? 0,
  };
  return withCameraAxes(indexed, stageToCameraOf(await planeMetadataOf(first)));
}
