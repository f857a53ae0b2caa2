// The flags of each command, with BigStitcher-Spark's names and defaults.
import { COMPRESSIONS } from "../store/compression.js";
import { STORAGES } from "../store/storage.js";
import * as flag from "./flag.js";
import { ignored, list, optional, refused, required, toggle, type ValuesOf, withDefault } from "./flag.js";

const storage = flag.oneOf(STORAGES);
const STORAGE_HELP = "N5, ZARR (Zarr 3), ZARR2 or HDF5";

const DATA = { data: optional("--data", "Where the voxels are, if not where the XML says", flag.location) };
export const XML = { xml: required("-x --xml", "The BigStitcher project", flag.location), ...DATA };

export const COMMON_FLAGS = {
  dryRun: toggle("--dryRun", "Check everything and say what would be done; write nothing"),
  s3Region: optional("--s3Region", "The region of S3 buckets", flag.asTyped),
  localSparkBindAddress: ignored(toggle("--localSparkBindAddress", "")),
  maxPartitions: ignored(optional("--maxPartitions", "", flag.count)),
  anonymous: toggle("--anonymous", "Read S3 inputs without credentials"),
  maxMemory: optional(
    "--max-memory",
    "Peak memory of the whole process, such as 2G [3/4 of what is granted]",
    flag.asTyped,
  ),
  workers: optional("--workers", "Fusing threads [the granted cores]", flag.asTyped),
  threads: optional("--threads", "Fetcher threads, which read and decode [0]", flag.asTyped),
  memoryLog: optional("--memory-log", "Record memory over time, by owner, as CSV", flag.asTyped),
  json: toggle("--json", "Print one JSON object to standard output"),
  quiet: toggle("-q --quiet", "Print only warnings and errors"),
};

const KEEP_ZEROS = { keepZeros: toggle("--no-ignore-zeros", "Fuse zero padding as data, as BigStitcher-Spark does") };
const OVERWRITE = { overwrite: toggle("--overwrite", "Do everything again, instead of continuing an earlier run") };
const BLOCK_SCALE = { blockScale: ignored(optional("--blockScale", "", flag.extent)) };

const COMPRESSION = {
  compression: optional("-c --compression", `${COMPRESSIONS.join(", ")} [Zstandard]`, flag.oneOf(COMPRESSIONS)),
  compressionLevel: optional("-cl --compressionLevel", "[Zstandard 3, Gzip 1, Blosc 6, Xz 6, Bzip2 9]", flag.integer),
};

export const VIEWS = {
  angleId: optional("--angleId", "Angle ids, as a comma list [all]", flag.ids),
  tileId: optional("--tileId", "Tile ids [all]", flag.ids),
  illuminationId: optional("--illuminationId", "Illumination ids [all]", flag.ids),
  channelId: optional("--channelId", "Channel ids [all]", flag.ids),
  timepointId: optional("--timepointId", "Time point ids [all]", flag.ids),
  viewIds: list("-vi", "One view, as t,s (time point, setup); repeatable, and instead of the id lists", flag.viewId),
};

const PYRAMID_HELP = 'The factors of each level, repeated or as "1,1,1; 2,2,1; 4,4,2"';

const GRID = {
  boundingBox: optional("-b --boundingBox", "The name of a box in the XML [everything]", flag.asTyped),
  preserveAnisotropy: toggle("--preserveAnisotropy", "Keep the coarser z step"),
  anisotropyFactor: optional("--anisotropyFactor", "That z step [from the voxel sizes]", flag.positive),
  multiRes: toggle("--multiRes", "Make a pyramid, down to 256 voxels"),
  downsampling: list("-ds --downsampling", `${PYRAMID_HELP} [one level]`, flag.extent, ";"),
  blockSize: withDefault("--blockSize", "The stored block", flag.extent, "128,128,128"),
};

const voxelFlags = (names: string) => ({
  dataType: withDefault(names, "UINT8, UINT16 or FLOAT32", flag.oneOf(["UINT8", "UINT16", "FLOAT32"]), "FLOAT32"),
  minIntensity: optional("--minIntensity", "For integers, the value that becomes 0", flag.real),
  maxIntensity: optional("--maxIntensity", "For integers, the value that becomes the type's largest", flag.real),
});

const GROUP = { group: withDefault("--group", "The group that holds the fusion", flag.group, "/") };

const SHARDING = { useSharding: toggle("--useSharding", "Shards, or none with --useSharding=false [on for ZARR]") };

