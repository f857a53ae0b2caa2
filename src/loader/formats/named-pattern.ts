// A pattern with named parts, such as pos{tile}_t{t}_c{c}.tif. The names of the files say what each of them holds.

import { badOption, FuseError } from "../../base/errors.js";
import { compareNaturally, formatCount, formatList } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { ascending } from "../../base/math.js";
import { unitRatio } from "../../base/units.js";
import { shiftOf, translation } from "../../geometry/affine.js";
import { perAxis, type Vec3 } from "../../geometry/vector.js";
import { kindAt, namesIn } from "../../storage/io/read.js";
import { canList } from "../../storage/io/stores.js";
import { folderOf, joinLocation, nameOf } from "../../storage/store/location.js";
import type { Catalog } from "../catalog/catalog.js";
import { catalogOfList, type ListedImage } from "../images/listed-images.js";
import { mapWithLatency } from "../images/map-with-latency.js";
import { patternOf } from "../images/planes.js";
import { physicalTransform, type StoredImage } from "../images/stored-image.js";
import { tiffImages } from "../images/tiff.js";
import { imageIn } from "./image-formats.js";

const [WORD, WHOLE, POSITION] = ["[^_.]+?", "\\d+", "[+-]?\\d+(?:\\.\\d+)?"];
const PARTS = { tile: WORD, x: POSITION, y: POSITION, z: WHOLE, c: WORD, t: WHOLE, angle: WORD, illumination: WORD };
type PartName = keyof typeof PARTS;
/** Each part makes the search for a match take longer by a factor of the name's length, at the worst. */
const MAX_PARTS = 8;

interface Found {
  readonly location: string;
  readonly parts: Readonly<Partial<Record<PartName, string>>>;
}

/** Returns the function that reads the parts from a name, given those of the folders above it. */
function matcherOf(pattern: string, step: string): (name: string, known: Found["parts"]) => Found["parts"] | undefined {
  const pieces = step.split(/\{(\w+)\}/);
  const names = pieces.filter((_, i) => i % 2 === 1).map((name) => name.toLowerCase() as PartName);
  const unknown = names.find((name) => !Object.hasOwn(PARTS, name));
  if (unknown) {
    const known = formatList(Object.keys(PARTS).map((name) => `{${name}}`));
    throw badOption(
      `${pattern}: there is no such file, and a pattern has no part {${unknown}}. The parts are ${known}.`,
    );
  }
  if (names.length > MAX_PARTS || pieces.slice(1, -1).includes(""))
    throw badOption(
      `${pattern}: a name may have ${MAX_PARTS} parts, with some text between each two. Rename the files, or list them in a table.`,
    );
  const source = pieces.map((piece, i) =>
    i % 2 === 1 ? `(${PARTS[names[i >> 1]]})` : piece.replace(/[^\w]/g, "\\$&"),
  );
  const expression = new RegExp(`^${source.join("")}$`);
  return (name, known) => {
    const values = expression.exec(name)?.slice(1);
    const parts = { ...Object.fromEntries(values?.map((value, i) => [names[i], value]) ?? []), ...known };
    return values?.every((value, i) => parts[names[i]] === value) ? parts : undefined;
  };
}

async function findFiles(pattern: string, location = pattern): Promise<Found[]> {
  if (!/\{\w+\}/.test(location)) return [{ location, parts: {} }];
  const match = matcherOf(pattern, nameOf(location));
  const found = await mapConcurrent(await findFiles(pattern, folderOf(location)), async (folder) => {
    const names = (await kindAt(folder.location)) === "folder" ? await namesIn(folder.location) : [];
    return names.sort(compareNaturally).flatMap((name) => {
      const parts = name.startsWith(".") ? undefined : match(name, folder.parts);
      return parts ? [{ location: joinLocation(folder.location, name), parts }] : [];
    });
  });
  return found.flat();
}

async function stackOf(pattern: string, planes: readonly Found[]): Promise<StoredImage> {
  if (planes.length === 1) return imageIn(planes[0].location);
  const folder = folderOf(planes[0].location);
  const name =
    planes.every(({ location }) => folderOf(location) === folder) &&
    patternOf(
      folder,
      planes.map(({ location }) => nameOf(location)),
    );
  if (!name)
    throw badOption(
      `${pattern}: the planes of a stack must lie in one folder, and differ only in {z}. Move {z} into the name of the file.`,
    );
  return (await tiffImages(joinLocation(folder, name), true))[0];
}

