// The images of an OME-TIFF. No file is opened before its planes are wanted: a set may have tens of thousands.

import { isDataType } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { formatCount, formatNumber, KIB, MIB } from "../../base/format.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { ONE, perAxis, type Vec3 } from "../../geometry/vector.js";
import { versionOf } from "../io/read.js";
import { corrupt } from "../store/read-errors.js";
import { type Directory, TiffHeader } from "./directory.js";
import { type AxisRanks, describeStack, type Part, type PlaneForm, type TiffFile, type TiffImage } from "./image.js";
import { integerOf, type OmeDocument, type OmeImage, stackOf } from "./ome-xml.js";
import { type Page, readPage } from "./page.js";
import { directoriesFrom, type Planes, pageReader, planesOf } from "./planes.js";
import { planeCount, planeIndex, type Stack } from "./stack.js";
import { withTile } from "./tile-image.js";

const MAX_PLANES = 4_000_000;
const MAX_LEVELS = 32;

/** Where the directories of a file are. */
const chains = lruCache<string, Float64Array>(MIB, (positions) => positions.byteLength + KIB);

async function chainOf(file: TiffHeader): Promise<Float64Array> {
  const version = (await versionOf(file.path)) ?? file.path;
  const known = chains.get(version);
  if (known) return known;
  const positions: number[] = [];
  for await (const { position } of directoriesFrom(await file.directory(file.firstDirectoryAt)))
    positions.push(position);
  return remember(chains, version, Float64Array.from(positions));
}

async function positionsOf(file: TiffHeader, pages: readonly number[]): Promise<number[]> {
  const needed = 1 + pages.reduce((a, b) => Math.max(a, b));
  const chain = needed === 1 ? [file.firstDirectoryAt] : await chainOf(file);
  if (needed <= chain.length) return pages.map((page) => chain[page]);
  throw corrupt(
    file.path,
    `it has ${formatCount(chain.length, "page")}, but its OME description needs ${needed} for its planes`,
  );
}

function loadPlanes(path: string, pageNumbers: readonly number[], level: number): Promise<Planes> {
  return withTile(path, async (reader) => {
    const file = await TiffHeader.open(path, reader);
    const read = pageReader(file);
    const pages: Page[] = [];
    for (const position of await positionsOf(file, pageNumbers)) {
      const full = await file.directory(position);
      pages.push(
        await read(level === 0 ? full : await file.directory((await full.integers("SubIFDs", level - 1, 1))[0])),
      );
    }
    return planesOf(path, pages);
  });
}

/** The levels below a page, for as long as each is the page at whole factors, give or take a pixel. */
async function pyramidOf(directory: Directory, full: Vec3): Promise<Vec3[]> {
  const factors = [ONE];
  let finer = full;
  for (const position of await directory.integers("SubIFDs", 0, Math.min(MAX_LEVELS, directory.count("SubIFDs")))) {
    const level = await directory.file.directory(position);
    const size: Vec3 = [level.integer("ImageWidth"), level.integer("ImageLength"), 1];
    const steps = perAxis((axis) => Math.round(finer[axis] / size[axis]));
    const own = perAxis((axis) => factors[factors.length - 1][axis] * steps[axis]);
    const fits = size.every((extent, axis) => extent > 0 && Math.abs(extent - full[axis] / own[axis]) <= 1);
    if (!fits || steps[0] * steps[1] <= 1) break;
    factors.push(own);
    finer = size;
  }
  return factors;
}

interface FirstPlane {
  readonly form: PlaneForm;
  readonly factors: readonly Vec3[];
}

/** What the description says of the planes, for an image whose first one cannot be looked at. */
function statedPlane(path: string, { pixels, channels }: OmeImage): FirstPlane | undefined {
  const [width, height] = ["SizeX", "SizeY"].map((name) => integerOf(path, pixels, name, 0));
  const samples = Math.min(1024, integerOf(path, channels[0] ?? {}, "SamplesPerPixel", 1)) || 1;
  const dataType = pixels.Type === "float" ? "float32" : pixels.Type === "double" ? "float64" : pixels.Type;
  if (!isDataType(dataType) || width * height === 0) return undefined;
  return { form: { width, height, storedType: dataType, samples, isRgb: samples === 3 }, factors: [ONE] };
}

