// The benchmarks' datasets: BigStitcher XML over N5, with shot noise so that they compress like camera data.
import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { asBuffer, DATA_TYPES } from "../dist/base/data-type.js";
import { seededRandom } from "../dist/cli/demo/specimen.js";
import { type Affine, compose, scaling, shiftOf, translation } from "../dist/geometry/affine.js";
import { type Box, boxOfSize } from "../dist/geometry/box.js";
import { cellBox, cellCounts, rasterOrder } from "../dist/geometry/cells.js";
import { perAxis, product, type Vec3 } from "../dist/geometry/vector.js";
import { n5Attributes, type TargetArray } from "../dist/storage/array/target-array.js";
import { type CodecName, loadCodec } from "../dist/storage/codecs/registry.js";
import { ArrayWriter } from "../dist/storage/formats/array-writer.js";

const VOXELS_OF = {
  uint8: (counts: Uint16Array): Uint8Array => Uint8Array.from(counts, (count) => count >> 3),
  uint16: (counts: Uint16Array): Uint16Array => counts,
  float32: (counts: Uint16Array): Float32Array => Float32Array.from(counts),
};

export interface Workload {
  readonly size: Vec3;
  readonly transforms: readonly Affine[];
  readonly codec: CodecName;
  /** By default uint16, in chunks of 128 × 128 × 64. */
  readonly dataType?: keyof typeof VOXELS_OF;
  readonly chunkSize?: Vec3;
  readonly timepoints?: number;
  readonly zStep?: number;
  /** "linked" stores one array and links every view to it; "none" stores metadata only. */
  readonly voxels?: "linked" | "none";
  /** Instead of noisy blobs. */
  readonly valueAt?: (setup: number, voxel: Vec3) => number;
  /** For each view, the interest points labelled "beads". Those of one index match. */
  readonly beads?: readonly (readonly Vec3[])[];
}

/** Tiles with 10% overlap and sub-voxel offsets. */
export function tileGrid(counts: Vec3, size: Vec3, codec: CodecName): Workload {
  const random = seededRandom(7);
  const shift = (cell: Vec3): Vec3 => perAxis((axis) => 0.9 * size[axis] * cell[axis] + 6 * random() - 3);
  return { size, codec, transforms: [...rasterOrder(boxOfSize(counts))].map((cell) => translation(shift(cell))) };
}

export function turned(aboutY: number, aboutZ: number): Affine {
  const [cy, sy, cz, sz] = [aboutY, aboutZ].flatMap((angle) => [
    Math.cos((angle * Math.PI) / 180),
    Math.sin((angle * Math.PI) / 180),
  ]);
  return compose([cz, -sz, 0, 0, sz, cz, 0, 0, 0, 0, 1, 0], [cy, 0, sy, 0, 0, 1, 0, 0, -sy, 0, cy, 0]);
}

function multiview(codec: CodecName): Workload {
  const centred = scaling([1, 1, 3], [-256, -256, -192]);
  return {
    size: [512, 512, 128],
    codec,
    zStep: 3,
    transforms: [0, 1, 2, 3].map((k) => compose(turned(45.3 * k, 0.4 * k), centred)),
  };
}

