// The images of a TIFF without OME-XML: an ImageJ stack, the arrays that tifffile saved, or simply its pages.
import { KIB } from "../../base/format.js";
import { ONE } from "../../geometry/vector.js";
import { fitToPages, readImageJStack, readShapedStack, refuseVendorStack, taggedCalibration } from "./descriptions.js";
import type { Directory } from "./directory.js";
import { type AxisRanks, describeStack, type TiffFile, type TiffImage } from "./image.js";
import { type Page, type PageFormat, pageBytesOf, readPage } from "./page.js";
import { directoriesFrom, type Planes, pageReader, planesOf, positionOf } from "./planes.js";
import { planeCount, type Stack } from "./stack.js";

const DESCRIPTION_BYTES = 64 * KIB;

function select(planes: Planes, { first, step, count }: AxisRanks): Planes {
  const { positions } = planes;
  return {
    ...planes,
    positions:
      positions instanceof Float64Array
        ? Float64Array.from({ length: count }, (_, z) => positions[first + z * step])
        : { first: positionOf(planes, first), step: positions.step * step },
  };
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
    if (first.next < end) return undefined;
    const second = await readPage(await file.directory(first.next), format);
    if (second.format !== format || second.pixelsAt !== pixelsAt + step) return undefined;
  }
  file.checkRange(pixelsAt, count * step, `the ${count} planes of its description`);
  return { format, direct: true, positions: { first: pixelsAt, step }, maxStoredBytes };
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
  const stack = imageJ ?? readShapedStack(path, description, format);
  const calibration = stack?.calibration ?? (await taggedCalibration(first));
  // tifffile appends further arrays to a file without a word in the first description, so its pages are counted.
  const run = stack && (imageJ || first.next === 0) && (await planesInOneRun(first, pages[0], planeCount(stack)));
  if (stack && run) return { image: imageOf(path, { ...stack, calibration }, run) };
  const marksCount = !isMarkedAsPreview(first);
  // A stack that was written page by page has a description on each, and is still one image.
  const lastPage = stack && !imageJ && planeCount(stack) > 1 ? planeCount(stack) : Infinity;
  let next: Directory | undefined;
  for await (const directory of directoriesFrom(first)) {
    if (directory === first || (marksCount && isMarkedAsPreview(directory))) continue;
    if (pages.length === lastPage && (await directory.text("ImageDescription", 1)) === "{") {
      // Further planes of the same size may as well be more of this stack, so those are refused below.
      next = (await read(directory)).format === format && lastPage === stack?.extents.z ? undefined : directory;
      if (next) break;
    }
    if (!isAtMostHalf(directory, format)) pages.push(await read(directory));
  }
  if (!imageJ) await refuseVendorStack(first, description, pages.length);
  const planes = planesOf(path, pages);
  return { image: imageOf(path, { ...fitToPages(path, stack, pages.length), calibration }, planes), next };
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
  return {
    count: images.length,
    spansFiles: false,
    bytes: images.reduce((sum, { stack, channels }) => sum + 2 * KIB + 8 * (planeCount(stack) + channels.length), 0),
    image: async (series) => images[series],
    seriesIn: () => 0,
  };
}
