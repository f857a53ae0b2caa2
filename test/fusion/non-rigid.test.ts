import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, it } from "vitest";
import { fitAt } from "../../src/fusion/warp/fit.js";
import { buildTree } from "../../src/fusion/warp/tree.js";
import { spillTree, treeOf } from "../../src/fusion/warp/tree-spill.js";
import { type FusedSourceOptions, fuse } from "../../src/index.js";
import { type TestView, writeDataset } from "../support/datasets.js";
import { worstError } from "../support/fusing.js";
import { fuseLive } from "../support/live.js";
import { readLevel } from "../support/outputs.js";
import { reportPlan } from "../support/plan.js";
import { Random } from "../support/random.js";
import { type JudgedView, judge, type Rules } from "../support/reference-model.js";
import { randomViews, type SceneKind } from "../support/scenes.js";
import { save, scratchFolders } from "../support/scratch.js";
import { apply, chain, invert, shift, turn } from "../support/transforms.js";
import { firstDifference, forEachVoxel, noise, shrink, type Triple, triple, volume } from "../support/volumes.js";
import { fitAround, matchedLists, type PointList, pairsOf, warpOn, writePoints } from "../support/warps.js";
import { writeZarrPoints } from "../support/zarr-points.js";

const folder = scratchFolders();

/** Points around the first view, which each view shows up to `error` voxels from where it should. */
function scatter(views: readonly JudgedView[], random: Random, count: number, error: number): Triple[][] {
  const [{ size, transform }] = views;
  const world = Array.from({ length: count }, () =>
    apply(
      transform,
      triple((axis) => random.real(0, size[axis] - 1)),
    ),
  );
  return views.map((view) =>
    world.map((at) => {
      const seen = apply(invert(view.transform), at);
      return triple((axis) => (view.size[axis] === 1 ? 0 : seen[axis] + random.real(-error, error)));
    }),
  );
}

function bentScene(kind: SceneKind = "rotated", seed = 1) {
  const random = new Random(seed);
  const views = randomViews(kind, "uint16", random, { count: 3, longest: 20 });
  return { views, lists: matchedLists(scatter(views, random, 30, 2)) };
}

function write(views: readonly TestView[], lists: readonly PointList[], kind?: "n5" | "text"): string {
  return writePoints(writeDataset(folder(), { views }), lists, kind);
}

/** In units of the design's limit. A list of fewer than 12 matches bends nothing. */
async function errorOf(views: readonly JudgedView[], lists: readonly PointList[], options: FusedSourceOptions & Rules) {
  const fused = await fuseLive(write(views, lists), { nonRigid: "beads", ...options });
  const transforms = views.map(({ transform }) => transform);
  const pairs = pairsOf(
    lists.filter(({ matches }) => matches.length >= 12),
    transforms,
  );
  const bent = views.map((view, i) => (pairs[i].length > 0 ? { ...view, warp: warpOn(fused, pairs[i]) } : view));
  const verdict = judge(bent, fused, options);
  expect(verdict.coverage.filter((count) => count > 1).length).toBeGreaterThan(100);
  return worstError(fused, verdict, 65535);
}

