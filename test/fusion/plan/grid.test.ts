// The default grid. A plan tells it without fusing anything.
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import type { FuseOptions } from "../../../src/index.js";
import { type TestDataset, type TestView, writeDataset } from "../../support/datasets.js";
import { reportPlan } from "../../support/plan.js";
import { scratchFolders } from "../../support/scratch.js";
import { chain, type Matrix, scale, shift, turn } from "../../support/transforms.js";
import { type Triple, volume } from "../../support/volumes.js";

const folder = scratchFolders();
const tile = (transform: Matrix, size: Triple = [20, 10, 6]): TestView => ({
  ...volume(size, "uint8", () => 1),
  transform,
});
const near = (...values: number[]) => values.map((value) => expect.closeTo(value, 9));

function planOf(dataset: TestDataset, options: FuseOptions = {}) {
  const scratch = folder();
  return reportPlan({ input: writeDataset(scratch, dataset), output: join(scratch, "fused"), ...options });
}

/** Two tiles, the second 10.3 voxels along x, under a calibration. */
const pair = (calibration: Matrix, size?: Triple): TestView[] => [
  tile(calibration, size),
  tile(chain(calibration, shift(10.3, 0, 0)), size),
];

describe("the step", () => {
  it.each<{ name: string; voxelSize: Triple; calibration: Matrix; unit?: string }>([
    { name: "BigStitcher's, in finest voxel sides", voxelSize: [0.4, 0.4, 2], calibration: scale(1, 1, 5) },
    { name: "in micrometres", voxelSize: [0.4, 0.4, 2], calibration: scale(0.4, 0.4, 2) },
    { name: "in nanometres", voxelSize: [406, 406, 1218], calibration: scale(406, 406, 1218), unit: "nm" },
    { name: "in micrometres above 1", voxelSize: [6.5, 6.5, 13], calibration: scale(6.5, 6.5, 13) },
    { name: "left out", voxelSize: [0.748, 0.748, 1], calibration: scale(1, 1, 1) },
    { name: "left out of a coarse z", voxelSize: [0.5, 0.5, 4], calibration: scale(1, 1, 1) },
    { name: "upside down", voxelSize: [0.4, 0.4, 2], calibration: scale(1, 1, -5) },
    { name: "physical and isotropic", voxelSize: [0.5, 0.5, 0.5], calibration: scale(0.5, 0.5, 0.5) },
  ])("is the views' voxel where the calibration is $name", async ({ voxelSize, calibration, unit }) => {
    expect(await planOf({ views: pair(calibration), voxelSize, unit })).toMatchObject({
      size: [31, 10, 6],
      voxelSize: near(...voxelSize),
      unit: unit ? "nanometer" : "micrometer",
    });
  });

  it("is the stated voxel size where z is the finest side", async () => {
    const voxelSize: Triple = [2, 2, 0.5];
    for (const calibration of [scale(4, 4, 1), scale(2, 2, 0.5)]) {
      const found = await planOf({ views: pair(calibration), voxelSize });
      expect(found).toMatchObject({ size: [31, 10, 6], voxelSize });
    }
  });

  it("is one world unit, with no unit, where no voxel size is stated", async () => {
    for (const stated of [{ voxelSize: null }, { unit: "pixel" }]) {
      const found = await planOf({ views: pair(scale(1, 1, 3)), ...stated });
      expect(found).toMatchObject({ size: [31, 10, 6], voxelSize: [1, 1, 3], unit: undefined });
    }
  });

  it("keeps every plane where the transforms stretch z further than stated", async () => {
    const found = await planOf({ views: pair(scale(1, 1, 6)), voxelSize: [0.5, 0.5, 2] });
    expect(found).toMatchObject({ size: [31, 10, 6], voxelSize: [0.5, 0.5, 2] });
  });

  it("follows the stated ratio where the transforms agree within 5%", async () => {
    const views = [0, 0.5].map((z) => tile(chain(scale(1, 1, 4.1), shift(10.3 * z, 0, z)), [20, 10, 101]));
    expect(await planOf({ views, voxelSize: [0.5, 0.5, 2] })).toMatchObject({
      size: [26, 10, 105],
      voxelSize: [0.5, 0.5, 2],
    });
  });

  it("keeps planes that the views share, whatever their offsets in x and y", async () => {
    const calibration = chain(shift(0, 0, 1.7), scale(1, 1, 4.1));
    const found = await planOf({ views: pair(calibration, [20, 10, 101]), voxelSize: [0.5, 0.5, 2] });
    expect(found).toMatchObject({ size: [31, 10, 101], voxelSize: [0.5, 0.5, 2] });
  });

  it("leaves a mosaic of planes one plane deep, whatever depth is stated", async () => {
    for (const [voxelSize, calibration] of [
      [[0.3, 0.3, 1], scale(1, 1, 1 / 0.3)],
      [[0.3, 0.3, 1], scale(0.3, 0.3, 1)],
      [[5, 5, 1], scale(1, 1, 1)],
      [[5, 5, 1], scale(5, 5, 1)],
    ] as const) {
      const found = await planOf({ views: pair(calibration, [20, 10, 1]), voxelSize });
      expect([found.size, found.voxelSize.slice(0, 2)], `${voxelSize}`).toEqual([[31, 10, 1], voxelSize.slice(0, 2)]);
    }
  });
});

