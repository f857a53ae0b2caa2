// The images of a TIFF without OME-XML: an ImageJ stack, the arrays that tifffile saved, or simply its pages.

import { KIB } from "../../base/format.js";
import { ONE } from "../../geometry/vector.js";
import {
  continuesStack,
  fitToPages,
  orientationWarning,
  parseShaped,
  readImageJStack,
  readShapedStack,
  refuseVendorStack,
  taggedCalibration,
} from "./descriptions.js";
import { type PagedImage, readDialect } from "./dialects.js";
import type { Directory } from "./directory.js";
import { type AxisRanks, describeStack, type TiffFile, type TiffImage } from "./image.js";
import { type Page, type PageFormat, pageBytesOf, readPage, samePixels } from "./page.js";
import { directoriesFrom, type Planes, pageReader, planesOf, positionOf, withPositions } from "./planes.js";
import { planeCount, type Stack } from "./stack.js";

const DESCRIPTION_BYTES = 64 * KIB;

function select(planes: Planes, { first, step, count }: AxisRanks): Planes {
  return withPositions(
    planes,
    Float64Array.from({ length: count }, (_, z) => positionOf(planes, first + z * step)),
  );
}

function imageOf(path: string, stack: Stack, planes: Planes): TiffImage {
  return {
    ...describeStack(path, { ...stack, biased: stack.biased && planes.format.bits === 16 }, planes.format),
    files: [path],
    factors: [ONE],
    partsOf: (ranks) => [{ path, depth: ranks.count, load: async () => select(planes, ranks) }],
  };
}

/**
 * ImageJ writes all planes in one run after the first directory. The other directories follow the run, or are left
 * out if the file passes 4 GB. Other programs borrow its description for other layouts, so the second one is checked.
 */
async function planesInOneRun(first: Directory, page: Page, count: number): Promise<Planes | undefined> {
  const { file } = first;
  const { format, pixelsAt, maxStoredBytes } = page;
  if (pixelsAt === undefined || count === 1) return undefined;
  const step = pageBytesOf(format);
  const end = pixelsAt + count * step;
  const pastClassicOffsets = file.offsetBytes === 4 && end > 2 ** 32;
  if (first.next !== 0 && !pastClassicOffsets) {
    // A gap of a plane or more may hold planes that the description does not count.
    if (first.next < end || first.next >= end + step) return undefined;
    const second = await readPage(await file.directory(first.next), format);
    if (second.format !== format || second.pixelsAt !== pixelsAt + step) return undefined;
  }
  // A file that ends with its first page, or with the directory behind that, is whole, and its description is stale.
  if (first.next === 0 && (file.reader.size === pixelsAt + step || (first.position > pixelsAt && first.position < end)))
    return undefined;
  file.checkRange(pixelsAt, count * step, `the ${count} planes of its description`);
  return { format, direct: true, positions: { first: pixelsAt, step }, maxStoredBytes, unwrittenSegments: 0 };
}

function isMarkedAsPreview(directory: Directory): boolean {
  // Bit 0 is a reduced image, and bit 2 a mask.
  return (directory.integer("NewSubfileType", 0) & 0b101) !== 0 || directory.integer("SubfileType", 1) === 2;
}

function isAtMostHalf(directory: Directory, { width, height }: PageFormat): boolean {
  const [ownWidth, ownHeight] = [directory.integer("ImageWidth"), directory.integer("ImageLength")];
  return (
    ownWidth <= Math.ceil(width / 2) && ownHeight <= Math.ceil(height / 2) && ownWidth * ownHeight < width * height
  );
}

/** If every page is marked, the marks are wrong or the file is a preview and nothing else. */
async function skipPreviews(start: Directory): Promise<Directory> {
  for await (const directory of directoriesFrom(start)) if (!isMarkedAsPreview(directory)) return directory;
  return start;
}