export const CREATE_FLAGS = {
  ...XML,
  output: required("-o --outputPath", "The container to create", flag.location),
  ...GROUP,
  storage: withDefault("-s --storage", STORAGE_HELP, storage, "ZARR"),
  ...COMPRESSION,
  numChannels: optional("-ch --numChannels", "Channels in the container [as in the XML]", flag.count),
  numTimepoints: optional("-tp --numTimepoints", "Time points in the container [as in the XML]", flag.count),
  ...voxelFlags("-d --dataType"),
  bdv: toggle("--bdv", "Lay it out for BigDataViewer; needs -xo"),
  xmlOut: optional("-xo --xmlout", "The XML of a --bdv container", flag.location),
  ...GRID,
  ...SHARDING,
  shardSizeFactor: optional("--shardSizeFactor", "Blocks in a shard [8,8,2]", flag.extent),
  overwrite: toggle("--overwrite", "Erase the voxels of a container that has another layout"),
  ...COMMON_FLAGS,
};

const FUSION_NAMES = [
  "AVG",
  "AVG_BLEND",
  "AVG_CONTENT",
  "AVG_BLEND_CONTENT",
  "MAX_INTENSITY",
  "LOWEST_VIEWID_WINS",
  "HIGHEST_VIEWID_WINS",
  "CLOSEST_PIXEL_WINS",
] as const;

export const NO_SPLINES =
  "volfuse has no thin-plate-spline fusion. Leave it out, or use `fuse nonrigid-fusion` with interest points.";

const SPLINE_FLAGS = {
  dfieldSpacing: refused("--dfieldSpacing", NO_SPLINES),
  dfieldType: refused("--dfieldType", NO_SPLINES),
  dfieldBlockSize: refused("--dfieldBlockSize", NO_SPLINES),
  tpsCorrespondenceLabel: refused("--tpsCorrespondenceLabel", NO_SPLINES),
  tpsMinNumCorrespondences: refused("--tpsMinNumCorrespondences", NO_SPLINES),
  tpsCornerCoverageRadius: refused("--tpsCornerCoverageRadius", NO_SPLINES),
  tpsSeamSamplesPerAxis: refused("--tpsSeamSamplesPerAxis", NO_SPLINES),
  tpsSeamSamplesSchedule: refused("--tpsSeamSamplesSchedule", NO_SPLINES),
  tpsLandmarksOut: refused("--tpsLandmarksOut", NO_SPLINES),
  reuseDeformationFields: refused("--reuseDeformationFields", NO_SPLINES),
  tpsAnchorOverlapCorners: refused("--tpsAnchorOverlapCorners", NO_SPLINES),
};

/** `affine-fusion` once made its own container, and scripts from then still give it these. */
const CONTAINER_FLAGS = refused(
  "-d --n5Dataset --dataType --UINT8 --UINT16 --minIntensity --maxIntensity --bdv -xo --xmlout -b --boundingBox " +
    "--preserveAnisotropy --anisotropyFactor --multiRes -ds --downsampling --blockSize",
  "the container decides that. Make one with `fuse create-fusion-container`, then fill it with `fuse fusion -o`.",
);

export const FUSION_FLAGS = {
  output: required("-o --n5Path", "A container from create-fusion-container", flag.location),
  storage: optional("-s --storage", `${STORAGE_HELP} [what is there]`, storage),
  ...GROUP,
  fusion: optional("-f --fusion", `${FUSION_NAMES.join(", ")} [AVG_BLEND]`, flag.oneOf(FUSION_NAMES)),
  firstTileWins: toggle("--firstTileWins", "The older spelling of -f LOWEST_VIEWID_WINS"),
  firstTileWinsInverse: toggle("--firstTileWinsInverse", "The older spelling of -f HIGHEST_VIEWID_WINS"),
  fusionMethod: withDefault("-fm --fusionMethod", "Only AFFINE", flag.oneOf(["AFFINE", "THIN_PLATE_SPLINE"]), "AFFINE"),
  masks: toggle("--masks", "Write where the views are, instead of their voxels"),
  maskOffset: optional("--maskOffset", "Grow the masks by x,y,z input voxels, or shrink them [0,0,0]", flag.offset),
  timepointIndex: optional("-t --timepointIndex", "With -c: fuse the selected views into this one volume", flag.index),
  channelIndex: optional("-c --channelIndex", "With -t: the channel of that volume", flag.index),
  ...VIEWS,
  intensityPath: optional("--intensityN5Path", "A container of intensity coefficients", flag.location),
  intensityStorage: optional("--intensityN5Storage", `${STORAGE_HELP} [what is there]`, storage),
  intensityGroup: optional("--intensityN5Group", "The group that holds them [the root]", flag.asTyped),
  intensityDataset: optional("--intensityN5Dataset", "The name of each view's dataset [intensity]", flag.asTyped),
  xml: optional("-x --xml", "The project, if it has moved [the container's InputXML]", flag.location),
  ...DATA,
  parts: optional("--parts", "Split the work into N parts; `fuse finish` follows them", flag.count),
  part: optional("--part", "The part that this run does, from 0 to N − 1", flag.index),
  ...OVERWRITE,
  ...KEEP_ZEROS,
  ...BLOCK_SCALE,
  prefetch: ignored(toggle("--prefetch", "")),
  overlapExpansion: ignored(optional("-oe --overlapExpansion", "", flag.integer)),
  ...SPLINE_FLAGS,
  ofContainer: CONTAINER_FLAGS,
  ...COMMON_FLAGS,
};