function readStoredPlane(holder: string, page: number): Promise<FirstPlane> {
  return withTile(holder, async (reader) => {
    const file = await TiffHeader.open(holder, reader);
    const directory = await file.directory((await positionsOf(file, [page]))[0]);
    const { format } = await readPage(directory);
    return { form: format, factors: await pyramidOf(directory, [format.width, format.height, 1]) };
  });
}

/** An image that is absent, or a thumbnail in JPEG, must not hide the others. It fails when its planes are wanted. */
async function readFirstPlane(path: string, image: OmeImage): Promise<FirstPlane> {
  const [{ file, page }] = image.runs;
  try {
    return await readStoredPlane(file, page);
  } catch (error) {
    const canWait = error instanceof FuseError && (error.code === "MISSING_INPUT" || error.code === "UNSUPPORTED");
    const stated = canWait && statedPlane(path, image);
    if (stated) return stated;
    throw error;
  }
}

/** The runs in order, with the rank of the first plane of each. Together they must hold each plane once. */
function startsOf(path: string, stack: Stack, { runs }: OmeImage): { starts: number[]; runs: OmeImage["runs"] } {
  const planes = planeCount(stack);
  if (planes > MAX_PLANES) throw corrupt(path, `its OME description speaks of ${formatNumber(planes)} planes`);
  const ranked = runs.map((run) => {
    const { z, c, t } = run;
    if (z < stack.extents.z && c < stack.extents.c && t < stack.extents.t)
      return { run, start: planeIndex(stack, run) };
    throw corrupt(
      path,
      `its OME description places a page at z ${z}, channel ${c}, time point ${t}, outside the image`,
    );
  });
  ranked.sort((a, b) => a.start - b.start);
  for (const [i, { run, start }] of ranked.entries()) {
    const room = (ranked[i + 1]?.start ?? planes) - start;
    if (ranked[0].start > 0 || (run.count ?? room) < room) {
      throw corrupt(path, `its OME description speaks of ${planes} planes, and not all have a page`);
    }
    if (i + 1 < ranked.length && (room === 0 || (run.count ?? room) > room)) {
      throw corrupt(path, "its OME description gives one plane several pages");
    }
  }
  return { starts: ranked.map(({ start }) => start), runs: ranked.map(({ run }) => run) };
}

async function readImage(path: string, image: OmeImage): Promise<TiffImage> {
  const { form, factors } = await readFirstPlane(path, image);
  const stack = stackOf(path, image, form.samples);
  const { starts, runs } = startsOf(path, stack, image);
  return {
    ...describeStack(path, stack, form),
    files: [...new Set(runs.map(({ file }) => file))],
    factors,
    partsOf({ first, step, count }: AxisRanks, level: number): Part[] {
      const groups: { file: string; pages: number[] }[] = [];
      for (let z = 0, at = 0; z < count; z++) {
        const rank = first + z * step;
        while (starts[at + 1] <= rank) at++;
        const { file, page } = runs[at];
        if (groups.at(-1)?.file !== file) groups.push({ file, pages: [] });
        groups[groups.length - 1].pages.push(page + rank - starts[at]);
      }
      return groups.map(({ file, pages }) => ({
        path: file,
        depth: pages.length,
        load: () => loadPlanes(file, pages, level),
      }));
    },
  };
}

export function omeFile(path: string, { images }: OmeDocument): TiffFile {
  if (images.every(({ runs }) => runs.length === 0)) throw corrupt(path, "its OME description gives it no planes");
  const read: { readonly version?: string; readonly image: TiffImage }[] = [];
  const runs = images.flatMap((image) => image.runs);
  return {
    count: images.length,
    spansFiles: runs.some(({ file }) => file !== path),
    bytes: 2 * KIB * images.length + 256 * runs.length,
    async image(series: number): Promise<TiffImage | undefined> {
      const stated: OmeImage | undefined = images[series];
      if (!stated?.runs.length) return undefined;
      const version = await versionOf(stated.runs[0].file);
      if (!read[series] || read[series].version !== version)
        read[series] = { version, image: await readImage(path, stated) };
      return read[series].image;
    },
    seriesIn: (member) =>
      Math.max(
        0,
        images.findIndex((image) => image.runs.some(({ file }) => file === member)),
      ),
  };
}