describe("a warp", () => {
  it.each<[SceneKind, FusedSourceOptions & Rules]>([
    ["rotated", { blendRange: [9, 9, 9] }],
    ["sheared", { fusion: "max" }],
    ["tiles", { fusion: "closest", block: [13, 7, 9] }],
    ["scaled", { fusion: "average", anisotropyFactor: 1.5 }],
    ["flat", { fusion: "last" }],
    ["far", { fusion: "first", interpolation: "nearest" }],
  ])("is moving least squares on a grid of 10 voxels: %s views, %j", async (kind, options) => {
    const { views, lists } = bentScene(kind, 2);
    const { ratio, where } = await errorOf(views, lists, options);
    expect(ratio, where).toBeLessThanOrEqual(1);
  });

  it("holds on a coarser level of the input, and beside a view that stays affine", async () => {
    const random = new Random(3);
    const views = [shift(0, 0, 0), shift(9.3, 2, 1), chain(shift(4, -6, 2), turn(2, 20))].map((transform) => {
      const voxels = noise([40, 36, 24], "uint16", random);
      return { ...voxels, transform, levels: [{ ...shrink(voxels, [2, 2, 2]), factors: [2, 2, 2] as const }] };
    });
    const seen = scatter(views, random, 40, 2);
    const { ratio, where } = await errorOf(views, matchedLists([seen[0], seen[1], seen[2].slice(0, 5)]), {
      downsample: 2,
    });
    expect(ratio, where).toBeLessThanOrEqual(1);
  });

  it("survives wrong matches that tear a view apart within one cell", async () => {
    const random = new Random(4);
    const views = [0, 1].map((x) => ({
      ...volume([100, 100, 100], "uint16", (i, j, k) => i + j + k),
      transform: shift(x, 0, 0),
    }));
    const near = (spread: number): Triple => triple(() => 50 + random.real(-spread, spread));
    const offsets = Array.from({ length: 12 }, () => [near(6), near(60)]);
    const seen = [1, -1].map((sense) =>
      offsets.map(([at, by]) => triple((axis) => at[axis] + sense * (by[axis] - 50))),
    );
    const { ratio, where } = await errorOf(views, matchedLists(seen), {
      boundingBox: [44, 44, 44, 55, 55, 49],
      fusion: "average",
    });
    expect(ratio, where).toBeLessThanOrEqual(1);
  });

  it("summarises far points without moving a fit by more than 0.02 voxels", () => {
    const random = new Random(5);
    // Half of the points crowd into one corner, as in the overlap of two tiles.
    const pairs = Array.from({ length: 4000 }, (_, i) => {
      const target = triple((axis) => Math.fround(random.real(-100, i % 2 && axis < 2 ? -80 : 100)));
      return { target, seen: triple((axis) => 3 * Math.sin(target[(axis + 1) % 3] / 45) + random.real(-0.5, 0.5)) };
    });
    const tree = buildTree(Float32Array.from(pairs.flatMap(({ target, seen }) => [...target, ...seen])));
    const places = [pairs[0].target, ...Array.from({ length: 40 }, () => triple(() => random.real(-110, 110)))];
    for (const place of places) {
      const [x, y, z] = fitAt(tree, [place, place]);
      const exact = apply(fitAround(pairs, place), place);
      expect(Math.hypot(x - exact[0], y - exact[1], z - exact[2])).toBeLessThan(0.02);
    }
  });

  it("gets each tree back from the disk as it was", () => {
    const random = new Random(7);
    const trees = [900, 40, 300].map((count) =>
      buildTree(Float32Array.from({ length: 6 * count }, () => random.real(-100, 100))),
    );
    const places = trees.map((tree, i) => spillTree(tree, `tree ${i}`));
    expect(spillTree(trees[0], "tree 0")).toBe(places[0]);
    for (const i of [1, 0, 2, 2, 0]) {
      expect(treeOf({ tree: places[i] ?? expect.unreachable(), hash: `tree ${i}` })).toEqual(trees[i]);
    }
  });

  it("brings back an image from two views that are bent in opposite senses", async () => {
    const random = new Random(6);
    const truth = ([x, y, z]: Triple): number => 1000 + 800 * Math.sin(x / 5) * Math.sin(y / 6) * Math.sin(z / 7);
    const bend = (at: Triple, by: number): Triple =>
      triple((axis) => at[axis] + by * Math.sin(at[(axis + 1) % 3] / 30));
    const views = [2, -2].map((by) => volume([48, 48, 48], "float32", (...at) => truth(bend(at, by))));
    const world = Array.from({ length: 2000 }, () => triple(() => random.real(0, 47)));
    const unbend = (at: Triple, by: number): Triple => {
      let seen = at;
      for (let round = 0; round < 10; round++) {
        const [from, to] = [seen, bend(seen, by)];
        seen = triple((axis) => from[axis] + at[axis] - to[axis]);
      }
      return seen;
    };
    const input = write(views, matchedLists([2, -2].map((by) => world.map((at) => unbend(at, by)))));
    const rms = async (nonRigid?: string): Promise<number> => {
      const { size, data } = await fuseLive(input, { nonRigid, boundingBox: [8, 8, 8, 39, 39, 39] });
      let sum = 0;
      forEachVoxel(size, (x, y, z, index) => {
        sum += (data[index] - truth([x + 8, y + 8, z + 8])) ** 2;
      });
      return Math.sqrt(sum / data.length);
    };
    expect(await rms("beads")).toBeLessThan((await rms()) / 4);
  });

  it("gives the same bits whatever the block, workers and threads, with content weights too", async () => {
    const random = new Random(7);
    const views = [shift(0, 0, 0), chain(shift(40.5, -3, 1), turn(2, 2)), shift(100, 2, 0)].map((transform) => ({
      ...noise([230, 24, 14], "uint16", random),
      transform,
    }));
    const input = write(views, matchedLists(scatter(views, random, 700, 1).slice(0, 2)));
    const options = { nonRigid: "beads", fusion: "blend-content", dtype: "float32" } as const;
    const wanted = await fuseLive(input, { ...options, block: 512 });
    expect(firstDifference(await fuseLive(input, { ...options, block: [17, 9, 5] }), wanted)).toBeUndefined();
    const { output } = await fuse({
      input,
      output: join(folder(), "out"),
      ...options,
      block: 32,
      workers: 2,
      threads: 1,
    });
    expect(firstDifference(await readLevel(output), wanted)).toBeUndefined();
  });
});

