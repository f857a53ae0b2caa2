// The flags that describe a job. Values stay text here: the library parses them, so both give the same messages.
import type { Options } from "yargs";

function text(group: string, describe: string, defaultDescription?: string): Options {
  return { type: "string", group, describe, defaultDescription };
}

const [OUTPUT, SELECTION, FUSION, STORAGE, RESOURCES] = ["Output:", "Selection:", "Fusion:", "Storage:", "Resources:"];
const BRIGHTNESS = "Brightness:";

export const DEFAULT_OUTPUT = "fused.ome.zarr";

export const JOB_FLAGS: Readonly<Record<string, Options>> = {
  data: text("Input:", "Where the voxels of an XML or tile configuration are now", "as stated, or beside it"),

  output: { ...text(OUTPUT, "The folder to write", "fused.ome.zarr"), alias: "o" },
  format: text(OUTPUT, "ome-zarr (0.5), ome-zarr-0.4, n5, bdv-n5, bdv-hdf5, ome-tiff or tiff-series", "by suffix"),
  preview: text(OUTPUT, "Save projections of the result as FILE.png"),
  overwrite: {
    type: "boolean",
    group: OUTPUT,
    describe: "Replace what an earlier run wrote, instead of continuing it",
  },

  channel: text(SELECTION, "Channel ids, as a comma list", "all"),
  timepoint: text(SELECTION, "Time point ids", "all"),
  tile: text(SELECTION, "Tile ids", "all"),
  angle: text(SELECTION, "Angle ids", "all"),
  illumination: text(SELECTION, "Illumination ids, or best for the sharper one of each tile", "all"),
  "exclude-view": text(SELECTION, "Drop the view t,s (time point, setup); repeatable"),
  "bounding-box": text(SELECTION, "A name in the XML, or x0,y0,z0,x1,y1,z1 in world units, inclusive", "everything"),

  fusion: text(
    FUSION,
    "blend, average, max, first, last, closest, content or blend-content; or by channel: 0=blend,1=max",
    "blend",
  ),
  "non-rigid": text(FUSION, "Warp the views by the matched interest points of this label; repeatable"),
  interpolation: text(FUSION, "linear, or nearest for label images", "linear"),
  "ignore-zeros": {
    type: "boolean",
    group: FUSION,
    describe: "Take voxels of value 0 for no data; --no-ignore-zeros keeps them",
    defaultDescription: "if views are padded",
  },
  masks: { type: "boolean", group: FUSION, describe: "Write where there is data, instead of the voxels" },
  "blend-range": text(FUSION, "Width of the ramp in output voxels: N or x,y,z", "40"),
  dtype: text(FUSION, "(u)int8, (u)int16, (u)int32, float32 or float64", "the input's"),
  "min-intensity": text(FUSION, "The value that becomes 0; one, or one a channel"),
  "max-intensity": text(FUSION, "The value that becomes the type's largest; one, or one a channel"),
  "preserve-anisotropy": {
    type: "boolean",
    group: FUSION,
    describe: "Keep the coarser z step; --no-preserve-anisotropy resamples it",
    defaultDescription: "unless views are tilted",
  },
  "anisotropy-factor": text(FUSION, "The z step, as a multiple of the xy step"),
  downsample: text(FUSION, "A coarser grid: F or x,y,z", "1"),

  "flat-field": text(BRIGHTNESS, "An image of even light: FILE, CHANNEL=FILE or CHANNEL:ILLUMINATION=FILE; repeatable"),
  "dark-field": text(BRIGHTNESS, "An image without light, given like --flat-field"),
  "intensity-coefficients": text(BRIGHTNESS, "The N5, Zarr or HDF5 with BigStitcher's grids of gains and offsets"),
  "intensity-group": text(BRIGHTNESS, "The group of those grids", "the root"),
  "intensity-dataset": text(BRIGHTNESS, "The name of each grid", "intensity"),
  "intensity-adjustments": { type: "boolean", group: BRIGHTNESS, describe: "Apply the XML's gains and offsets" },
  "match-intensities": {
    type: "boolean",
    group: BRIGHTNESS,
    describe: "Solve a gain and an offset for each view from the overlaps",
  },

  block: text(STORAGE, "Stored chunk: N or x,y,z", "128; 1024,1024,1 in 2D"),
  shard: text(STORAGE, "Voxels a file (ome-zarr): N, x,y,z or none", "by size"),
  levels: text(STORAGE, "Pyramid levels", "down to 256 voxels"),
  compression: text(STORAGE, "blosc, zstd, gzip or raw", "by format"),
  "compression-level": text(STORAGE, "blosc 0-9, zstd 1-22, gzip 0-9", "1, 3, 1"),

  "max-memory": text(RESOURCES, "Peak memory of the whole process, such as 2G", "3/4 of what is granted"),
  workers: text(RESOURCES, "Fusing threads", "the granted cores"),
  threads: text(RESOURCES, "Fetcher threads, which read and decode", "0"),
  "memory-log": text(RESOURCES, "Record memory over time, by owner, as CSV"),
};

