// BigStitcher-Spark's commands for points, splitting and intensities.
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gunzipSync } from "node:zlib";
import { describe, expect, it } from "vitest";
import { fuse } from "../../src/index.js";
import { errorsOf, recordAngles, transformsIn } from "../support/angles.js";
import { writeDataset } from "../support/datasets.js";
import { readLevel } from "../support/outputs.js";
import { readJson, save, scratchFolders } from "../support/scratch.js";
import { spark } from "../support/spark.js";
import { apply, invert, shift } from "../support/transforms.js";
import { crop, firstDifference } from "../support/volumes.js";

const folder = scratchFolders();
const SEED = Number(process.env.VOLFUSE_SEED ?? 1);
const DETECT = "detect-interestpoints -l beads -s 1.8 -t 0.008 -i0 0 -i1 1000";
const small = recordAngles({ seed: SEED, size: [128, 128, 44], count: 300, angles: [0, 45, 90] });
const groupOf = (xml: string, setup: number, label = "beads") =>
  join(dirname(xml), `interestpoints.n5/tpId_0_viewSetupId_${setup}/${label}`);
const partnersOf = (xml: string, setup: number) =>
  Object.keys(readJson(groupOf(xml, setup), "correspondences/attributes.json").idMap);

async function detected(views = small.views, flags = "-dsxy 1") {
  const xml = writeDataset(folder(), { views, chunk: [64, 64, 32], pyramid: [[2, 2, 1]] });
  await spark(`${DETECT} ${flags} -x`, [xml]);
  return xml;
}

describe("interest points", { timeout: 120_000 }, () => {
  it("a pipeline from resave to fusion aligns four angles", async () => {
    const recorded = recordAngles({ seed: SEED });
    const [xml, output] = [writeDataset(folder(), { views: recorded.views }), join(folder(), "fused.zarr")];
    for (const line of ["resave", DETECT, "match-interestpoints -l beads -m FAST_ROTATION", "solver -s IP -l beads"])
      expect((await spark(`${line} -x`, [xml])).warnings).toEqual([]);
    const errors = errorsOf(transformsIn(xml), recorded);
    expect(errors.rms).toBeLessThan(0.15);
    expect(errors.scale).toBeLessThan(0.03);
    await spark("create-fusion-container -d UINT16 -x", [xml, "-o", output]);
    expect(await spark("fusion -o", [output])).toMatchObject({ volumes: 1, warnings: [] });
  });

  it("are stored as N5, at the true places", async () => {
    const xml = await detected(small.views, "-dsxy 1 --maxSpots 40 --storeIntensities");
    const block = readFileSync(join(groupOf(xml, 1), "interestpoints/loc/0/0"));
    expect([block.readUInt32BE(4), block.readUInt32BE(8)]).toEqual([3, 40]);
    const [bytes, truth] = [gunzipSync(block.subarray(12)), small.points.map((p) => apply(invert(small.truth[1]), p))];
    const distances = Array.from({ length: 40 }, (_, i) =>
      Math.min(...truth.map((p) => Math.hypot(...p.map((at, axis) => at - bytes.readDoubleBE(24 * i + 8 * axis))))),
    );
    expect(distances.sort((a, b) => a - b)[20]).toBeLessThan(0.15);
    expect(readJson(groupOf(xml, 1), "intensities/attributes.json")).toMatchObject({
      dimensions: [1, 40],
      dataType: "float32",
    });
  });

  it.each(["FAST_TRANSLATION", "PRECISE_TRANSLATION -n 4 -sr 60", "ICP --icpUseRANSAC"])(
    "%s matches views that are shifted",
    async (method) => {
      const by = method.startsWith("ICP") ? 1.5 : 12;
      const xml = await detected(
        small.views.map((view, i) => ({
          ...view,
          transform: small.truth[i].map((value, at) => (at === 3 ? value + by * i : value)),
        })),
      );
      expect(await spark(`match-interestpoints -l beads -m ${method} -x`, [xml])).toMatchObject({ links: 3 });
      await spark("solver -s IP -l beads -tm TRANSLATION -fv 0,1 --method TWO_ROUND_ITERATIVE -x", [xml]);
      expect(errorsOf(transformsIn(xml), small).rms).toBeLessThan(0.15);
      expect(transformsIn(xml)[1][3]).toBeCloseTo(small.truth[1][3] + by, 9);
    },
  );

  it("lose their matches when they are detected again, and can be cleared", async () => {
    const xml = await detected();
    for (let twice = 0; twice < 2; twice++) await spark("match-interestpoints -l beads -m FAST_ROTATION -x", [xml]);
    expect(partnersOf(xml, 0)).toEqual(["0,1,beads", "0,2,beads"]);
    await spark(`${DETECT} -vi 0,2 -x`, [xml]);
    expect([partnersOf(xml, 0), partnersOf(xml, 2)]).toEqual([["0,1,beads"], []]);
    expect((await spark("solver -s IP -l beads -x", [xml])).warnings.join()).toMatch(/not aligned with it: \(0,2\)/);
    await spark("clear-interestpoints --correspondencesOnly -x", [xml]);
    await expect(spark("solver -s IP -l beads -x", [xml])).rejects.toThrow(/no stored match/);
    await spark("clear-interestpoints -x", [xml]);
    expect([existsSync(groupOf(xml, 0)), readFileSync(xml, "utf8").includes("ViewInterestPointsFile")]).toEqual([
      false,
      false,
    ]);
  });

  it.each([`${DETECT} --medianFilter 3`, "match-interestpoints -l a -m ICP --ransacMultiConsensus"])(
    "%s is refused by name",
    async (line) => {
      await expect(spark(`${line} -x a.xml`)).rejects.toThrow(/--medianFilter|--ransacMultiConsensus/);
    },
  );
});

