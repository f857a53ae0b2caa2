// The images of an OME-TIFF. No file is opened before its planes are wanted: a set may have tens of thousands.

import { isDataType } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { formatNumber, KIB, MIB } from "../../base/format.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { ONE, perAxis, type Vec3 } from "../../geometry/vector.js";
import { versionOf } from "../io/read.js";
import { corrupt } from "../store/read-errors.js";
import { orientationWarning } from "./descriptions.js";
import { type Directory, TiffHeader } from "./directory.js";
import { type AxisRanks, describeStack, type Part, type PlaneForm, type TiffFile, type TiffImage } from "./image.js";
import { stackOf } from "./ome-stack.js";
import type { Run } from "./ome-xml.js";
import { integerOf, type OmeDocument, type OmeImage } from "./ome-xml.js";
import { type Page, readPage } from "./page.js";
import { directoriesFrom, type Planes, pageReader, planesOf } from "./planes.js";
import { planeCount, planeIndex, type Stack } from "./stack.js";
import { withTile } from "./tile-image.js";

const MAX_PLANES = 4_000_000;
const MAX_LEVELS = 32;
/** The page number of a plane that the description gives no page. */
const NO_PAGE = -1;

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

/** A file whose chain of directories ends properly before a page was not cut short. That page was never written. */
async function positionsOf(file: TiffHeader, pages: readonly number[]): Promise<(number | undefined)[]> {
  const chain = pages.every((page) => page <= 0) ? [file.firstDirectoryAt] : await chainOf(file);
  return pages.map((page) => chain[page]);
}

function readPages(path: string, pageNumbers: readonly number[], level: number): Promise<(Page | undefined)[]> {
  return withTile(path, async (reader) => {
    const file = await TiffHeader.open(path, reader);
    const read = pageReader(file);
    const pages: (Page | undefined)[] = [];
    for (const position of await positionsOf(file, pageNumbers)) {
      const full = position === undefined ? undefined : await file.directory(position);
      const own = full && level > 0 ? await file.directory((await full.integers("SubIFDs", level - 1, 1))[0]) : full;
      pages.push(own && (await read(own)));
    }
    return pages;
  });
}

/** Where none of the pages was written, the image's first page gives their format. */
async function loadPlanes(path: string, pageNumbers: readonly number[], level: number, first: Run): Promise<Planes> {
  const pages = await readPages(path, pageNumbers, level);
  const model = pages.find(Boolean) ?? (await readPages(first.file, [first.page], level))[0];
  if (!model) throw corrupt(first.file, "it has changed since it was opened");
  return planesOf(path, pages, model.format);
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
  readonly warning?: string;
}

/** What the description says of the planes, for an image whose first one cannot be looked at. */
function statedPlane(path: string, { pixels, channels }: OmeImage): FirstPlane | undefined {
  const [width, height] = ["SizeX", "SizeY"].map((name) => integerOf(path, pixels, name, 0));
  const samples = Math.min(1024, integerOf(path, channels[0] ?? {}, "SamplesPerPixel", 1)) || 1;
  const dataType = pixels.Type === "float" ? "float32" : pixels.Type === "double" ? "float64" : pixels.Type;
  if (!isDataType(dataType) || width * height === 0) return undefined;
  return { form: { width, height, storedType: dataType, samples, isRgb: samples === 3 }, factors: [ONE] };
}

/** Returns undefined if the page was never written. */
async function readStoredPlane(holder: string, page: number): Promise<FirstPlane | undefined> {
  const [plane] = await withTile(holder, async (reader): Promise<FirstPlane[]> => {
    const file = await TiffHeader.open(holder, reader);
    const [position] = await positionsOf(file, [page]);
    if (position === undefined) return [];
    const directory = await file.directory(position);
    const { format } = await readPage(directory);
    const factors = await pyramidOf(directory, [format.width, format.height, 1]);
    return [{ form: format, factors, warning: orientationWarning(directory) }];
  });
  return plane;
}

/** An image that is absent, or a thumbnail in JPEG, must not hide the others. It fails when its planes are wanted. */
async function readFirstPlane(path: string, image: OmeImage): Promise<FirstPlane | undefined> {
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

/** A run, with the ranks of its first plane and of the one after its last. */
interface RankedRun {
  readonly run: Run;
  readonly start: number;
  readonly end: number;
}

/** Returns the runs in order. They may leave gaps, but must not give a plane twice. */
function rankRuns(path: string, stack: Stack, { runs }: OmeImage): RankedRun[] {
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
  return ranked.map(({ run, start }, i) => {
    const room = (ranked[i + 1]?.start ?? planes) - start;
    if (i + 1 < ranked.length && (room === 0 || (run.count ?? room) > room)) {
      throw corrupt(path, "its OME description gives one plane several pages");
    }
    return { run, start, end: start + Math.min(room, run.count ?? room) };
  });
}

function runAt(runs: readonly RankedRun[], rank: number): RankedRun | undefined {
  let [low, high] = [0, runs.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (runs[middle].end <= rank) low = middle + 1;
    else high = middle;
  }
  return runs[low]?.start <= rank ? runs[low] : undefined;
}

async function readImage(path: string, image: OmeImage): Promise<TiffImage | undefined> {
  const firstPlane = await readFirstPlane(path, image);
  if (!firstPlane) return undefined;
  const { form, factors, warning } = firstPlane;
  const stack = stackOf(path, image, form.samples);
  const runs = rankRuns(path, stack, image);
  const ranksOf = ({ first, step, count }: AxisRanks): number[] =>
    Array.from({ length: count }, (_, z) => first + z * step);
  const listsAll = runs.reduce((sum, { start, end }) => sum + end - start, 0) === planeCount(stack);
  return {
    ...describeStack(path, { ...stack, warning: stack.warning ?? warning }, form),
    files: [...new Set(runs.map(({ run }) => run.file))],
    factors,
    listsAny: listsAll ? undefined : (ranks) => ranksOf(ranks).some((rank) => runAt(runs, rank)),
    partsOf(ranks: AxisRanks, level: number): Part[] {
      const groups: { file: string; pages: number[] }[] = [];
      for (const rank of ranksOf(ranks)) {
        const found = runAt(runs, rank);
        const file = found?.run.file ?? groups.at(-1)?.file ?? image.runs[0].file;
        if (groups.at(-1)?.file !== file) groups.push({ file, pages: [] });
        groups[groups.length - 1].pages.push(found ? found.run.page + rank - found.start : NO_PAGE);
      }
      return groups.map(({ file, pages }) => ({
        path: file,
        depth: pages.length,
        unlisted: pages.filter((page) => page === NO_PAGE).length,
        load: () => loadPlanes(file, pages, level, image.runs[0]),
      }));
    },
  };
}

export function omeFile(path: string, { images }: OmeDocument): TiffFile {
  if (images.every(({ runs }) => runs.length === 0)) throw corrupt(path, "its OME description gives it no planes");
  const read: { readonly version?: string; readonly image: TiffImage | undefined }[] = [];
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