export const WORKLOADS = {
  tiles: () => tileGrid([3, 3, 1], [512, 512, 128], "zstd"),
  "tiles-raw": () => tileGrid([3, 3, 1], [512, 512, 128], "raw"),
  "tiles-gzip": () => tileGrid([3, 3, 1], [512, 512, 128], "gzip"),
  multiview: () => multiview("zstd"),
  "multiview-raw": () => multiview("raw"),
  camera: () => tileGrid([2, 2, 1], [2048, 2048, 128], "zstd"),
  "camera-planes": () => ({ ...tileGrid([2, 2, 1], [2048, 2048, 128], "zstd"), chunkSize: [2048, 2048, 1] }),
  "small-mosaic": () => tileGrid([4, 4, 1], [192, 192, 48], "zstd"),
  "1700-tiles": () => ({ ...tileGrid([50, 34, 1], [48, 48, 16], "zstd"), voxels: "linked" }),
  "17000-tiles": () => ({ ...tileGrid([170, 100, 1], [48, 48, 16], "zstd"), voxels: "linked" }),
  "5000-timepoints": () => ({ ...tileGrid([2, 1, 1], [48, 48, 16], "zstd"), timepoints: 5000, voxels: "linked" }),
  "130-terabytes": () => ({ ...tileGrid([40, 40, 10], [2048, 2048, 1000], "zstd"), voxels: "none" }),
  "5-gigabytes": () => ({ ...tileGrid([10, 8, 1], [512, 512, 128], "raw"), voxels: "linked" }),
} satisfies Record<string, () => Workload>;

export type WorkloadName = keyof typeof WORKLOADS;

/** Blobs over a camera offset of 100. They nearly repeat, and tiles show the same ones where they overlap. */
function blobs({ min, size }: Box, origin: Vec3, random: () => number): Uint16Array {
  const [xs, ys, zs] = [11, 13, 17].map((period, a) =>
    Float32Array.from({ length: size[a] }, (_, i) => origin[a] + min[a] + i).map((at) =>
      Math.sin(at / period + Math.sin(at / 47)),
    ),
  );
  const voxels = new Uint16Array(product(size));
  let at = 0;
  for (const z of zs) {
    for (const y of ys) {
      for (let i = 0; i < xs.length; i++) {
        const mean = 20 + 3000 * Math.max(xs[i] * y * z - 0.3, 0) ** 2;
        voxels[at++] = 100 + Math.max(0, mean + Math.sqrt(6 * mean) * (random() - random()));
      }
    }
  }
  return voxels;
}

function save(path: string, text: string | Uint8Array): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

async function writeArray(
  root: string,
  key: string,
  { size, codec, voxels, valueAt, transforms, dataType = "uint16", chunkSize = [128, 128, 64] }: Workload,
  seed: number,
): Promise<void> {
  const blockSize = perAxis((axis) => Math.min(size[axis], chunkSize[axis]));
  const compression = { name: codec, level: 3 };
  const array: TargetArray = {
    format: "n5",
    key,
    size,
    blockSize,
    dataType,
    bigEndian: true,
    compression,
    channel: 0,
    timepoint: 0,
  };
  save(join(root, key, "attributes.json"), JSON.stringify(n5Attributes(array)));
  if (voxels === "none") return;
  const encoder = await (await loadCodec(codec)).createEncoder({ level: 3, voxelBytes: DATA_TYPES[dataType].bytes });
  const writer = new ArrayWriter(array, encoder, { root, temporary: () => join(root, "partial"), onFile: () => {} });
  const random = seededRandom(seed + 1);
  for (const cell of rasterOrder(boxOfSize(cellCounts(size, blockSize)))) {
    const block = writer.begin(cell);
    const box = cellBox(cell, blockSize, size);
    const values = valueAt && Uint16Array.from(rasterOrder(box), (voxel) => Math.round(valueAt(seed, voxel)));
    await block.write(
      asBuffer(VOXELS_OF[dataType](values ?? blobs(box, shiftOf(transforms[seed % transforms.length]), random))),
    );
    await block.end();
  }
}

const beadsPath = (setup: number): string => `tpId_0_viewSetupId_${setup}/beads`;

