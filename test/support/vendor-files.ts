// Small files of microscopes, whose stacks are the volumes of `ramp`.
import { join } from "node:path";
import { deflateSync } from "node:zlib";
import {
  type CziPlane,
  cziXml,
  int32s,
  type Nd2Description,
  writeCzi,
  writeLif,
  writeNd2,
} from "../../bench/vendor-files.js";
import { ramp } from "./inputs.js";
import { save } from "./scratch.js";
import { positionsIn } from "./specimen.js";
import { bytesOf, type Volume } from "./volumes.js";

export function planesOf({ size: [width, height, depth], data }: Volume): Buffer[] {
  return Array.from({ length: depth }, (_, z) => bytesOf(data.subarray(z * width * height, (z + 1) * width * height)));
}

export function subblocksOf(volume: Volume, at: CziPlane["at"]): CziPlane[] {
  return planesOf(volume).map((data, Z) => ({ at: { ...at, Z }, size: volume.size, data }));
}

/** Scene "left" has the tiles 0 and 1, and scene "right" has tile 2. */
export function saveScenes(folder: string, more: CziPlane[] = []): string {
  const places = [
    { S: 0, M: 0, X: -4, Y: 9 },
    { S: 0, M: 1, X: 2, Y: 9 },
    { S: 1, M: 0, X: 900, Y: 0 },
  ];
  const names = '<S><Scenes><Scene Index="0" Name="left"/><Scene Index="1" Name="right"/></Scenes></S>';
  return writeCzi(
    join(folder, "scan.czi"),
    [...places.flatMap((at, i) => subblocksOf(ramp(i), at)), ...more],
    cziXml([0.5, 0.5, 2], names),
  );
}

/** Two positions of three, with two interleaved channels and padded rows. Position p and channel c are ramp(2p + c). */
export function savePositions(
  folder: string,
  { isDeflated = false, frames = 6, ...more }: Partial<Nd2Description> & { isDeflated?: boolean; frames?: number } = {},
): string {
  const all = [0, 1].flatMap((position) =>
    [0, 1, 2].map((z) => {
      const frame = new Uint16Array(14 * 5);
      for (const c of [0, 1])
        for (let i = 0; i < 30; i++)
          frame[14 * Math.floor(i / 6) + 2 * (i % 6) + c] = ramp(2 * position + c).data[30 * z + i];
      return isDeflated ? deflateSync(frame) : bytesOf(frame);
    }),
  );
  const Points = [
    { dPosX: 100, dPosY: 50 },
    { dPosX: 0, dPosY: 0 },
    { dPosX: 102, dPosY: 51 },
  ];
  return writeNd2(join(folder, "scan.nd2"), all.slice(0, frames), {
    attributes: {
      uiWidth: 6,
      uiHeight: 5,
      uiWidthBytes: 28,
      uiComp: 2,
      uiBpcInMemory: 16,
      eCompression: isDeflated ? 0 : 2,
    },
    experiment: {
      eType: 2,
      uLoopPars: { Points },
      pItemValid: Uint8Array.of(1, 0, 1),
      ppNextLevelEx: [{ eType: 4, uLoopPars: { uiCount: 3, dZStep: 2 } }],
    },
    picture: {
      dCalibration: 0.5,
      sPicturePlanes: {
        sPlaneNew: { a0: { sDescription: "GFP", uiColor: 0xff00 }, a1: { sDescription: "RFP", uiColor: 0xff } },
      },
    },
    ...more,
  });
}

/** A preview, which is ramp(2), and a scan of the tiles 0 and 1, in which y is slower than z. */
export function saveTileScan(folder: string, flags = ""): string {
  const rows = [0, 1].flatMap((tile) =>
    [0, 1, 2, 3, 4].flatMap((y) => planesOf(ramp(tile)).map((plane) => plane.subarray(12 * y, 12 * y + 12))),
  );
  return writeLif(join(folder, "scan.lif"), [
    {
      name: "Preview",
      dimensions: [
        [1, 6, 2, 4],
        [2, 5, 12, 4],
        [3, 3, 60, 4],
      ],
      channelsAt: [0],
      length: 180,
      data: planesOf(ramp(2)),
    },
    {
      ...{ name: "Scan", channelsAt: [0], length: 360, data: rows },
      dimensions: [
        [1, 6, 2, 0.5],
        [3, 3, 12, -2],
        [2, 5, 36, 0.5],
        [10, 2, 180],
      ],
      tiles: {
        flags,
        positions: [
          [100, 50, 8],
          [102, 51, 6],
        ],
      },
    },
  ]);
}

/** Each stack is ramp(i), with these axes and this metadata for its planes. */
export function saveNdTiff(
  folder: string,
  stacks: readonly { axes: object; metadata?: object }[],
  summary: object,
): string {
  const text = Buffer.from(JSON.stringify(summary));
  const [pieces, records] = [
    [Buffer.from("II*\0"), int32s(8, 483729, 3, 0, 2355492, text.length), text],
    [] as Buffer[],
  ];
  for (const [i, { axes, metadata = {} }] of stacks.entries()) {
    for (const [z, plane] of planesOf(ramp(i)).entries()) {
      const [at, json] = [Buffer.concat(pieces).length, Buffer.from(JSON.stringify(metadata))];
      pieces.push(plane, json);
      for (const field of [JSON.stringify({ ...axes, z: z - 1 }), "a_NDTiffStack.tif"])
        records.push(int32s(field.length), Buffer.from(field));
      records.push(int32s(at, 6, 5, 1, 0, at + plane.length, json.length, 0));
    }
  }
  save(join(folder, "a_NDTiffStack.tif"), Buffer.concat(pieces));
  return save(join(folder, "NDTiff.index"), Buffer.concat(records));
}

/** The distinct first voxels of the views, less that of the first. */
export async function offsetsIn(...input: Parameters<typeof positionsIn>): Promise<string> {
  const positions = await positionsIn(...input);
  return [
    ...new Set(positions.map((at) => at.map((value, axis) => Number((value - positions[0][axis]).toFixed(6))).join())),
  ].join(" ");
}