describe("split-images", { timeout: 120_000 }, () => {
  it("keeps the voxels, shares out the points, and ties the pieces", async () => {
    const whole = { ...small.views[0], transform: shift(5, 0, 0) };
    const [xml, split, output] = [await detected([whole]), join(folder(), "split.xml"), join(folder(), "fused.zarr")];
    const report = await spark("split-images -tis 80,80,64 -to 16,16,16 -fip --fipError 0 -x", [xml, "-xo", split]);
    expect(report).toMatchObject({ views: 4 });
    expect(transformsIn(split)).toEqual([shift(5, 0, 0), shift(61, 0, 0), shift(5, 56, 0), shift(61, 56, 0)]);
    await fuse({ input: split, output });
    expect(firstDifference(await readLevel(output), whole)).toBeUndefined();
    expect(
      readJson(groupOf(split, 3, "beads_split"), "interestpoints/loc/attributes.json").dimensions[1],
    ).toBeGreaterThan(20);

    save(split, readFileSync(split, "utf8").replace("1 0 0 56 0 1 0 56", "1 0 0 60 0 1 0 50"));
    await spark("solver -s IP -x", [split, "-l", /splitPoints_\d+/.exec(JSON.stringify(report))?.[0] ?? ""]);
    for (const [i, value] of transformsIn(split)[3].entries()) expect(value).toBeCloseTo(shift(61, 56, 0)[i], 2);
  });
});

describe("intensities", { timeout: 120_000 }, () => {
  const [whole] = recordAngles({ seed: SEED, kind: "nuclei", size: [160, 96, 32], count: 200, angles: [0] }).views;
  const tileAt = (x: number, gain: number, offset: number) => {
    const part = crop(whole, [x, 0, 0], [104, 96, 32]);
    return {
      ...part,
      data: Uint16Array.from(part.data, (value) => Math.round(gain * value + offset)),
      transform: shift(x, 0, 0),
    };
  };

  it.each([
    ["RANSAC", "gains.n5"],
    ["HISTOGRAM", "gains.zarr"],
  ])("%s finds the gain and offset between two tiles, in %s", async (method, name) => {
    const [xml, matches, gains] = [
      writeDataset(folder(), { views: [tileAt(0, 1, 0), tileAt(56, 1.5, 40)] }),
      join(folder(), "matches"),
      join(folder(), name),
    ];
    await spark(`match-intensities --numCoefficients 4,2,2 --method ${method} -x`, [xml, "-o", matches]);
    expect(readFileSync(join(matches, "t0_s0--t0_s1.txt"), "utf8")).toMatch(/^0 0 \n0 1 \n(\d+ \d+ \d+ (\S+ ){4}\n)+$/);
    await expect(spark("solve-intensities -x", [xml, "--matchesPath", matches, "-o", gains])).rejects.toThrow(
      /--numCoefficients 4,2,2/,
    );
    await spark("solve-intensities --numCoefficients 4,2,2 -x", [xml, "--matchesPath", matches, "-o", gains]);
    const [first, second] = await Promise.all(
      [0, 1].map(async (tile) => {
        const output = join(folder(), "fused.zarr");
        await fuse({
          input: xml,
          output,
          tile: [tile],
          intensityCoefficients: gains,
          boundingBox: "56,0,0,103,95,31",
          workers: 1,
        });
        return readLevel(output);
      }),
    );
    expect(
      first.data.reduce((most, value, i) => Math.max(most, Math.abs(value - second.data[i])), 0),
    ).toBeLessThanOrEqual(3);
  });
});