export const NONRIGID_FLAGS = {
  ...XML,
  output: required("-o --n5Path", "The container to write into", flag.location),
  dataset: optional("-d --n5Dataset", "The dataset to write, such as /ch488/s0; or else --bdv", flag.dataset),
  bdv: optional("--bdv", "Write the view t,s (time point, setup) of a BigDataViewer project; needs -xo", flag.viewId),
  xmlOut: optional("-xo --xmlout", "The XML of that project, to which the view is added", flag.location),
  labels: {
    ...list("-ip --interestPoints", "A label of matched interest points; repeatable", flag.asTyped),
    isRequired: true,
  },
  storage: withDefault("-s --storage", STORAGE_HELP, storage, "N5"),
  ...voxelFlags("-p --dataType"),
  ...GRID,
  ...SHARDING,
  shardSize: optional("--shardSize", "Voxels in a shard [1024,1024,128]", flag.extent),
  ...VIEWS,
  ...OVERWRITE,
  ...KEEP_ZEROS,
  ...BLOCK_SCALE,
  ...COMMON_FLAGS,
};

export const RESAVE_FLAGS = {
  ...XML,
  xmlOut: optional("-xo --xmlout", "The new XML [the old one, of which a copy is kept]", flag.location),
  output: optional("-o --n5Path", "The container [dataset.ome.zarr or dataset.n5 beside the new XML]", flag.location),
  storage: optional("-s --storage", `${STORAGE_HELP} [ZARR]`, storage),
  n5: toggle("--N5", "The older spelling of -s N5"),
  blockSize: withDefault("--blockSize", "The stored block", flag.extent, "128,128,64"),
  blockScale: optional("--blockScale", "Blocks in a shard; without shards it only steers Spark [16,16,1]", flag.extent),
  ...SHARDING,
  downsampling: list("-ds --downsampling", `${PYRAMID_HELP} [down to 256 voxels]`, flag.extent, ";"),
  ...COMPRESSION,
  overwrite: toggle("--overwrite", "Do everything again, and replace views that another project saved there"),
  onlyDownsample: refused(
    "--only-downsample-existing-s0",
    "resave writes all levels together. Leave it out: a resave that was stopped continues by itself.",
  ),
  ...COMMON_FLAGS,
};

export const DOWNSAMPLE_FLAGS = {
  container: required("-i --n5PathIn", "The container", flag.location),
  source: required("-di --n5DatasetIn", "The dataset to read, such as /ch488/s0", flag.dataset),
  targets: {
    ...list("-do --n5DatasetsOut", 'The datasets to write, as "/ch488/s1;/ch488/s2"', flag.dataset, ";"),
    isRequired: true,
  },
  steps: {
    ...list("-ds --downsampling", 'The step to each from the one before, as "2,2,1; 2,2,2"', flag.step, ";"),
    isRequired: true,
  },
  storage: optional("-s --storage", `${STORAGE_HELP} [what is there]`, storage),
  overwrite: toggle("--overwrite", "Do everything again, and replace datasets that are no levels of the one read"),
  blockScale: ignored(optional("--blockScale", "", flag.step)),
  ...COMMON_FLAGS,
};

export type FusionName = (typeof FUSION_NAMES)[number];
export type CommonValues = ValuesOf<typeof COMMON_FLAGS>;
export type ProjectValues = ValuesOf<typeof XML>;
export type ViewValues = ValuesOf<typeof VIEWS>;
export type GridValues = ValuesOf<typeof GRID>;
export type VoxelValues = ValuesOf<ReturnType<typeof voxelFlags>>;
