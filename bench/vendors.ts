// The camera workload in the files of microscopes, against the same voxels as TIFF stacks, and a CZI of many subblocks.

import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { shiftOf } from "../dist/geometry/affine.js";
import type { Vec3 } from "../dist/geometry/vector.js";
import { openDataset } from "../dist/index.js";
import { loadLibzstd } from "../dist/storage/codecs/zstd.js";
import { CAMERA_LIMIT, cameraTiff } from "./copy.js";
import { inTurn, measure, measureFusion } from "./process.js";
import { judged, mebibytes, median, table } from "./table.js";
import { type CziPlane, cziXml, writeCzi, writeLif, writeNd2 } from "./vendor-files.js";
import { workload } from "./workloads.js";

const TARGET = 1.3;

interface Mosaic {
  readonly size: Vec3;
  readonly voxelSize: Vec3;
  /** In voxels. */
  readonly positions: readonly Vec3[];
  planes(): Generator<{ tile: number; z: number; data: Uint8Array }>;
}

/** The planes are read from the TIFF stacks, in which each directory is followed by its strip. */
async function mosaicIn(xml: string): Promise<Mosaic> {
  const { views } = await openDataset(xml);
  const [{ size, voxelSize }] = views;
  return {
    size,
    voxelSize,
    positions: views.map(({ transform }) => shiftOf(transform)),
    *planes() {
      for (const { setup: tile } of views) {
        const file = readFileSync(join(xml, `../${tile}.tif`));
        const [stride, planeBytes] = [(file.length - 8) / size[2], 2 * size[0] * size[1]];
        for (let z = 0; z < size[2]; z++)
          yield { tile, z, data: file.subarray(8 + (z + 1) * stride - planeBytes, 8 + (z + 1) * stride) };
      }
    },
  };
}

function* planeData({ planes }: Mosaic): Generator<Uint8Array> {
  for (const { data } of planes()) yield data;
}

function asCzi(
  path: string,
  { size, voxelSize, positions, planes }: Mosaic,
  compress?: (plane: Uint8Array) => Uint8Array,
): string {
  function* subblocks(): Generator<CziPlane> {
    for (const { tile, z, data } of planes()) {
      const at = { X: Math.round(positions[tile][0]), Y: Math.round(positions[tile][1]), Z: z, M: tile };
      yield compress ? { at, size, compression: 5, data: compress(data) } : { at, size, data };
    }
  }
  return writeCzi(path, subblocks(), cziXml(voxelSize));
}

function asNd2(path: string, mosaic: Mosaic): string {
  const { size, voxelSize, positions } = mosaic;
  const Points = positions.map(([x, y]) => ({ dPosX: x * voxelSize[0], dPosY: y * voxelSize[1] }));
  return writeNd2(path, planeData(mosaic), {
    attributes: {
      uiWidth: size[0],
      uiHeight: size[1],
      uiWidthBytes: 2 * size[0],
      uiComp: 1,
      uiBpcInMemory: 16,
      eCompression: 2,
    },
    experiment: {
      eType: 2,
      uLoopPars: { Points },
      ppNextLevelEx: [{ eType: 4, uLoopPars: { uiCount: size[2], dZStep: voxelSize[2] } }],
    },
    picture: { dCalibration: voxelSize[0] },
  });
}

function asLif(path: string, mosaic: Mosaic): string {
  const { size, voxelSize, positions } = mosaic;
  const strides = [2, 2 * size[0], 2 * size[0] * size[1], 2 * size[0] * size[1] * size[2]];
  const dimensions = [
    ...size.map((count, axis) => [axis + 1, count, strides[axis], voxelSize[axis]] as const),
    [10, positions.length, strides[3]] as const,
  ];
  const tiles = { positions: positions.map(([x, y]) => [x * voxelSize[0], y * voxelSize[1]]) };
  return writeLif(path, [
    {
      name: "scan",
      dimensions,
      channelsAt: [0],
      tiles,
      length: strides[3] * positions.length,
      data: planeData(mosaic),
    },
  ]);
}

async function openingCost(folder: string): Promise<void> {
  const cost = async (count: number): Promise<{ seconds: number; peakBytes: number }> => {
    const planes = Array.from({ length: count }, (_, i) => {
      const M = Math.floor(i / 500);
      return {
        at: { X: 3 * (M % 10), Y: 3 * Math.floor(M / 10), Z: i % 500, C: 0, T: 0, S: 0, M },
        size: [4, 4],
        data: new Uint8Array(32),
      };
    });
    return measure(["info", writeCzi(join(folder, "many.czi"), planes, cziXml([1, 1, 1]))]);
  };
  const [few, many] = [await cost(1), await cost(100_000)];
  const added = many.peakBytes - few.peakBytes;
  const [seconds, memory] = [
    judged(many.seconds.toFixed(2), many.seconds < 2),
    judged(mebibytes(added), added < 50 * 2 ** 20),
  ];
  console.log(`\n\`fuse info\` on 100,000 subblocks: ${seconds} s, and ${memory} MiB more than on one.`);
}

export async function vendorBenchmark(folder: string): Promise<void> {
  const [home, output, tiff] = [join(folder, "vendors"), join(folder, "out.zarr"), await cameraTiff(folder)];
  mkdirSync(home, { recursive: true });
  const [mosaic, zstd] = [await mosaicIn(tiff), await loadLibzstd()];
  const cases: readonly (readonly [string, (path: string) => string, string])[] = [
    ["raw.czi", (path) => asCzi(path, mosaic), tiff],
    ["raw.nd2", (path) => asNd2(path, mosaic), tiff],
    ["raw.lif", (path) => asLif(path, mosaic), tiff],
    [
      "zstd.czi",
      (path) => asCzi(path, mosaic, (plane) => zstd.compress(plane, 1)),
      await workload(folder, "camera-planes"),
    ],
  ];
  const row = table("Against TIFF stacks, or compressed planes", [
    "file    ",
    "seconds",
    "other",
    "peak MiB",
    "ratio      ",
  ]);
  for (const [name, write, other] of cases) {
    const path = write(join(home, name));
    const [own, others] = await inTurn(
      2,
      ...[path, other].map((input) => () => measureFusion(input, output, CAMERA_LIMIT)),
    );
    const [seconds, against] = [own, others].map((rounds) => median(rounds.map((round) => round.seconds)));
    row(
      name,
      seconds.toFixed(1),
      against.toFixed(1),
      mebibytes(own[0].peakBytes),
      judged((seconds / against).toFixed(2), seconds / against <= TARGET),
    );
    rmSync(path);
  }
  await openingCost(home);
}
