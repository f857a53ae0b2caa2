import { join } from "node:path";
import { expect, test } from "vitest";
import { cutIntoShares } from "../../src/cluster/parts/cut.js";
import { finishWarnings } from "../../src/cluster/parts/sizing.js";
import { planFusion } from "../../src/fusion/plan/plan-fusion.js";
import { resolveSettings } from "../../src/fusion/plan/settings.js";
import { layOut } from "../../src/output/volume/layout.js";
import { levelFactors } from "../../src/output/volume/levels.js";
import { stagesOf } from "../../src/output/volume/tasks.js";
import { Random } from "../support/random.js";
import { save, scratchFolders } from "../support/scratch.js";

const newFolder = scratchFolders();
const TILE = [2000, 2000, 500];

/** A dataset without voxels, which is enough for a plan. */
async function planTiles(corners: number[][]) {
  const each = (text: (corner: number[], id: number) => string): string => corners.map(text).join("");
  const input = join(newFolder(), "dataset.xml");
  save(
    input,
    `<SpimData version="0.2"><SequenceDescription><ImageLoader format="bdv.n5"><n5 type="relative">none.n5</n5></ImageLoader>
    <ViewSetups>${each((_, id) => `<ViewSetup><id>${id}</id><size>${TILE.join(" ")}</size></ViewSetup>`)}</ViewSetups>
    <Timepoints type="range"><first>0</first><last>0</last></Timepoints></SequenceDescription><ViewRegistrations>
    ${each(([x, y], id) => `<ViewRegistration timepoint="0" setup="${id}"><ViewTransform type="affine"><affine>1 0 0 ${x} 0 1 0 ${y} 0 0 1 0</affine></ViewTransform></ViewRegistration>`)}
    </ViewRegistrations></SpimData>`,
  );
  const { stored, viewIndex } = await planFusion(
    resolveSettings({ input, output: join(newFolder(), "o.zarr") }),
    () => {},
  );
  return { job: stored.job, viewIndex, stage: stagesOf(stored.job)[0] };
}

const indicesOf = (runs) => runs.flatMap(([from, to]) => Array.from({ length: to - from }, (_, i) => from + i));
const grid = (n: number) => Array.from({ length: n * n }, (_, i) => [1800 * (i % n), 1800 * Math.floor(i / n)]);

test("the shares hold every task that is left exactly once, however the views and the done tasks lie", async () => {
  const random = new Random(3);
  const { job, viewIndex, stage } = await planTiles(grid(5).filter(() => random.integer(0, 2) > 0));
  for (const parts of [1, 2, 13, 100_000]) {
    const edges = [...new Set(Array.from({ length: 12 }, () => random.integer(0, stage.end)))].sort((a, b) => a - b);
    const toDo = edges.flatMap((to, i) => (i % 2 ? [[edges[i - 1], to]] : []));
    const shares = cutIntoShares(job, viewIndex, toDo, parts);
    expect(shares.flatMap(({ tasks }) => indicesOf(tasks)).sort((a, b) => a - b)).toEqual(indicesOf(toDo));
    expect(shares.length).toBeLessThanOrEqual(parts);
    expect(shares.every(({ work }) => work > 0)).toBe(true);
  }
});

test("shares are compact, and equal in the voxels of views where one corner is ten views deep", async () => {
  const corners = [...grid(8), ...Array.from({ length: 9 }, () => grid(3)).flat()];
  const { job, viewIndex, stage } = await planTiles(corners);
  const overlap = (from: number, length: number, start: number, axis: number): number =>
    Math.max(0, Math.min(from + length, start + TILE[axis]) - Math.max(from, start));
  const figures = cutIntoShares(job, viewIndex, [[0, stage.end]], 16).map(({ tasks }) => {
    const boxes = indicesOf(tasks).map((index) => stage.at(index).box);
    const read = boxes.flatMap(({ min, size }) =>
      corners.map(([x, y]) => overlap(min[0], size[0], x, 0) * overlap(min[1], size[1], y, 1) * size[2]),
    );
    const span = (axis: number) =>
      Math.max(...boxes.map(({ min, size }) => min[axis] + size[axis])) -
      Math.min(...boxes.map(({ min }) => min[axis]));
    return {
      tasks: boxes.length,
      read: read.reduce((a, b) => a + b),
      slimness: Math.max(span(0) / span(1), span(1) / span(0)),
    };
  });
  const of = (name: string): number[] => figures.map((figure) => figure[name]);
  expect(Math.max(...of("read")) / (of("read").reduce((a, b) => a + b) / 16)).toBeLessThan(1.2);
  expect(Math.max(...of("tasks")) / Math.min(...of("tasks"))).toBeGreaterThan(4);
  expect(Math.max(...of("slimness"))).toBeLessThan(4);
});

test.each([
  [[8000, 8000, 8000], 1, undefined, "auto"],
  [[16000, 16000, 2000], 8, undefined, "auto"],
  [[16000, 16000, 2000], 8, [256, 256, 256], "none"],
  [[20000, 20000, 1300], 4, [512, 512, 32], "auto"],
  [[8000, 8000, 8000], 2, [64, 64, 64], [192, 192, 192]],
  [[700_000, 700_000, 1], 1, undefined, "none"],
])("of a terabyte of %o with a z step of %i, the finish reads under 2%", (size, z, block, shard) => {
  const factors = levelFactors({ size, step: [1, 1, z], voxelSize: [1, 1, z] }, undefined);
  const { levels, stages } = layOut({ size, factors, volumes: 1, dataType: "uint16", block, shard });
  const voxels = ({ size: [x, y, z] }) => x * y * z;
  const read = stages.slice(1).reduce((sum, { firstLevel }) => sum + voxels(levels[firstLevel - 1]), 0);
  expect(read / voxels(levels[0])).toBeLessThan(0.02);
});

test("a terabyte of float64 gets a light finish too, and blocks that cannot be halved get a warning", () => {
  const size = [10_808, 10_808, 1081];
  const factors = levelFactors({ size, step: [1, 1, 20], voxelSize: [1, 1, 20] }, undefined);
  const warningsWith = (block) => {
    const layout = layOut({ size, factors, volumes: 1, dataType: "float64", block, shard: "auto" });
    return finishWarnings({ ...layout, grid: { size }, dataType: "float64", channels: [{}], timepoints: [0] });
  };
  expect(warningsWith(undefined)).toEqual([]);
  expect(warningsWith([125, 125, 25])).toEqual([expect.stringMatching(/only 1 level,.*--block/)]);
});
