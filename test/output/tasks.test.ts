import { expect, test } from "vitest";
import { RangeSet } from "../../src/jobs/ranges.js";
import { filesOf } from "../../src/output/formats/arrays.js";
import { layOut } from "../../src/output/volume/layout.js";
import { levelFactors } from "../../src/output/volume/levels.js";
import { blocksOf, stagesOf, voxelsOf } from "../../src/output/volume/tasks.js";
import { Random } from "../support/random.js";
import { triple } from "../support/volumes.js";

const product = (values: readonly number[]) => values.reduce((a, b) => a * b);

test("for any size, block and shard, every file has one task and every block is made once", () => {
  const random = new Random(11);
  for (let round = 0; round < 150; round++) {
    const size = triple(() => random.pick([1, random.integer(2, 90), random.integer(200, 1400)]));
    const block = triple(() => random.pick([32, 64, 128, random.integer(30, 100)]));
    const shard = random.pick(["auto", "none", triple((axis) => block[axis] * random.integer(1, 6))]);
    const grid = { size, voxelSize: [1, 1, random.pick([1, 2.7, 8])] };
    const layout = layOut({ size, factors: levelFactors(grid), volumes: 2, dataType: "uint16", block, shard });
    const job = { ...layout, grid, format: "ome-zarr", channels: [{}, {}], timepoints: [0] };
    const stages = stagesOf(job);
    const [files, blocks]: string[][] = [[], []];
    for (const stage of stages) {
      for (let index = stage.start; index < stage.end; index++) {
        const task = stage.at(index);
        expect(voxelsOf(stages, [[index, index + 1]])).toBe(product(task.box.size));
        files.push(...filesOf(job, task));
        if (task.stage === 0) blocks.push(...Array.from(blocksOf(job, task), (cell) => `${task.volume} ${cell}`));
      }
    }
    const countOf = (level, per = [1, 1, 1]) =>
      2 * product(triple((a) => Math.ceil(level.size[a] / (level.blockSize[a] * per[a]))));
    const allFiles = layout.levels.reduce((sum, level) => sum + countOf(level, level.shardBlocks), 0);
    const context = JSON.stringify({ size, block, shard });
    expect([files.length, new Set(files).size], context).toEqual([allFiles, allFiles]);
    expect([blocks.length, new Set(blocks).size], context).toEqual([
      countOf(layout.levels[0]),
      countOf(layout.levels[0]),
    ]);
  }
});

test("a RangeSet holds what a Set would", () => {
  const random = new Random(12);
  for (let round = 0; round < 50; round++) {
    const [ranges, plain] = [new RangeSet(), new Set<number>()];
    for (let step = 0; step < 15; step++) {
      const [from, length] = [random.integer(0, 60), random.integer(1, 5)];
      ranges.add(from, from + length);
      for (let n = from; n < from + length; n++) plain.add(n);
    }
    const [from, to] = [random.integer(0, 30), random.integer(31, 70)];
    const span = (start: number, end: number) => Array.from({ length: end - start }, (_, i) => start + i);
    expect(span(0, 70).filter((n) => ranges.has(n) !== plain.has(n))).toEqual([]);
    for (const members of [true, false]) {
      expect(ranges.ranges(from, to, members).flatMap((run) => span(...run))).toEqual(
        span(from, to).filter((n) => plain.has(n) === members),
      );
    }
  }
});