describe("anisotropy", () => {
  const tilted = (degrees: number): TestDataset => ({
    views: [tile(scale(1, 1, 4)), tile(chain(turn(0, degrees), scale(1, 1, 4)))],
    voxelSize: [0.5, 0.5, 2],
  });

  it.each<{ degrees: number; options: FuseOptions; z: number }>([
    { degrees: 4.9, options: {}, z: 2 },
    { degrees: 176, options: {}, z: 2 },
    { degrees: 5.1, options: {}, z: 0.5 },
    { degrees: 90, options: {}, z: 0.5 },
    { degrees: 45, options: { preserveAnisotropy: true }, z: 2 },
    { degrees: 0, options: { preserveAnisotropy: false }, z: 0.5 },
    { degrees: 0, options: { anisotropyFactor: 2.5 }, z: 1.25 },
    { degrees: 45, options: { anisotropyFactor: 3 }, z: 1.5 },
  ])("a tilt of $degrees° with $options gives a z step of $z", async ({ degrees, options, z }) => {
    expect((await planOf(tilted(degrees), options)).voxelSize).toEqual([0.5, 0.5, z]);
  });

  it("leaves tiles to the translation kernel, and only turned views to the affine one", async () => {
    const views = [...pair(scale(1, 1, 2.7)), tile(chain(turn(2, 1), scale(1, 1, 2.7)))];
    expect((await planOf({ views, voxelSize: [1, 1, 2.7] })).kernels).toEqual({ translation: 2, affine: 1 });
  });

  it("says why the grid is isotropic", async () => {
    expect((await planOf(tilted(45))).grid).toMatch(/isotropic because views are rotated/);
  });
});

