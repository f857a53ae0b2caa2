// Seeded random scenes against the float64 judge.
import { describe, expect, it } from "vitest";
import { fuseDataset, worstError } from "../support/fusing.js";
import { readLevel } from "../support/outputs.js";
import { Random } from "../support/random.js";
import { enclosingGrid, FUSION_TYPES, type Grid, judge, placeView } from "../support/reference-model.js";
import { randomViews, SCENE_KINDS } from "../support/scenes.js";
import { scratchFolders } from "../support/scratch.js";
import { chain, scale, shift, turn } from "../support/transforms.js";
import { noise, shrink, type Triple, TYPE_NAMES, TYPES, type TypeName, triple } from "../support/volumes.js";

const folder = scratchFolders();
/** Raise it to search further. */
const SEED = Number(process.env.VOLFUSE_TEST_SEED ?? 0) * 1000;

/** Wide values are promised to 1e-5 of their range, so a 16-bit result can only be right to a count if that is small. */
function valuesOf(input: TypeName, output: TypeName): [number, number] {
  if (input.startsWith("float")) return [-1000, 9000];
  return input.endsWith("int32") && TYPES[output].max < 2 ** 17 ? [0, 90_000] : [TYPES[input].min, TYPES[input].max];
}

// Every kind of scene meets every fusion type, and the types of input and output vary with them.
const CASES = Array.from({ length: SCENE_KINDS.length * FUSION_TYPES.length }, (_, seed) => ({
  seed: SEED + seed,
  kind: SCENE_KINDS[Math.floor(seed / FUSION_TYPES.length)],
  fusion: FUSION_TYPES[seed % FUSION_TYPES.length],
  input: TYPE_NAMES[(SEED / 1000 + seed) % TYPE_NAMES.length],
  dtype: TYPE_NAMES[Math.floor(seed / 3) % TYPE_NAMES.length],
}));
// Above, these meet only 8-bit outputs, which would hide a small error.
for (const input of ["uint16", "float32"] as const) {
  CASES.push({ seed: SEED + CASES.length, kind: "tilted", fusion: "blend", input, dtype: "float32" });
}

describe("random scenes", () => {
  it.each(CASES)("$kind views by $fusion, $input to $dtype", async ({ seed, kind, fusion, input, dtype }) => {
    const random = new Random(seed);
    const [low, high] = valuesOf(input, dtype);
    const views = randomViews(kind, input, random, { range: [low, high] });
    const blendRange = random.pick<Triple>([[40, 40, 40], [5, 5, 5], triple(() => random.real(1, 20))]);
    const isScaled =
      !dtype.startsWith("float") &&
      (dtype.endsWith("int8") || random.next() < 0.4 || low < TYPES[dtype].min || high > TYPES[dtype].max);
    const span = high - low;
    const range: [number, number] = [low + span * random.real(0, 0.15), high - span * random.real(0, 0.15)];
    const { fused, result } = await fuseDataset(
      folder(),
      { views, voxelSize: null, chunk: triple(() => random.integer(7, 24)) },
      {
        fusion,
        dtype,
        blendRange,
        preserveAnisotropy: false,
        interpolation: "linear",
        block: triple(() => random.integer(9, 40)),
        ...(isScaled && { minIntensity: range[0], maxIntensity: range[1] }),
      },
    );
    const grid = enclosingGrid(views);
    expect({ origin: result.origin, size: fused.size }).toEqual({ origin: grid.origin, size: grid.size });
    const verdict = judge(views, grid, { fusion, blendRange });
    expect(verdict.coverage.filter((count) => count > 1).length).toBeGreaterThan(0);
    const { ratio, where } = worstError(fused, verdict, span, isScaled ? range : undefined);
    expect(ratio, where).toBeLessThanOrEqual(1);
  });

  it("takes views of different types together, and a range for each channel", async () => {
    const random = new Random(SEED + 100);
    const views = randomViews("tiles", "uint8", random, { count: 5 }).map((view, i) => ({
      ...view,
      ...noise(view.size, TYPE_NAMES[i], random, [0, 255]),
    }));
    const { output } = await fuseDataset(
      folder(),
      { views: [3, 7].flatMap((channel) => views.map((view) => ({ ...view, channel }))) },
      { dtype: "uint16", minIntensity: [-50, 20], maxIntensity: [300, 200] },
    );
    const verdict = judge(views, enclosingGrid(views));
    const ranges = [
      [-50, 300],
      [20, 200],
    ] as const;
    for (const [channel, range] of ranges.entries()) {
      const { ratio, where } = worstError(await readLevel(output, { channel }), verdict, 255, range);
      expect(ratio, where).toBeLessThanOrEqual(1);
    }
  });

  it("keeps its positions along a long, turned row", async () => {
    const random = new Random(SEED + 101);
    const views = [0.01, -0.02].map((degrees) => ({
      ...noise([6000, 5, 3], "uint16", random),
      transform: chain(shift(1e6 + degrees, 0.3, 0.2 + degrees), turn(2, degrees), scale(1.0003, 1, 1)),
    }));
    const options = { dtype: "float32", preserveAnisotropy: false, block: [4096, 16, 4] } as const;
    const { fused } = await fuseDataset(folder(), { views, chunk: [2048, 8, 4] }, options);
    const { ratio, where } = worstError(fused, judge(views, enclosingGrid(views)), 65535);
    expect(ratio, where).toBeLessThanOrEqual(1);
  });
});

