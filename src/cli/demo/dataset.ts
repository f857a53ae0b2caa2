// Writes the demo's specimen as BigStitcher would: an XML, and an N5 with 3 × 2 tiles in two channels.

import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { asBuffer } from "../../base/data-type.js";
import { FuseError, toFuseError } from "../../base/errors.js";
import { resolveSettings } from "../../fusion/plan/settings.js";
import { scaling } from "../../geometry/affine.js";
import type { Vec3 } from "../../geometry/vector.js";
import { readIfThere } from "../../jobs/state/state-files.js";
import type { FuseOptions } from "../../options/options.js";
import { nextTurn } from "../../runtime/turns.js";
import { n5Attributes, type TargetArray } from "../../storage/array/target-array.js";
import { loadCodec } from "../../storage/codecs/registry.js";
import { ArrayWriter } from "../../storage/formats/array-writer.js";
import { namesIn } from "../../storage/io/read.js";
import { writeWhole } from "../../storage/io/write.js";
import { writing } from "../../storage/local/files.js";
import { fibres, nuclei, recordTile, seededRandom } from "./specimen.js";

const MARK = "<!-- A synthetic specimen, written by `fuse demo`. -->";
const TILE_SIZE: Vec3 = [272, 264, 48];
const BLOCK_DEPTH = 16;
const STEP: Vec3 = [1, 1, 2];
const CHANNELS = [
  { name: "fibres 488", spots: fibres },
  { name: "nuclei 640", spots: nuclei },
];
/** The tiles overlap by about a sixth, and lie a little off the grid, as on a real stage. */
const ORIGINS: readonly Vec3[] = [
  [0, 0, 0],
  [229.4, 5.7, 3.1],
  [443.8, -4.6, -2.7],
  [-6.3, 211.5, 2.6],
  [219.1, 221.9, -3.3],
  [454.6, 212.2, 4.8],
];
/** The XML states the regular grid, so the tiles need a registration. */
const statedOriginOf = (tile: number): Vec3 => [224 * (tile % 3), 216 * Math.floor(tile / 3), 0];
const SETUPS = CHANNELS.flatMap((_, channel) => ORIGINS.map((origin, tile) => ({ channel, tile, origin })));

function datasetXml(): string {
  const entities = (tag: string, names: readonly (string | number)[]): string =>
    `      <Attributes name="${tag.toLowerCase()}">${names.map((name, id) => `<${tag}><id>${id}</id><name>${name}</name></${tag}>`).join("")}</Attributes>`;
  const setups = SETUPS.map(
    ({ channel, tile }, id) => `      <ViewSetup>
        <id>${id}</id>
        <size>${TILE_SIZE.join(" ")}</size>
        <voxelSize><unit>um</unit><size>0.5 0.5 1</size></voxelSize>
        <attributes><illumination>0</illumination><channel>${channel}</channel><tile>${tile}</tile><angle>0</angle></attributes>
      </ViewSetup>`,
  );
  const registrations = SETUPS.map(
    ({ tile }, id) => `    <ViewRegistration timepoint="0" setup="${id}">
      <ViewTransform type="affine"><Name>stage and calibration</Name><affine>${scaling(STEP, statedOriginOf(tile)).join(" ")}</affine></ViewTransform>
    </ViewRegistration>`,
  );
  return `<?xml version="1.0" encoding="UTF-8"?>
${MARK}
<SpimData version="0.2">
  <BasePath type="relative">.</BasePath>
  <SequenceDescription>
    <ImageLoader format="bdv.n5" version="1.0"><n5 type="relative">dataset.n5</n5></ImageLoader>
    <ViewSetups>
${setups.join("\n")}
${entities(
  "Channel",
  CHANNELS.map(({ name }) => name),
)}
${entities("Tile", [...ORIGINS.keys()])}
${entities("Illumination", [0])}
${entities("Angle", [0])}
    </ViewSetups>
    <Timepoints type="pattern"><integerpattern>0</integerpattern></Timepoints>
  </SequenceDescription>
  <ViewRegistrations>
${registrations.join("\n")}
  </ViewRegistrations>
</SpimData>
`;
}

/** The flags and the folder are checked before anything is written. */
async function checkCall(folder: string, options: FuseOptions): Promise<void> {
  try {
    resolveSettings(options);
    const taken = (await namesIn(folder)).filter((name) => /^(dataset|fused|preview)\./.test(name));
    if (taken.length > 0 && !(await readIfThere(join(folder, "dataset.xml")))?.includes(MARK)) {
      throw new FuseError(
        "OUTPUT_EXISTS",
        `${join(folder, taken[0])}: the demo would replace it. Name another folder: fuse demo FOLDER.`,
      );
    }
  } catch (error) {
    throw Object.assign(toFuseError(error), { refused: true });
  }
}

/** Returns the path of the XML. */
export async function writeDemo(folder: string, options: FuseOptions, signal: AbortSignal): Promise<string> {
  await checkCall(folder, options);
  const [xml, root] = [join(folder, "dataset.xml"), join(folder, "dataset.n5")];
  const temporary = (): string => join(folder, ".demo.tmp");
  const writeAttributes = (key: string, content: object): Promise<void> =>
    writeWhole(join(root, key, "attributes.json"), temporary(), JSON.stringify(content));
  writing(folder, () => mkdirSync(folder, { recursive: true }));
  await writeWhole(xml, temporary(), datasetXml());
  await writeAttributes("", { n5: "4.0.0" });

  const compression = { name: "zstd", level: 1 } as const;
  const encoder = await (await loadCodec(compression.name)).createEncoder({ level: compression.level, voxelBytes: 2 });
  const spots = CHANNELS.map((channel) => channel.spots());
  const random = seededRandom(2);
  const blockSize: Vec3 = [TILE_SIZE[0], TILE_SIZE[1], BLOCK_DEPTH];
  for (const [id, { channel, origin }] of SETUPS.entries()) {
    const key = `setup${id}/timepoint0/s0`;
    const array: TargetArray = {
      format: "n5",
      key,
      size: TILE_SIZE,
      blockSize,
      dataType: "uint16",
      bigEndian: true,
      compression,
      channel,
      timepoint: 0,
    };
    const writer = new ArrayWriter(array, encoder, { root, temporary, onFile: () => {} });
    for (let z = 0; z < TILE_SIZE[2]; z += BLOCK_DEPTH) {
      const block = writer.begin([0, 0, z / BLOCK_DEPTH]);
      await block.write(
        asBuffer(recordTile(spots[channel], [origin[0], origin[1], origin[2] + z * STEP[2]], STEP, blockSize, random)),
      );
      await block.end();
    }
    await writeAttributes(key, n5Attributes(array));
    await writeAttributes(`setup${id}`, { downsamplingFactors: [[1, 1, 1]], dataType: "uint16" });
    await nextTurn();
    signal.throwIfAborted();
  }
  return xml;
}