/** As BigStitcher writes them, but each table in one block. */
function writeBeads(root: string, beads: NonNullable<Workload["beads"]>, setup: number): void {
  const writeTable = (name: string, width: number, values: Float64Array | BigUint64Array): void => {
    const [path, dimensions] = [join(root, beadsPath(setup), name), [width, values.length / width]];
    const dataType = values instanceof Float64Array ? "float64" : "uint64";
    const attributes = { dimensions, blockSize: dimensions, dataType, compression: { type: "gzip" } };
    const header = asBuffer(Uint32Array.of(2, ...dimensions)).swap32();
    save(join(path, "attributes.json"), JSON.stringify(attributes));
    save(join(path, "0/0"), Buffer.concat([header, gzipSync(asBuffer(values).swap64())]));
  };
  const [ids, others] = [[...beads[setup].keys()], [...beads.keys()].filter((other) => other !== setup)];
  const idMap = Object.fromEntries(others.map((other) => [`0,${other},beads`, other]));
  save(join(root, beadsPath(setup), "correspondences/attributes.json"), JSON.stringify({ idMap }));
  writeTable("interestpoints/id", 1, BigUint64Array.from(ids, BigInt));
  writeTable("interestpoints/loc", 3, Float64Array.from(beads[setup].flat()));
  writeTable(
    "correspondences/data",
    3,
    BigUint64Array.from(
      others.flatMap((other) => ids.flatMap((id) => [id, id, other])),
      BigInt,
    ),
  );
}

function xmlOf({ size, transforms, timepoints = 1, zStep = 1, beads = [] }: Workload): string {
  const points = beads.map(
    (_, id) =>
      `<ViewInterestPointsFile timepoint="0" setup="${id}" label="beads">${beadsPath(id)}</ViewInterestPointsFile>`,
  );
  const setups = transforms.map(
    (_, id) =>
      `<ViewSetup><id>${id}</id><name>${id}</name><size>${size.join(" ")}</size><voxelSize><unit>um</unit><size>1 1 ${zStep}</size></voxelSize>` +
      `<attributes><illumination>0</illumination><channel>0</channel><tile>${id}</tile><angle>0</angle></attributes></ViewSetup>\n`,
  );
  const registrations = Array.from({ length: timepoints }, (_, t) =>
    transforms.map(
      (m, id) =>
        `<ViewRegistration timepoint="${t}" setup="${id}"><ViewTransform type="affine"><affine>${m.join(" ")}</affine></ViewTransform></ViewRegistration>\n`,
    ),
  );
  return `<SpimData version="0.2"><BasePath type="relative">.</BasePath><SequenceDescription>
<ImageLoader format="bdv.n5" version="1.0"><n5 type="relative">dataset.n5</n5></ImageLoader>
<ViewSetups>\n${setups.join("")}</ViewSetups>
<Timepoints type="range"><first>0</first><last>${timepoints - 1}</last></Timepoints></SequenceDescription>
<ViewRegistrations>\n${registrations.flat().join("")}</ViewRegistrations>
<ViewInterestPoints>${points.join("")}</ViewInterestPoints></SpimData>\n`;
}

export function workload(folder: string, name: WorkloadName): Promise<string> {
  return writeWorkload(join(folder, name), WORKLOADS[name]);
}

/** The XML of a workload, which is written unless the folder has it already. */
export async function writeWorkload(folder: string, describe: () => Workload): Promise<string> {
  const [xml, root] = [join(folder, "dataset.xml"), join(folder, "dataset.n5")];
  if (existsSync(xml)) return xml;
  const spec = describe();
  for (const setup of spec.transforms.keys()) {
    if (spec.beads) writeBeads(join(folder, "interestpoints.n5"), spec.beads, setup);
    const attributes = { downsamplingFactors: [[1, 1, 1]], dataType: spec.dataType ?? "uint16" };
    save(join(root, `setup${setup}/attributes.json`), JSON.stringify(attributes));
    for (let t = 0; t < (spec.timepoints ?? 1); t++) {
      const key = `setup${setup}/timepoint${t}`;
      if (!spec.voxels || setup + t === 0) await writeArray(root, `${key}/s0`, spec, setup);
      else if (!existsSync(join(root, key))) symlinkSync(join(root, "setup0/timepoint0"), join(root, key), "junction");
    }
  }
  save(xml, xmlOf(spec));
  return xml;
}
