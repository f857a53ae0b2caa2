// Registration by points, against the transforms with which the views were made.
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, it } from "vitest";
import { fuse, openDataset, register } from "../../src/index.js";
import { KdTree, Neighbours } from "../../src/registration/points/kd-tree.js";
import { type AngleScene, errorsOf, recordAngles, transformsIn } from "../support/angles.js";
import { runCli } from "../support/cli.js";
import { type TestView, writeDataset } from "../support/datasets.js";
import { Random } from "../support/random.js";
import { readJson, scratchFolders, snapshot } from "../support/scratch.js";
import { chain, scale, shift } from "../support/transforms.js";
import { crop } from "../support/volumes.js";

const folder = scratchFolders();
const SEED = Number(process.env.VOLFUSE_SEED ?? 1);
const SMALL = { seed: SEED, size: [128, 128, 44], count: 300 } as const;
const saved = (views: readonly TestView[]) => writeDataset(folder(), { views, chunk: [64, 64, 32] });

async function registered(views: readonly TestView[], options: object = {}) {
  const result = await register({ input: saved(views), output: join(folder(), "registered.xml"), ...options });
  return { ...result, transforms: transformsIn(result.output), said: result.findings.join(" ") };
}

describe("rotated views", { timeout: 120_000 }, () => {
  it.each<[string, Partial<AngleScene>, number, RegExp]>([
    ["beads", {}, 0.15, /an affine transform for each.$/],
    ["beads without stated angles", { statedAngles: [0, 0, 0, 0] }, 0.15, /angle 2 by (8[6-9]|9[0-3])\.\d°/],
    ["nuclei", { kind: "nuclei" }, 0.5, /sigma of (1.8|2.7) voxels/],
    [
      "the other sense of rotation",
      { ...SMALL, statedAngles: [0, -45, -90, -135] },
      0.15,
      /the other way than stated for angle 1, angle 2/,
    ],
    ["a z step that is not stated", { ...SMALL, statedZStep: 1 }, 0.15, /z step is (2\.9|3\.0)\d times/],
    [
      "a z step at which one plane still fits",
      { ...SMALL, seed: 6, angles: [0, 90, 180, 270], statedZStep: 2 },
      0.15,
      /z step is 1\.[45]/,
    ],
    ["a z step that is 8% off", { ...SMALL, statedZStep: 3.24 }, 0.15, /z step is 0\.9[1-4]/],
    ["views of the right scale", { ...SMALL, isRigid: true }, 0.15, /a rigid transform/],
  ])("%s", async (_, scene, tolerance, finding) => {
    const recorded = recordAngles({ seed: SEED, ...scene });
    const { transforms, said, unplaced, warnings } = await registered(recorded.views);
    const errors = errorsOf(transforms, recorded);
    expect([unplaced, warnings]).toEqual([[], []]);
    expect(errors.rms).toBeLessThan(tolerance);
    expect(errors.scale).toBeLessThan(0.03);
    expect(said).toMatch(finding);
  });

  const recorded = recordAngles(SMALL);
  const { views } = recorded;

  it.each([
    ["turned", views],
    ["not turned", views.map((view) => ({ ...view, transform: views[0].transform }))],
  ])("are recognized if they are listed as tiles that are %s", async (_, stated) => {
    const { transforms, method } = await registered(stated.map((view, tile) => ({ ...view, tile, angle: 0 })));
    expect(method).toBe("points");
    expect(errorsOf(transforms, recorded).rms).toBeLessThan(0.15);
  });

  it("mirrors a view back", async () => {
    const { transforms, said } = await registered(
      views.with(2, { ...views[2], transform: chain(scale(-1, 1, 1), views[2].transform ?? []) }),
    );
    expect(said).toMatch(/reversed against angle 0 in angle 2/);
    expect(errorsOf(transforms, recorded).rms).toBeLessThan(0.15);
  });

  it("aligns the tiles within each angle first", async () => {
    const starts = [0, 48];
    const tiles = views.flatMap((view) =>
      starts.map((x, tile) => ({
        ...view,
        ...crop(view, [x, 0, 0], [80, 128, 44]),
        tile,
        transform: chain(view.transform ?? [], shift(x + 3 * tile, -4 * tile, tile)),
      })),
    );
    const { transforms } = await registered(tiles);
    const truth = recorded.truth.flatMap((m) => starts.map((x) => chain(m, shift(x, 0, 0))));
    expect(errorsOf(transforms, { ...recorded, truth }).rms).toBeLessThan(0.15);
  });

  it("aligns time points with each other on request", async () => {
    const series = views.map((view, i) => ({ ...view, setup: i % 2, angle: i % 2, timepoint: i >> 1 }));
    const { transforms } = await registered(series, { alignTimepoints: true });
    expect(errorsOf(transforms, recorded).rms).toBeLessThan(0.15);
  });

  it("names a view of another specimen, and does not fuse it", async () => {
    const stranger = recordAngles({ ...SMALL, seed: SEED + 1000, angles: [45] }).views[0];
    const output = join(folder(), "fused.zarr");
    const result = await fuse({ input: saved(views.with(0, stranger)), output, register: true });
    expect(result.registration?.unplaced).toMatchObject([{ name: "angle 0", setups: [0], isLeftOut: true }]);
    expect(result.warnings.join()).toMatch(/not fused: angle 0 at time point 0/);
    expect(result.views).toBe(3);
    const dataset = await openDataset(result.registration?.output ?? "");
    await dataset.close();
    expect(dataset.views.length).toBe(3);
    expect(readFileSync(result.registration?.report ?? "", "utf8")).toMatch(
      /angle 0 and angle 1<.*no match.*angle 1 and angle 2<\/td><td>\d+ and \d+/s,
    );
  });

  it("fails with the cause if no two views match", async () => {
    const strangers = [0, 1].map((angle) => ({
      ...recordAngles({ ...SMALL, seed: SEED + angle, angles: [0] }).views[0],
      angle,
    }));
    await expect(registered(strangers)).rejects.toThrow(/no two views show the same points.*angle 0 has \d+/);
  });

  it("stores points for --non-rigid, and leaves the input as it is", async () => {
    const [input, output] = [saved(views), join(folder(), "fused.zarr")];
    const before = snapshot(dirname(input));
    const { warnings, registration } = await fuse({
      input,
      output,
      register: true,
      nonRigid: ["beads"],
    });
    expect(warnings).toEqual([]);
    expect(snapshot(dirname(input))).toEqual(before);
    const group = join(dirname(output), "interestpoints.n5/tpId_0_viewSetupId_1/beads");
    expect(Object.keys(readJson(group, "correspondences/attributes.json").idMap)).toEqual([
      "0,0,beads",
      "0,2,beads",
      "0,3,beads",
    ]);
    expect(
      (
        await fuse({
          input: registration?.output,
          output: join(folder(), "again.zarr"),
          nonRigid: ["beads"],
        })
      ).warnings,
    ).toEqual([]);
  });

  it("keeps the points of another XML in the same folder", async () => {
    const input = saved(views.slice(0, 2));
    const first = await register({ input, output: join(dirname(input), "first.xml") });
    const before = snapshot(join(dirname(input), "interestpoints.n5"));
    await register({ input: first.output, output: join(dirname(input), "second.xml"), model: "rigid" });
    expect(snapshot(join(dirname(input), "interestpoints.n5"))).toMatchObject(before);
  });

  it("gives the same bits in parts and in little memory", async () => {
    const { transforms } = await registered(views, { workers: 2 });
    const line = ["register", saved(views), "-o", join(folder(), "parts.xml"), "--max-memory", "200M", "--json"];
    for (const part of ["0", "1"])
      expect(runCli([...line, "--part", part, "--parts", "2"]).stderr).not.toMatch(/error/);
    const { output, peakMemoryBytes } = JSON.parse(runCli(line).stdout);
    expect(transformsIn(output)).toEqual(transforms);
    expect(peakMemoryBytes).toBeLessThan(200 * 2 ** 20);
  });
});

it("the k-d tree finds what a search through all points finds", () => {
  const random = new Random(3);
  const values = Array.from({ length: 6 * 500 }, () => random.integer(0, 9));
  const [tree, found] = [new KdTree(values, 6), new Neighbours(4)];
  for (let trial = 0; trial < 100; trial++) {
    const query = Array.from({ length: 6 }, () => random.integer(-2, 11));
    const squares = Array.from({ length: 500 }, (_, i) =>
      query.reduce((sum, at, axis) => sum + (at - values[6 * i + axis]) ** 2, 0),
    );
    tree.search(query, 0, found);
    expect(Array.from(found.indices, (i) => squares[i])).toEqual(squares.toSorted((a, b) => a - b).slice(0, 4));
  }
});