/** The numbers of {x} and {y} are pixels if neighbours are a tenth of a tile to a whole one apart, and else only an order. */
function placesOf(tiles: readonly Found["parts"][], size: Vec3): { offsets?: Vec3[]; cells?: Vec3[] } {
  const numbers = tiles.map(({ x = "0", y = "0" }): Vec3 => [Number(x), Number(y), 0]);
  const distinct = [0, 1].map((axis) => ascending(numbers.map((at) => at[axis])));
  const steps = distinct.map((values) =>
    values.slice(1).reduce((most, value, i) => Math.max(most, value - values[i]), 0),
  );
  if (steps.every((step, axis) => step === 0 || (step > Math.max(2, size[axis] / 10) && step <= size[axis])))
    return { offsets: numbers };
  // Stage positions jitter, so values that are far closer than a step are the same column. A missing one leaves a gap.
  const ranks = distinct.map((values, axis) => {
    const step = values
      .slice(1)
      .reduce(
        (least, value, i) => (value - values[i] > steps[axis] / 4 ? Math.min(least, value - values[i]) : least),
        Infinity,
      );
    const ranks = [0];
    for (let i = 1; i < values.length; i++) ranks.push(ranks[i - 1] + Math.round((values[i] - values[i - 1]) / step));
    return new Map(values.map((value, i) => [value, ranks[i]]));
  });
  return { cells: numbers.map((at) => perAxis((axis) => ranks[axis]?.get(at[axis]) ?? 0)) };
}

export async function openNamedPattern(pattern: string): Promise<Catalog> {
  if (!canList(pattern))
    throw badOption(`${pattern}: this server does not list its files. List them in a table of tiles.`);
  const files = await findFiles(pattern);
  if (files.length === 0) {
    const advice =
      "Check its spelling. {x}, {y}, {z} and {t} stand for numbers, and the other parts for text without _ or a dot.";
    throw new FuseError("MISSING_INPUT", `${pattern}: no file matches this pattern. ${advice}`);
  }
  const stacks = [...groupBy(files, ({ parts }) => JSON.stringify({ ...parts, z: undefined })).values()];
  const images = await mapWithLatency(pattern, stacks, (planes) => stackOf(pattern, planes));
  const keyOf = ({ tile = "", x = "", y = "" }: Found["parts"]): string => `${tile} ${y} ${x}`;
  const tiles = [...new Map(stacks.map(([{ parts }]) => [keyOf(parts), parts]))].sort(([a], [b]) =>
    compareNaturally(a, b),
  );
  const ids = new Map(tiles.map(([key], id) => [key, id]));
  const isPlacedByName = tiles.length > 1 && (files[0].parts.x ?? files[0].parts.y) !== undefined;
  const { offsets, cells } = isPlacedByName
    ? placesOf(
        tiles.map(([, parts]) => parts),
        images[0].size,
      )
    : {};
  const listed = stacks.map(([{ parts }], i): ListedImage => {
    const [image, tile] = [images[i], ids.get(keyOf(parts)) ?? 0];
    const labels = { channel: parts.c, timepoint: parts.t, angle: parts.angle, illumination: parts.illumination };
    const voxelToWorld = offsets
      ? translation(offsets[tile])
      : physicalTransform(image, unitRatio(image.unit, images[0].unit));
    return { image, tile, labels, voxelToWorld };
  });
  const catalog = catalogOfList(pattern, "pattern", listed);
  const hasPlaces =
    offsets || (!cells && new Set(listed.map(({ voxelToWorld }) => String(voxelToWorld))).size >= tiles.length);
  const advice = cells
    ? "Give their overlap, as in --overlap 10%, or let --register find it."
    : "Give their columns and rows, as in --grid 5x4 --register.";
  return {
    ...catalog,
    gridAnchor: shiftOf(catalog.views[0].voxelToWorld),
    gridCells: cells && new Map(cells.entries()),
    notices: catalog.notices.concat(offsets ? "The numbers of {x} and {y} are taken for positions in pixels." : []),
    conflictAmong: (chosen) =>
      hasPlaces || chosen.size < 2
        ? undefined
        : new FuseError(
            "BAD_INPUT",
            `${pattern}: its ${formatCount(tiles.length, "tile")} state no position. ${advice}`,
          ),
  };
}