describe("--downsample", () => {
  const FACTORS: Triple[] = [
    [2, 2, 1],
    [4, 4, 2],
  ];

  it.each<{ downsample: Triple; degrees: number; level: Triple }>([
    { downsample: [2, 2, 1], degrees: 0, level: [2, 2, 1] },
    { downsample: [3, 3, 3], degrees: 30, level: [2, 2, 1] },
    { downsample: [4, 4, 4], degrees: 0, level: [4, 4, 2] },
    { downsample: [4, 4, 1], degrees: 0, level: [2, 2, 1] },
    { downsample: [1.5, 1.5, 1], degrees: 10, level: [1, 1, 1] },
  ])("$downsample reads the level $level", async ({ downsample, degrees, level }) => {
    const random = new Random(SEED + 200 + degrees);
    // Each level is noise of its own, so the result shows which one was read.
    const views = [shift(0.3, -2.2, 0.6), shift(31.6, 4.1, -1.3)].map((place) => {
      const size: Triple = [53, 46, 17];
      const levels = FACTORS.map((factors) => ({
        ...noise(
          triple((axis) => Math.floor(size[axis] / factors[axis])),
          "uint16",
          random,
        ),
        factors,
      }));
      return { ...noise(size, "uint16", random), levels, transform: chain(place, turn(2, degrees)) };
    });
    const { fused, result } = await fuseDataset(folder(), { views }, { downsample, dtype: "float32" });
    const full = enclosingGrid(views);
    const grid: Grid = {
      origin: triple((axis) => full.origin[axis] + (downsample[axis] - 1) / 2),
      step: downsample,
      size: triple((axis) => Math.floor(full.size[axis] / downsample[axis])),
    };
    expect(placeView(views[0], grid).source.factors).toEqual(level);
    expect([result.origin, result.voxelSize, fused.size]).toEqual([grid.origin, grid.step, grid.size]);
    // Where that level is still finer than the grid, its voxels are averaged.
    const steps = triple((axis) => Math.max(1, Math.floor(downsample[axis] / level[axis])));
    const averaged = views.map((view) => {
      const { size, data } = placeView(view, grid).source;
      const means = shrink({ size, data: Float64Array.from(data) }, steps);
      return { ...view, levels: [{ ...means, factors: triple((axis) => level[axis] * steps[axis]) }] };
    });
    const { ratio, where } = worstError(fused, judge(averaged, grid), 65535);
    expect(ratio, where).toBeLessThanOrEqual(1);
  });
});