/** The image that starts at a page, and the first page of the next one. */
async function readImage(
  first: Directory,
  description: string,
  read: (directory: Directory) => Promise<Page>,
): Promise<{ image: TiffImage; next?: Directory }> {
  const { path } = first.file;
  const pages = [await read(first)];
  const { format } = pages[0];
  const imageJ = await readImageJStack(first, description);
  const shaped = parseShaped(description);
  let stack = imageJ ?? readShapedStack(path, shaped, format);
  const calibration = stack?.calibration ?? (await taggedCalibration(first, shaped));
  const finish = (fitted: Stack, planes: Planes): TiffImage =>
    imageOf(path, { ...fitted, calibration, warning: fitted.warning ?? orientationWarning(first) }, planes);
  // ImageJ saves three 16-bit channels as one page of colours, and still counts each as an image.
  const mayCountSamples = format.samples > 1 && imageJ?.extents.c === format.samples;
  // tifffile appends further arrays to a file without a word in the first description, so its pages are counted.
  const mayBeOneRun = !mayCountSamples && (imageJ || first.next === 0);
  const run = stack && mayBeOneRun && (await planesInOneRun(first, pages[0], planeCount(stack)));
  if (stack && run) return { image: finish(stack, run) };
  const marksCount = !isMarkedAsPreview(first);
  // A stack that was written page by page has a description on each, and is still one image.
  let lastPage = stack && !imageJ && planeCount(stack) > 1 ? planeCount(stack) : Infinity;
  let next: Directory | undefined;
  for await (const directory of directoriesFrom(first)) {
    if (directory === first || (marksCount && isMarkedAsPreview(directory))) continue;
    if (stack && pages.length === lastPage && (await directory.text("ImageDescription", 1)) === "{") {
      const isAlike = samePixels((await read(directory)).format, format);
      const piece = isAlike
        ? readShapedStack(path, parseShaped(await directory.text("ImageDescription", DESCRIPTION_BYTES)), format)
        : undefined;
      next = continuesStack(stack, piece) ? undefined : directory;
      if (next) break;
      lastPage += planeCount(piece ?? stack);
    }
    if (!isAtMostHalf(directory, format)) pages.push(await read(directory));
  }
  if (!imageJ) await refuseVendorStack(first, description, pages.length);
  if (stack && mayCountSamples && pages.length !== planeCount(stack))
    stack = { ...stack, extents: { ...stack.extents, c: 1 } };
  const fitted = fitToPages(path, stack, pages.length);
  const unwritten = new Array<undefined>(planeCount(fitted) - pages.length);
  return { image: finish(fitted, planesOf(path, [...pages, ...unwritten], format)), next };
}

/** The levels of an image are used as far as they are its pages at whole factors, give or take a pixel. */
function imageOfPages(path: string, { stack, levels }: PagedImage): TiffImage {
  const formatOf = (pages: PagedImage["levels"][number]): PageFormat => (pages.find(Boolean) as Page).format;
  const full = formatOf(levels[0]);
  const usable = levels.flatMap((pages) => {
    const { width, height, samples, storedType } = formatOf(pages);
    const factor = Math.round(full.width / width);
    const fits = Math.abs(full.width / factor - width) <= 1 && Math.abs(full.height / factor - height) <= 1;
    const isAlike = pages.length === levels[0].length && samples === full.samples && storedType === full.storedType;
    return pages === levels[0] || (factor > 1 && fits && isAlike)
      ? [{ factor, planes: planesOf(path, pages, formatOf(pages)) }]
      : [];
  });
  return {
    ...imageOf(path, stack, usable[0].planes),
    factors: usable.map(({ factor }) => [factor, factor, 1]),
    partsOf: (ranks, level) => [{ path, depth: ranks.count, load: async () => select(usable[level].planes, ranks) }],
  };
}

function fileOf(images: readonly TiffImage[]): TiffFile {
  return {
    count: images.length,
    spansFiles: false,
    bytes: images.reduce((sum, { stack, channels }) => sum + 2 * KIB + 8 * (planeCount(stack) + channels.length), 0),
    image: async (series) => images[series],
    seriesIn: () => 0,
  };
}

/** Returns undefined unless the file is in one of the dialects. ImageJ keeps their tags, but not their order of pages. */
export async function readDialectFile(first: Directory, description: string): Promise<TiffFile | undefined> {
  const images = description.startsWith("ImageJ=") ? undefined : await readDialect(first, description);
  return images && fileOf(images.map((image) => imageOfPages(first.file.path, image)));
}

export async function readPlainFile(start: Directory, startDescription: string): Promise<TiffFile> {
  const read = pageReader(start.file);
  const images: TiffImage[] = [];
  const seen = new Set<number>();
  for (let first: Directory | undefined = await skipPreviews(start); first && !seen.has(first.position); ) {
    seen.add(first.position);
    const description: string =
      first === start ? startDescription : await first.text("ImageDescription", DESCRIPTION_BYTES);
    const { image, next } = await readImage(first, description, read);
    images.push(image);
    first = next;
  }
  return fileOf(images);
}
