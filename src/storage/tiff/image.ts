// What the kinds of TIFF have in common: images, whose planes lie in one file or in many.
import { formatNumber } from "../../base/format.js";
import type { Vec3 } from "../../geometry/vector.js";
import { checkExtent } from "../array/chunked-array.js";
import { voxelTypeOf } from "../array/stored-types.js";
import { corrupt } from "../store/read-errors.js";
import type { PageFormat } from "./page.js";
import type { Planes } from "./planes.js";
import type { Stack } from "./stack.js";
import { RGB, type TileImage, UNLABELLED } from "./tile-image.js";

const MAX_CHANNELS = 65_536;

/** Some planes by their rank in a stack's order. */
export interface AxisRanks {
  readonly first: number;
  readonly step: number;
  readonly count: number;
}

/** Planes of an array that follow one another, in one file. */
export interface Part {
  readonly path: string;
  readonly depth: number;
  /** How many of them the description gives no page. */
  readonly unlisted?: number;
  /** Reads and checks the directories of these planes. */
  load(): Promise<Planes>;
}

export interface TiffImage extends TileImage {
  readonly stack: Stack;
  /** The files that hold the image's planes. */
  readonly files: readonly string[];
  /** How much coarser each level is, finest first. */
  readonly factors: readonly Vec3[];
  partsOf(ranks: AxisRanks, level: number): Part[];
  /** Whether the description lists any of these planes. It is absent if it lists all planes of the image. */
  listsAny?(ranks: AxisRanks): boolean;
}

/** The images that one description speaks of. */
export interface TiffFile {
  readonly count: number;
  /** Whether any plane lies in another file than the description. */
  readonly spansFiles: boolean;
  /** The memory that keeping this description takes. */
  readonly bytes: number;
  /** Returns an image by its series number. An image of which only metadata was saved is undefined. */
  image(series: number): Promise<TiffImage | undefined>;
  /** The first series that has a plane in a file. */
  seriesIn(path: string): number;
}

export type PlaneForm = Pick<PageFormat, "width" | "height" | "storedType" | "samples" | "isRgb">;

export function describeStack(path: string, stack: Stack, form: PlaneForm): TileImage & { readonly stack: Stack } {
  const { width, height, samples, isRgb } = form;
  const size: Vec3 = [width, height, stack.extents.z];
  const dataType = stack.biased && form.storedType === "uint16" ? "int16" : voxelTypeOf(form.storedType);
  checkExtent(path, size, 1, dataType);
  const length = stack.extents.c * samples;
  if (length > MAX_CHANNELS) throw corrupt(path, `it claims ${formatNumber(length)} channels`);
  const channels = Array.from({ length }, (_, i) => (isRgb ? RGB[i % samples] : stack.labels?.[i]) ?? UNLABELLED);
  return { stack, size, dataType, channels, timepoints: stack.extents.t, calibration: stack.calibration };
}