describe("the views' own lattice", () => {
  const calibration = chain(shift(0.123, -7.7, 100.01), scale(0.3, 0.7, 1.9));
  const shifted = (x: number): TestDataset => ({
    views: [tile(calibration), tile(chain(calibration, shift(x, -3, 2)))],
    voxelSize: [0.3, 0.7, 1.9],
  });

  it("is taken, in their exact box, where offsets are whole within 1e-6", async () => {
    expect(await planOf(shifted(15 + 5e-7))).toMatchObject({
      size: [35, 13, 8],
      voxelSize: [0.3, 0.7, 1.9],
      origin: near(0.123, -7.7 - 2.1, 100.01),
      grid: expect.stringMatching(/own lattice/),
    });
  });

  it("is given up beyond that, on that axis alone", async () => {
    expect(await planOf(shifted(15.0001))).toMatchObject({
      voxelSize: [0.3, 0.7, 1.9],
      origin: near(0, -7.7 - 2.1, 100.01),
      grid: expect.stringMatching(/own lattice along y and z/),
    });
  });

  it("is taken for a single view that is turned by quarters", async () => {
    const views = [tile(chain(shift(0.3, 0.4, 0.5), turn(2, 90), scale(1, 1, 3)))];
    const found = await planOf({ views, voxelSize: [0.5, 0.5, 1.5] });
    expect(found).toMatchObject({ size: [10, 20, 6], voxelSize: [0.5, 0.5, 1.5] });
  });

  it("states each side where a quarter turn has put it", async () => {
    const views = [tile(chain(shift(0.3, 0.4, 0.5), turn(1, -90), scale(1, 1, 3)))];
    const found = await planOf({ views, voxelSize: [0.5, 0.5, 1.5] });
    expect(found).toMatchObject({ size: [6, 10, 20], voxelSize: [1.5, 0.5, 0.5] });
  });

  it("takes a box that is rounded outwards onto it", async () => {
    const found = await planOf(
      { views: [tile(chain(shift(0.5, 0, 0), scale(2, 2, 4)))] },
      { boundingBox: "3,2,1,9,8,9" },
    );
    expect(found.size).toEqual([5, 4, 4]);
  });
});

describe("the box", () => {
  const views: TestView[] = [
    { ...tile(shift(0, 0, 0)), setup: 0, tile: 0 },
    { ...tile(shift(30.5, 0, 0)), setup: 1, tile: 1, illumination: 1 },
    { ...tile(shift(0, -20, 0)), setup: 2, tile: 0, channel: 1 },
    { ...tile(shift(0, 40, 0)), setup: 3, tile: 2, angle: 1 },
    { ...tile(shift(0, 0, 10)), setup: 0, tile: 0, timepoint: 1 },
  ];
  const boxes = { "a & b": { min: [-4, 2, 1], max: [7, 2, 30] } } as const;

  it("runs from the floor to the ceiling of the voxel centres", async () => {
    const found = await planOf({ views: [tile(shift(10.3, 0, 0), [100, 4, 4]), tile(shift(20, -0.2, 0), [4, 4, 4])] });
    expect(found).toMatchObject({ origin: [10, -1, 0], size: [101, 5, 4] });
  });

  it.each<{ options: FuseOptions; origin: Triple; size: Triple; count: number }>([
    { options: {}, origin: [0, -20, 0], size: [51, 70, 16], count: 5 },
    { options: { channel: 1 }, origin: [0, -20, 0], size: [51, 70, 16], count: 1 },
    { options: { timepoint: "1" }, origin: [0, -20, 0], size: [51, 70, 16], count: 1 },
    { options: { tile: [0, 2] }, origin: [0, -20, 0], size: [20, 70, 16], count: 4 },
    { options: { angle: 0 }, origin: [0, -20, 0], size: [51, 30, 16], count: 4 },
    { options: { illumination: 1 }, origin: [30.5, 0, 0], size: [20, 10, 6], count: 1 },
    { options: { excludeView: ["0,3", [1, 0]] }, origin: [0, -20, 0], size: [51, 30, 6], count: 3 },
    { options: { boundingBox: "a & b" }, origin: [-4, 2, 1], size: [12, 1, 30], count: 5 },
    { options: { boundingBox: "-1.5,0.2,0,3.1,4,0" }, origin: [-2, 0, 0], size: [7, 5, 1], count: 5 },
    { options: { downsample: [2, 4, 1] }, origin: [0.5, -18.5, 0], size: [25, 17, 16], count: 5 },
  ])("with $options", async ({ options, origin, size, count }) => {
    expect(await planOf({ views, boxes }, options)).toMatchObject({ origin, size, views: count });
  });

  it("is named in world units, and stated in physical ones", async () => {
    const dataset = { views: pair(scale(1, 1, 4)), voxelSize: [0.5, 0.5, 2] as Triple };
    expect(await planOf(dataset, { boundingBox: [4, 2, 5, 9, 3, 13] })).toMatchObject({
      origin: [2, 1, 2],
      size: [6, 2, 4],
    });
  });
});
