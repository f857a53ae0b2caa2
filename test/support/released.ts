// The inputs of the jobs in fixtures/state, which release 534257a stored. Their views name `input-data/`.
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { datasetXml, writeDataset } from "./datasets.js";
import { writeTiff } from "./lighting.js";
import { save } from "./scratch.js";
import { shift } from "./transforms.js";
import { crop, volume } from "./volumes.js";

export const SPECIMEN = volume([2200, 300, 1], "uint16", (x, y) => 400 + 8 * (x >> 5) + 16 * (y >> 5) + 40 * (x % 2));

/** The left half of the camera gets half as much light as the right, so its mean is 3/4 of the brighter half. */
export const lightAt = (x: number): number => (x < 1100 ? 0.5 : 1);

/** One shaded image with a pyramid and a flat field, split into two views that overlap. */
export function writeSplitDataset(folder: string): string {
  const shaded = volume(SPECIMEN.size, "uint16", (x, y) => SPECIMEN.data[x + 2200 * y] * lightAt(x));
  const path = writeDataset(folder, { views: [shaded], chunk: [256, 128, 1], pyramid: [[2, 2, 1]] });
  writeTiff(
    join(folder, "flat.tif"),
    volume(SPECIMEN.size, "uint16", (x) => 1000 * lightAt(x)),
  );
  const [sequence, n5] =
    /<SequenceDescription>\s*(<ImageLoader.*<\/ImageLoader>).*<\/SequenceDescription>/s.exec(
      readFileSync(path, "utf8"),
    ) ?? [];
  const flat = `<ImageLoader format="spimreconstruction.wrapped.flatfield.multiresolution" Active="true" Cached="true">
    <WrappedImgLoader>${n5}</WrappedImgLoader><FlatFields><FlatField Timepoint="0" ViewSetup="0">
    <BrightImg type="relative">flat.tif</BrightImg></FlatField></FlatFields></ImageLoader>`;
  const starts = [0, 1000];
  const pieces = starts.map(
    (x, id) =>
      `<SetupIdDefinition><NewId>${id}</NewId><OldId>0</OldId><min>${x} 0 0</min><max>${x + 1199} 299 0</max></SetupIdDefinition>`,
  );
  const views = starts.map((x) => ({ ...crop(shaded, [x, 0, 0], [1200, 300, 1]), transform: shift(x, 0, 0) }));
  const loader = `<ImageLoader format="split.viewerimgloader">${flat}${sequence}<SetupIds>${pieces.join("")}</SetupIds></ImageLoader>`;
  return save(path, datasetXml({ views }, loader));
}

export const writePlainDataset = (folder: string): string =>
  writeDataset(folder, { views: [SPECIMEN], chunk: [256, 128, 1] });

/** Two tiles whose three planes hold 100, 200 and 300. They share those planes, at a z between whole voxels. */
export function writeSharedPlanes(folder: string): string {
  const tile = volume([600, 300, 3], "uint16", (_x, _y, z) => 100 * (z + 1));
  return writeDataset(folder, { views: [0, 550.5].map((x) => ({ ...tile, transform: shift(x, 0, 0.25) })) });
}

/** Copies a stored output into a folder, and returns its path there. */
export function copyFixture(name: string, folder: string): string {
  cpSync(new URL(`../../fixtures/state/${name}`, import.meta.url), join(folder, name), { recursive: true });
  return join(folder, name);
}