const PARTS = "Parts:";

function switchFlag(group: string, describe: string): Options {
  return { type: "boolean", group, describe };
}

const RUN_FLAGS = Object.fromEntries(Object.entries(JOB_FLAGS).filter(([, { group }]) => group === RESOURCES));
const PART_TIME = { "part-time": text(PARTS, "Choose the number of parts so that each fits this time, such as 4h") };
const { preview, "memory-log": _, ...STORED_FLAGS } = JOB_FLAGS;

export const PLAN_FLAGS: Readonly<Record<string, Options>> = {
  measure: switchFlag(PARTS, "Fuse a few blocks, to estimate core-hours and stored bytes"),
  ...PART_TIME,
  ...JOB_FLAGS,
};

export const INIT_FLAGS: Readonly<Record<string, Options>> = {
  parts: text(PARTS, "How many parts to cut the job into"),
  ...PART_TIME,
  ...STORED_FLAGS,
};

export const WORK_FLAGS: Readonly<Record<string, Options>> = {
  part: text(PARTS, "The part to do, from 0", "the scheduler's array index"),
  ...RUN_FLAGS,
};

export const FINISH_FLAGS: Readonly<Record<string, Options>> = { preview, ...RUN_FLAGS };

export const SUBMIT_FLAGS: Readonly<Record<string, Options>> = {
  ...INIT_FLAGS,
  "max-running": text(PARTS, "The most parts that run at once", "no limit"),
  "dry-run": switchFlag(PARTS, "Print the scripts; write and submit nothing"),
  wait: switchFlag(PARTS, "Follow the progress until the job has ended"),
  preview,
  workers: text(RESOURCES, "Cores for each part", "up to 8"),
  "max-memory": text(RESOURCES, "Peak memory of each part, such as 8G", "what the plan needs"),
};

const SERVER = "Server:";

export const VIEW_FLAGS: Readonly<Record<string, Options>> = {
  port: text(SERVER, "The port to listen on; 0 takes any free one", "8080, or a free one"),
  host: text(SERVER, "The address to listen on", "127.0.0.1"),
  token: text(SERVER, "The secret first part of every path", "random"),
  data: JOB_FLAGS.data,
  cors: text(SERVER, "Let pages of this origin read the data; repeatable"),
  ...Object.fromEntries(
    Object.entries(JOB_FLAGS).filter(([, { group }]) => [SELECTION, FUSION, BRIGHTNESS].includes(group ?? "")),
  ),
  block: text(STORAGE, "Chunk of the served OME-Zarr: N or x,y,z", "64; 512,512,1 in 2D"),
  levels: JOB_FLAGS.levels,
  "max-memory": JOB_FLAGS["max-memory"],
  threads: text(RESOURCES, "Fetcher threads, which read, decode and fuse", "the cores, at most 4"),
};

export const ACCESS_FLAGS: Readonly<Record<string, Options>> = {
  anonymous: { type: "boolean", describe: "Read public S3 buckets without credentials" },
};

export const REPORT_FLAGS: Readonly<Record<string, Options>> = {
  json: { type: "boolean", describe: "Print one JSON object to standard output" },
  quiet: { type: "boolean", alias: "q", describe: "Print only warnings and errors" },
};

/** Flags whose repeats add up. Of any other flag the last one counts, so that a script's defaults can be overridden. */
const LISTS = [
  "channel",
  "timepoint",
  "tile",
  "angle",
  "illumination",
  "exclude-view",
  "fusion",
  "non-rigid",
  "flat-field",
  "dark-field",
];

/** The library's options from parsed flags. */
export function jobOptions(flags: Readonly<Record<string, unknown>>): Record<string, unknown> {
  const options: Record<string, unknown> = {};
  for (const flag of Object.keys(JOB_FLAGS)) {
    const value = flags[flag];
    const name = flag.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
    options[name] = Array.isArray(value) && !LISTS.includes(flag) ? value.at(-1) : value;
  }
  return options;
}
