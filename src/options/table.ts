// Every option of a fusion. The flags, their help, the library's types, the check that a command continues the same job
// and the settings in the output's metadata all come from this table.

import { DATA_TYPE_NAMES } from "../base/data-type.js";
import { GRID_ORDERS } from "../loader/catalog/arrangement.js";
import { MAX_THREADS } from "../loader/fetch/fetchers.js";
import { FORMATS } from "../output/formats/names.js";
import { INTERPOLATIONS, type Job } from "../output/volume/job.js";
import { CODEC_NAMES } from "../storage/codecs/registry.js";
import { fusionText } from "./fusion-choice.js";
import type { Parser } from "./parsers.js";
import * as parse from "./parsers.js";

export interface Option {
  /** The heading in the help. `fuse view` and `fusedSource` take the options of Selection, Fusion and Brightness. */
  readonly group:
    | "Input"
    | "Tiles"
    | "Registration"
    | "Output"
    | "Selection"
    | "Fusion"
    | "Brightness"
    | "Storage"
    | "Resources";
  readonly help: string;
  /** The default, as the help shows it. */
  readonly byDefault?: string;
  readonly parse: Parser<unknown>;
  /**
   * How the option changes the output. A function returns what it comes down to in a job, and a job is not continued
   * with a value that has another effect. "input" means that it names input, whose content is compared instead.
   */
  readonly effect: ((job: Job) => unknown) | "input" | "none";
  /**
   * By default the flag takes a value and its last use counts, so that a script's defaults can be overridden. The
   * values of a "repeatable" flag add up. A "switch" has no value. "none" is for an option without a flag of its own.
   */
  readonly flag?: "repeatable" | "switch" | "none";
  readonly alias?: string;
  /** What the output's metadata records, from the value that was given. By default it is what `effect` returns. */
  readonly record?: (asked: unknown) => unknown;
}

const extentOf = ({ grid }: Job): unknown => [grid.origin, grid.size];
const stepOf = ({ grid }: Job): unknown => grid.step;
/** The metadata states the grid once, so an option that shapes it is recorded as it was given, or not at all. */
const ON_GRID = { record: (): unknown => undefined } as const;
const AS_GIVEN = { record: (asked: unknown): unknown => asked } as const;
const AS_GIVEN_OR_ALL = { record: (asked: unknown): unknown => asked ?? "all" } as const;
const SWITCH = { flag: "switch", parse: parse.yesOrNo } as const;
const GEOMETRY = { group: "Fusion", ...AS_GIVEN, effect: extentOf } as const;
const IDS = { group: "Selection", flag: "repeatable", parse: parse.ids, byDefault: "all" } as const;

function fusionOf(job: Job): unknown {
  const types = job.channels.map(({ fusion }) => fusion ?? job.fusion);
  return new Set(types).size === 1 ? types[0] : types;
}

const MODELS = ["translation", "rigid", "affine"] as const;
export type RegistrationModel = (typeof MODELS)[number];
/** These options move views, and a job compares the views' transforms. */
const TILES = { group: "Tiles", effect: "input" } as const;
const REGISTRATION = { group: "Registration", effect: "input" } as const;

