// Finds where the pixels of a file's pages are, and keeps that in a compact form.

import { formatNumber, formatVector } from "../../base/format.js";
import { corrupt } from "../store/read-errors.js";
import { UNCOMPRESSED } from "./compression.js";
import type { Directory, TiffHeader } from "./directory.js";
import { type Page, type PageFormat, readPage, samePixels, segmentCount } from "./page.js";
import { unsupported } from "./tile-image.js";

/** A position in the file for each plane. Most files space their pages evenly, and need no table. */
type Positions = Float64Array | { readonly first: number; readonly step: number };

export interface Planes {
  readonly format: PageFormat;
  /** If true, `positions` are those of uncompressed pixels, and if false, those of directories. A plane at 0 was never written. */
  readonly direct: boolean;
  readonly positions: Positions;
  /** The stored bytes of the largest segment. */
  readonly maxStoredBytes: number;
  readonly unwrittenSegments: number;
}

const MAX_PAGES = 1_000_000;

export function positionOf({ positions }: Planes, plane: number): number {
  return positions instanceof Float64Array ? positions[plane] : positions.first + plane * positions.step;
}

export async function* directoriesFrom(first: Directory): AsyncGenerator<Directory> {
  const { file } = first;
  const seen = new Set<number>();
  for (let directory = first; ; directory = await file.directory(directory.next)) {
    seen.add(directory.position);
    yield directory;
    if (directory.next === 0) return;
    if (file.offsetBytes === 4 && file.reader.size > 2 ** 32) {
      const problem = "it is a classic TIFF of more than 4 GiB, so its offsets may have wrapped around";
      throw unsupported(file.path, problem, "Save it again as BigTIFF, or from ImageJ.");
    }
    if (seen.has(directory.next)) throw corrupt(file.path, `its directories form a loop after page ${seen.size - 1}`);
    if (seen.size === MAX_PAGES) {
      throw unsupported(file.path, `it has more than ${formatNumber(MAX_PAGES)} pages`, "Split it into several files.");
    }
  }
}

/** Reads the pages of one file, and stops if they share their tables so as to make that take for ever. */
export function pageReader(file: TiffHeader): (directory: Directory) => Promise<Page> {
  let format: PageFormat | undefined;
  let segments = 0;
  return async (directory) => {
    const page = await readPage(directory, format);
    format = page.format;
    segments += segmentCount(format);
    if (segments > file.reader.size) throw corrupt(file.path, "it claims more strips or tiles than it has bytes");
    return page;
  };
}

export function differenceOf(first: PageFormat, second: PageFormat): string {
  const [a, b] = [first, second].map(
    (each) => `${formatVector([each.width, each.height, each.samples])} ${each.storedType}`,
  );
  return a === b ? "in their encoding" : `(${a} and ${b})`;
}

export function withPositions(planes: Omit<Planes, "positions">, table: Float64Array): Planes {
  const [first, step] = [table[0], (table[1] ?? table[0]) - table[0]];
  return {
    ...planes,
    positions: table.every((position, i) => position === first + i * step) ? { first, step } : table,
  };
}

/** An undefined page was never written. The others must have the pixels of `model`. */
export function planesOf(path: string, listed: readonly (Page | undefined)[], model: PageFormat): Planes {
  const pages = listed.filter((page) => page !== undefined);
  const odd = pages.find((page) => !samePixels(page.format, model));
  if (odd) {
    const problem = `its pages are no stack: they differ ${differenceOf(model, odd.format)}`;
    throw unsupported(path, problem, "Save each image as a file of its own.");
  }
  const direct =
    pages.every((page) => page.pixelsAt !== undefined) && (pages.length > 0 || model.compression === UNCOMPRESSED);
  const planes = {
    // Buffers are sized for the tallest strips.
    format: pages.reduce(
      (tallest, { format }) => (format.segmentHeight > tallest.segmentHeight ? format : tallest),
      model,
    ),
    direct,
    maxStoredBytes: pages.reduce((most, page) => Math.max(most, page.maxStoredBytes), 0),
    unwrittenSegments: pages.reduce((sum, page) => sum + page.unwrittenSegments, 0),
  };
  return withPositions(
    planes,
    Float64Array.from(listed, (page) => (direct ? page?.pixelsAt : page?.directoryAt) ?? 0),
  );
}