describe("interest points", () => {
  const { views, lists } = bentScene();
  const options = { nonRigid: "beads", dtype: "float32" } as const;
  const planned = (input: string, more = {}) =>
    reportPlan({ input, output: join(folder(), "out"), ...options, ...more });
  const beside = (input: string, path: string): string => join(dirname(input), path);

  it("give the same from N5, from text as an editor may save it, with any ids, and under two labels", async () => {
    const wanted = await fuseLive(write(views, lists), options);
    const text = write(views, lists, "text");
    for (const suffix of ["ip", "corr"]) {
      const file = beside(text, `interestpoints/tpId_0_viewSetupId_1.beads.${suffix}.txt`);
      writeFileSync(file, `\ufeff${readFileSync(file, "utf8").replaceAll("\n", " \t\r\n")}\r\n`, "utf16le");
    }
    expect(firstDifference(await fuseLive(text, options), wanted)).toBeUndefined();
    const labelOf = (id: number): string => (id < 9 ? "a, b" : "nuclei");
    const parted = lists.flatMap(({ setup, points, matches }) =>
      ["a, b", "nuclei"].map((label) => ({
        ...{ setup, label },
        points: new Map([...points].map(([id, at]) => [5000 - 7 * id, at])),
        matches: matches
          .filter(({ id }) => labelOf(id) === label)
          .map((match) => ({ ...match, label, id: 5000 - 7 * match.id, partner: 5000 - 7 * match.id })),
      })),
    );
    const found = await fuseLive(write(views, parted), { ...options, nonRigid: ["nuclei", "a, b"] });
    expect(firstDifference(found, wanted, 0.5)).toBeUndefined();
  });

  it("come from a Zarr store before the N5 that it replaced, under a filtered label too", async () => {
    const rounded = lists.map((list) => ({
      ...list,
      points: new Map([...list.points].map(([id, at]) => [id, triple((axis) => Math.fround(at[axis]))])),
    }));
    const wanted = await fuseLive(write(views, rounded), options);
    const label = "strong ones/é";
    const filtered = lists.map(({ setup, matches }) => ({
      ...{ setup, label, points: new Map() },
      matches: matches.map((match) => ({ ...match, label })),
    }));
    const stale = bentScene("rotated", 2).lists;
    // The last view has not been moved into the store.
    const input = write(views, [stale[0], stale[1], rounded[2], ...filtered]);
    writeFileSync(input, readFileSync(input, "utf8").replaceAll(`label="${label}"`, '$& base="beads"'));
    const store = writeZarrPoints(dirname(input), "beads", rounded.slice(0, 2));
    writeZarrPoints(dirname(input), "strong%20ones%2F%C3%A9", filtered);
    for (const nonRigid of ["beads", label])
      expect(firstDifference(await fuseLive(input, { ...options, nonRigid }), wanted)).toBeUndefined();

    const refusal = () => expect(fuseLive(input, options)).rejects;
    rmSync(join(store, "beads/tp0/g3/points/c/1"), { recursive: true });
    await refusal().toThrow(/g3.points: its chunk 3 of interest points is missing/);
    save(join(store, "staging/1.stage"), "");
    await refusal().toThrow(/staging: .*has not finished saving/);
    save(join(store, "zarr.json"), '{"attributes": {"interestpoints": "1.0.0"}}');
    await refusal().toThrow(/interestpoints\.zarr: .*version "1\.0\.0"/);
  });

  it("bend a channel by its partners in a channel that is not fused", async () => {
    const apart = write(
      views.map((view, i) => ({ ...view, channel: Math.min(i, 1) })),
      lists,
    );
    const fused = await fuseLive(apart, { nonRigid: "beads", channel: 0 });
    const [pairs] = pairsOf(
      lists,
      views.map(({ transform }) => transform),
    );
    const verdict = judge([{ ...views[0], warp: warpOn(fused, pairs) }], fused);
    expect(worstError(fused, verdict, 65535).ratio).toBeLessThanOrEqual(1);
  });

  it("leave a view affine, with a warning, if they are few or in one plane", async () => {
    const flattened = new Map([...lists[1].points].map(([id, [x, y]]) => [id, [x, y, (x + y) / 2] as const]));
    const report = await planned(
      write(views, [lists[0], { ...lists[1], points: flattened }, { ...lists[2], points: new Map(), matches: [] }]),
    );
    expect(report.kernels).toEqual({ translation: 0, affine: 2, nonRigid: 1 });
    expect(report.warnings.join("\n")).toMatch(
      /stays affine, with fewer than 12 .* \(0,2\).*\n.*in one plane.* \(0,1\)/,
    );
    const stale = await planned(write(views, lists.slice(0, 2)));
    expect(stale.warnings[0]).toMatch(/does not list are left out: "beads" of view 0,2/);
    const alone = await planned(write(views, lists), { tile: 0 });
    expect(alone.warnings.join()).toMatch(/fewer than 12 .* \(0,0\)/);
  });

  it("are refused with the file and the way out, if unknown, missing or damaged", async () => {
    const refusal = (input: string, nonRigid = "beads") => expect(fuseLive(input, { nonRigid })).rejects;
    const input = write(views, lists);
    await refusal(input, "bead").toThrow(/no interest points labelled "bead".*its labels: "beads"/);
    await refusal(writeDataset(folder(), { views })).toThrow(/It has none at all/);
    const group = beside(input, "interestpoints.n5/tpId_0_viewSetupId_1/beads");
    writeFileSync(
      `${group}/correspondences/data/1/0`,
      readFileSync(`${group}/correspondences/data/1/0`).subarray(0, 30),
    );
    await refusal(input).toThrow(/data.1.0: its gzip data cannot be decoded/);
    rmSync(`${group}/interestpoints/loc/0`, { recursive: true });
    await refusal(input).toThrow(/loc.0.0: this block of interest points is missing/);
    rmSync(group, { recursive: true });
    await refusal(input).toThrow(/viewSetupId_1.beads: the interest points that the XML lists are not here/);
    expect((await planned(input)).warnings[0]).toMatch(/would be refused.*are not here/);
    const dangling = [{ ...lists[0], points: new Map([...lists[0].points].slice(1)) }, ...lists.slice(1)];
    await refusal(write(views, dangling)).toThrow(/names the point 0, which does not exist/);
    const text = write(views, lists, "text");
    writeFileSync(beside(text, "interestpoints/tpId_0_viewSetupId_0.beads.ip.txt"), "id\tx\ty\tz\n0\t1\t2\n");
    await refusal(text).toThrow(/ip\.txt:2: expected id, x, y, z/);
  });

  it("belong to a job's identity", async () => {
    const job = { input: write(views, lists), output: join(folder(), "out"), nonRigid: "beads", workers: 1 };
    await fuse(job);
    expect((await fuse(job)).alreadyFinished).toBe(true);
    await expect(fuse({ ...job, nonRigid: undefined })).rejects.toThrow(/--non-rigid was beads/);
    writePoints(job.input, [{ ...lists[0], points: new Map([...lists[0].points, [3, [1, 2, 3]]]) }, ...lists.slice(1)]);
    await expect(fuse(job)).rejects.toThrow(/interest points.*has changed/);
  });
});