export const OPTIONS = {
  input: { group: "Input", help: "The dataset", flag: "none", parse: parse.path, effect: "input" },
  data: {
    group: "Input",
    help: "Where the voxels of an XML or tile configuration are now",
    byDefault: "as stated, or beside it",
    parse: parse.path,
    effect: "input",
  },
  anonymous: { group: "Input", help: "Read public S3 buckets without credentials", ...SWITCH, effect: "none" },

  scene: {
    ...TILES,
    help: "One specimen of a file that holds several: a number from 0, or a name",
    parse: parse.numberOrName,
  },
  inputVoxelSize: {
    ...TILES,
    help: "For input that states none, or a wrong one: 0.5,0.5,2um",
    byDefault: "as stated",
    parse: parse.voxelSize,
  },
  grid: { ...TILES, help: "Columns x rows of files that state no position, such as 5x4", parse: parse.grid },
  overlap: {
    ...TILES,
    help: "The overlap in that grid, such as 10%",
    byDefault: "found by registration",
    parse: parse.overlap,
  },
  gridOrder: { ...TILES, help: GRID_ORDERS.join(", "), byDefault: "rows, or found", parse: parse.oneOf(GRID_ORDERS) },
  flipStage: {
    ...TILES,
    help: "Stage axes that run against the camera's: x,y,z",
    byDefault: "none, or found",
    flag: "repeatable",
    parse: parse.axes,
  },
  swapStageXy: { ...TILES, help: "The stage's x runs along the camera's y", ...SWITCH },

  register: { ...REGISTRATION, help: "Align the tiles and angles first", ...SWITCH },
  method: {
    ...REGISTRATION,
    help: "tiles, to correlate their overlaps, or points, to match beads and nuclei",
    byDefault: "points for several angles",
    parse: parse.oneOf(["tiles", "points"]),
  },
  model: {
    ...REGISTRATION,
    help: `What may change: ${MODELS.join(", ")}`,
    byDefault: "translation for tiles, and the simplest that fits for points",
    parse: parse.oneOf(MODELS),
  },
  registerChannel: {
    ...REGISTRATION,
    help: "The channel that is compared; the others follow",
    byDefault: "all",
    flag: "repeatable",
    parse: parse.ids,
  },
  maxShift: {
    ...REGISTRATION,
    help: "How far a tile may be from its stage position, in voxels: N or x,y,z",
    byDefault: "found from the data",
    parse: parse.vector("a number of voxels, 0 or more", (n) => n >= 0),
  },
  alignChannels: { ...REGISTRATION, help: "Correct chromatic shift", ...SWITCH },
  alignTimepoints: { ...REGISTRATION, help: "Correct drift", ...SWITCH },
  report: {
    group: "Registration",
    help: "Where to save the report, as FILE.html",
    byDefault: "beside the XML",
    parse: parse.path,
    effect: "none",
  },

  output: {
    group: "Output",
    help: "The folder or file to write",
    byDefault: "fused.ome.zarr",
    alias: "o",
    parse: parse.path,
    effect: "none",
  },
  format: {
    group: "Output",
    help: FORMATS.join(", "),
    byDefault: "by suffix",
    parse: parse.oneOf(FORMATS),
    effect: (job) => job.format,
  },
  project: {
    group: "Output",
    help: "Write a projection instead of the volume: max, mean or min, with :x, :y or :z",
    parse: parse.projection,
    ...AS_GIVEN,
    effect: (job) => [job.projection, extentOf(job)],
  },
  preview: { group: "Output", help: "Save projections of the result as FILE.png", parse: parse.path, effect: "none" },
  overwrite: {
    group: "Output",
    help: "Replace what an earlier run wrote, instead of continuing it",
    ...SWITCH,
    effect: "none",
  },

  channel: {
    ...IDS,
    help: "Channels, as a comma list of ids, ranges such as 0-9, or names",
    effect: (job) => job.channels.map(({ id }) => id),
  },
  timepoint: { ...IDS, help: "Time points, in the same way", effect: (job) => job.timepoints },
  tile: { ...IDS, help: "Tiles, in the same way", ...AS_GIVEN_OR_ALL, effect: extentOf },
  angle: { ...IDS, help: "Angles, in the same way", ...AS_GIVEN_OR_ALL, effect: extentOf },
  illumination: {
    ...IDS,
    help: "Illuminations; best for the sharper one of each tile, or blend to fade between them",
    parse: parse.illuminations,
    ...AS_GIVEN_OR_ALL,
    effect: (job) => [extentOf(job), job.brightness?.illuminations !== undefined, job.brightness?.fades !== undefined],
  },
  excludeView: {
    group: "Selection",
    help: "Drop the view t,s (time point, setup); repeatable",
    flag: "repeatable",
    parse: parse.viewIds,
    ...AS_GIVEN,
    effect: extentOf,
  },
  boundingBox: {
    group: "Selection",
    help: "A name in the XML, or x0,y0,z0,x1,y1,z1 in world units or with a unit such as um, inclusive",
    byDefault: "everything",
    parse: parse.boxOrName,
    ...AS_GIVEN,
    effect: extentOf,
  },

  fusion: {
    group: "Fusion",
    help: "blend, average, max, first, last, closest, content or blend-content; or by channel: 0=blend,1=max",
    byDefault: "blend",
    flag: "repeatable",
    parse: fusionText,
    effect: fusionOf,
  },
  nonRigid: {
    group: "Fusion",
    help: "Warp the views by the matched interest points of this label; repeatable",
    flag: "repeatable",
    parse: parse.labels,
    effect: (job) => job.nonRigid,
  },
  interpolation: {
    group: "Fusion",
    help: "linear, or nearest for label images",
    byDefault: "linear",
    parse: parse.oneOf(INTERPOLATIONS),
    effect: (job) => job.interpolation ?? "linear",
  },
  ignoreZeros: {
    group: "Fusion",
    help: "Take voxels of value 0 for no data; --no-ignore-zeros keeps them",
    byDefault: "if views are padded",
    ...SWITCH,
    effect: (job) => job.ignoreZeros ?? false,
  },
  masks: {
    group: "Fusion",
    help: "Write where there is data, instead of the voxels",
    ...SWITCH,
    effect: (job) => job.masks ?? false,
  },
  maskOffset: {
    group: "Input",
    help: "How far a mask reaches beyond its view, as in BigStitcher-Spark's commands",
    flag: "none",
    parse: parse.vector("a number", () => true),
    effect: (job) => job.maskOffset,
  },
  blendRange: {
    group: "Fusion",
    help: "Width of the ramp in output voxels: N or x,y,z",
    byDefault: "40",
    parse: parse.vector("a number of voxels, 0 or more", (n) => n >= 0),
    effect: (job) => job.blendRange,
  },
  dtype: {
    group: "Fusion",
    help: "(u)int8, (u)int16, (u)int32, float32 or float64",
    byDefault: "the input's",
    parse: parse.oneOf(DATA_TYPE_NAMES),
    effect: (job) => job.dataType,
  },
  minIntensity: {
    group: "Fusion",
    help: "The value that becomes 0, or a percentile such as 0.1%; one, or one for each channel",
    parse: parse.intensities,
    effect: (job) => job.channels.map(({ range }) => range?.[0] ?? 0),
  },
  maxIntensity: {
    group: "Fusion",
    help: "The value that becomes the type's largest, or a percentile; one, or one for each channel",
    parse: parse.intensities,
    effect: (job) => job.channels.map(({ range }) => range?.[1]),
  },
  background: {
    group: "Fusion",
    help: "The value where no view covers",
    byDefault: "0; white for bright RGB",
    parse: parse.numberIn("a number", () => true),
    effect: (job) => job.background ?? 0,
  },
  voxelSize: {
    ...GEOMETRY,
    help: "The output's voxel size: 25um or x,y,z",
    byDefault: "from the input",
    parse: parse.voxelSize,
    effect: stepOf,
  },
  inputOrientation: {
    ...GEOMETRY,
    help: "The sides at which the input's z, y and x begin, as in brainglobe: asr",
    parse: parse.orientation,
    effect: ({ grid }) => [grid.orientation, grid.origin],
  },
  orientation: {
    ...GEOMETRY,
    help: "The same for the output",
    byDefault: "unchanged",
    parse: parse.orientation,
    effect: ({ grid }) => grid.orientation,
  },
  deskew: {
    ...GEOMETRY,
    help: "The angle of an oblique scan, in degrees",
    parse: parse.numberIn(
      "an angle in degrees between -180 and 180, other than 0",
      (n) => Math.abs(n) >= 1 && Math.abs(n) <= 179,
    ),
  },
  deskewAxis: {
    ...GEOMETRY,
    help: "The axis along which its planes move: x or y",
    byDefault: "y",
    parse: parse.oneOf(["x", "y"]),
  },
  coverslip: { ...GEOMETRY, help: "Turn the direction of that scan into the xy plane", ...SWITCH },
  preserveAnisotropy: {
    group: "Fusion",
    help: "Keep the coarser z step; --no-preserve-anisotropy resamples it",
    byDefault: "unless views are tilted",
    ...SWITCH,
    ...ON_GRID,
    effect: stepOf,
  },
  anisotropyFactor: {
    group: "Fusion",
    help: "The z step, as a multiple of the xy step",
    parse: parse.numberIn("a positive number", (n) => n > 0),
    ...ON_GRID,
    effect: stepOf,
  },
  downsample: {
    group: "Fusion",
    help: "A coarser grid: F or x,y,z",
    byDefault: "1",
    parse: parse.vector("a factor of 1 or more", (n) => n >= 1),
    ...AS_GIVEN,
    effect: stepOf,
  },

  flatField: {
    group: "Brightness",
    help: "An image of even light: FILE, CHANNEL=FILE or CHANNEL:ILLUMINATION=FILE; repeatable. auto estimates it",
    flag: "repeatable",
    parse: parse.paths,
    effect: "input",
  },
  darkField: {
    group: "Brightness",
    help: "An image without light, given like --flat-field",
    flag: "repeatable",
    parse: parse.paths,
    effect: "input",
  },
  intensityCoefficients: {
    group: "Brightness",
    help: "The N5, Zarr or HDF5 with BigStitcher's grids of gains and offsets",
    parse: parse.path,
    effect: "input",
  },
  intensityGroup: {
    group: "Brightness",
    help: "The group of those grids",
    byDefault: "the root",
    parse: parse.pathOrRoot,
    effect: "input",
  },
  intensityDataset: {
    group: "Brightness",
    help: "The name of each grid",
    byDefault: "intensity",
    parse: parse.path,
    effect: "input",
  },
  intensityAdjustments: { group: "Brightness", help: "Apply the XML's gains and offsets", ...SWITCH, effect: "input" },
  matchIntensities: {
    group: "Brightness",
    help: "Solve a gain and an offset for each view from the overlaps",
    ...SWITCH,
    effect: (job) => job.brightness?.gains !== undefined,
  },

  block: {
    group: "Storage",
    help: "Stored chunk: N or x,y,z",
    byDefault: "128; 1024,1024,1 in 2D",
    parse: parse.extent,
    effect: (job) => job.levels[0].blockSize,
  },
  shard: {
    group: "Storage",
    help: "Voxels in one file (ome-zarr): N, x,y,z or none",
    byDefault: "by size",
    parse: parse.shard,
    effect: ({ levels: [{ blockSize, shardBlocks }] }) => shardBlocks?.map((count, axis) => count * blockSize[axis]),
  },
  levels: {
    group: "Storage",
    help: "Pyramid levels",
    byDefault: "down to 256 voxels",
    parse: parse.wholeNumber(1, 54),
    effect: (job) => job.levels.length,
  },
  compression: {
    group: "Storage",
    help: "blosc, zstd, gzip or raw; jpeg for an RGB OME-TIFF",
    byDefault: "by format",
    parse: parse.oneOf([...CODEC_NAMES, "jpeg"] as const),
    effect: ({ compression }) => (compression.jpegQuality ? "jpeg" : compression.name),
  },
  compressionLevel: {
    group: "Storage",
    help: "blosc 0-9, zstd 1-22, gzip 0-9, jpeg 1-100",
    byDefault: "1, 3, 1, 90",
    parse: parse.wholeNumber(0, 100),
    effect: ({ compression }) => compression.jpegQuality ?? compression.level,
  },

  maxMemory: {
    group: "Resources",
    help: "Peak memory of the whole process, such as 2G",
    byDefault: "3/4 of what is granted",
    parse: parse.byteSize,
    effect: "none",
  },
  workers: {
    group: "Resources",
    help: "Fusing threads",
    byDefault: "the granted cores",
    parse: parse.wholeNumber(1, MAX_THREADS),
    effect: "none",
  },
  threads: {
    group: "Resources",
    help: "Fetcher threads, which read and decode",
    byDefault: "0",
    parse: parse.wholeNumber(0, MAX_THREADS),
    effect: "none",
  },
  memoryLog: {
    group: "Resources",
    help: "Record memory over time, by owner, as CSV",
    parse: parse.path,
    effect: "none",
  },
} as const satisfies Record<string, Option>;
