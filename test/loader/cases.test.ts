// Inputs with the oddities of real writers. fixtures/cases/README.md describes them.
import { existsSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, it } from "vitest";
import { fuse } from "../../src/index.js";
import { omePlacement, readLevel } from "../support/outputs.js";
import { readJson, scratchFolders } from "../support/scratch.js";
import { sumOf } from "../support/tiff.js";

const folder = scratchFolders();
const PUBLIC = resolve("../shared/cases");
const generated = readdirSync("fixtures/cases", { withFileTypes: true }).filter((entry) => entry.isDirectory());

async function checkCase(home: string): Promise<void> {
  const { args, refuse, shape_tczyx, dtype, sums, voxel_size_xyz, first_row } = readJson(home, "expect.json");
  const output = join(folder(), "fused.ome.zarr");
  const [input, flag, value] = args;
  const fusing = fuse({ input: join(home, input), output, workers: 1, ...(flag && { [flag.slice(2)]: value }) });
  if (refuse) return expect(fusing).rejects.toThrow(refuse);
  await fusing;

  const first = await readLevel(output);
  expect(first.metadata).toMatchObject({ shape: shape_tczyx, data_type: dtype });
  for (const [timepoint, row] of sums.entries()) {
    for (const [channel, sum] of row.entries()) {
      expect(sumOf((await readLevel(output, { timepoint, channel })).data)).toBe(sum);
    }
  }
  if (voxel_size_xyz) expect(omePlacement(output).voxelSize).toEqual(voxel_size_xyz);
  if (first_row) expect([...first.data.subarray(0, first_row.length)]).toEqual(first_row);
}

it.each(generated.map(({ name }) => name))("%s", (name) => checkCase(resolve("fixtures/cases", name)));

it.skipIf(!existsSync(PUBLIC)).each(["zarr-fill-value-string", "ndtiff", "qptiff", "svs-jpeg"])("%s", (name) =>
  checkCase(join(PUBLIC, name)),
);
