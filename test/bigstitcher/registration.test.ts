import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { writeDataset } from "../support/datasets.js";
import { ramp } from "../support/inputs.js";
import { save, scratchFolders } from "../support/scratch.js";
import { spark } from "../support/spark.js";
import { mosaicOf, positionsIn, rmsError } from "../support/specimen.js";
import { scale, shift } from "../support/transforms.js";

const folder = scratchFolders();
const textOf = (xml: string) => readFileSync(xml, "utf8");
const { tiles, stage, truth } = mosaicOf();
const writeTiles = () =>
  writeDataset(folder(), {
    views: tiles.flatMap((voxels, tile) =>
      [0, 1].map((channel) => ({ ...voxels, tile, channel, transform: shift(...stage[tile]) })),
    ),
  });

describe("stitching and solver", { timeout: 60_000 }, () => {
  it("store BigStitcher's results, apply them once, and can be undone", async () => {
    const xml = writeTiles();
    const [original, stated] = [textOf(xml), await positionsIn(xml)];
    await spark("stitching --dryRun -x", [xml]);
    expect(textOf(xml)).toBe(original);
    await expect(spark("solver -s STITCHING -x", [xml])).rejects.toThrow("Run `fuse stitching` first");

    await spark("stitching -ds 2,2,1 -x", [xml]);
    expect([await positionsIn(xml), textOf(`${xml}~1`)]).toEqual([stated, original]);
    const [, matrix, hash, box] =
      /view_setup_a="0,1" view_setup_b="2,3" tp_a="0,0" tp_b="0,0">\s*<shift>(.*?)<.*?<hash>(.*?)<.*?box>(.*?)</s.exec(
        textOf(xml),
      ) ?? [];
    expect(Number(matrix.split(" ")[3])).toBeCloseTo(truth[1][0] - truth[0][0] - 96, 1);
    expect([Number(hash), box]).toEqual([3 + 13 * (3 + 96), "96 0 0 127 111 0"]);

    await spark("solver -s STITCHING -x", [xml]);
    const solved = await positionsIn(xml);
    expect(solved[0]).toEqual([0, 0, 0]);
    expect(
      rmsError(
        solved,
        truth.flatMap((at) => [at, at]),
      ),
    ).toBeLessThan(0.05);
    expect(textOf(xml)).toContain("<Name>InterpolatedAffineModel3D</Name>");
    expect(await spark("solver -s STITCHING -x", [xml])).toMatchObject({ links: 0 });
    expect(await positionsIn(xml)).toEqual(solved);

    await spark("clear-registrations --remove 1 -x", [xml]);
    expect(await positionsIn(xml)).toEqual(stated);
  });

  it("filter and round the shifts, and keep the results of other views", async () => {
    const xml = writeTiles();
    const shiftsOf = () =>
      Array.from(textOf(xml).matchAll(/<shift>(.*?)</g), ([, text]) => [3, 7].map((i) => Number(text.split(" ")[i])));
    const { links } = await spark("stitching --disableSubpixelResolution -x", [xml]);
    expect(shiftsOf().flat().every(Number.isInteger)).toBe(true);
    await spark("stitching --tileId 0,1 -x", [xml]);
    expect([shiftsOf().length, shiftsOf().filter(([x]) => !Number.isInteger(x)).length]).toEqual([links, 1]);
    await spark("stitching --maxShiftTotal 5 -x", [xml]);
    expect(shiftsOf().length).toBeLessThan(links);
    expect(shiftsOf().every((each) => Math.hypot(...each) <= 5)).toBe(true);
  });
});

describe("solver, on stored shifts", () => {
  /** Views in a row, 2 voxels apart, with links as from, to, shift along y and correlation. */
  function withLinks(count: number, links: number[][]): string {
    const xml = writeDataset(folder(), {
      views: Array.from({ length: count }, (_, i) => ({ ...ramp(i), transform: shift(2 * i, 0, 0) })),
    });
    const results = links.map(
      ([
        a,
        b,
        y,
        r = 0.9,
      ]) => `<PairwiseResult view_setup_a="${a}" view_setup_b="${b}" tp_a="0" tp_b="0"><shift>0 ${y} 0</shift>
        <correlation>${r}</correlation><hash>${3 + 2 * a + 13 * (3 + 2 * b)}</hash><overlap_boundingbox>0 0 0 5 4 2</overlap_boundingbox></PairwiseResult>`,
    );
    return save(
      xml,
      textOf(xml)
        .replace(/<StitchingResults\s*\/>/, "")
        .replace("</SpimData>", `<StitchingResults>${results.join("")}</StitchingResults></SpimData>`),
    );
  }
  const heightsAfter = async (xml: string, flags = "") => {
    await spark(`solver -s STITCHING -tm TRANSLATION -rm NONE ${flags}-x`, [xml]);
    return (await positionsIn(xml)).map(([, y]) => Number(y.toFixed(3)) + 0);
  };
  const LOOP = [
    [0, 1, 1],
    [1, 2, 1],
    [0, 2, 32, 0.4],
  ];

  it("spreads an error over its loop, or drops the worst link", async () => {
    expect(await heightsAfter(withLinks(3, LOOP))).toEqual([0, 11, 22]);
    expect(await heightsAfter(withLinks(3, LOOP), "--method ONE_ROUND_ITERATIVE ")).toEqual([0, 1, 2]);
  });

  it("holds the fixed views", async () => {
    expect(await heightsAfter(withLinks(3, LOOP), "-fv 0,1 ")).toEqual([-11, 0, 11]);
    expect(await heightsAfter(withLinks(2, [[0, 1, 4]]), "--disableFixedViews ")).toEqual([-2, 2]);
  });

  it("moves a tile without a link with its neighbours only in two rounds", async () => {
    expect(await heightsAfter(withLinks(3, [[0, 1, 4]]))).toEqual([0, 4, 0]);
    expect(await heightsAfter(withLinks(3, [[0, 1, 4]]), "--method TWO_ROUND_SIMPLE ")).toEqual([0, 4, 2]);
  });
});

it("clear-registrations keeps the transforms that are applied first", async () => {
  const transforms = [shift(100, 0, 0), shift(0, 10, 0), scale(1, 1, 2)];
  const xml = writeDataset(folder(), { views: [0, 1].map((i) => ({ ...ramp(i), transforms })) });
  await expect(spark("clear-registrations -x", [xml])).rejects.toThrow("--keep N or --remove N");
  await spark("clear-registrations --keep 2 -vi 0,1 -x", [xml]);
  expect(await positionsIn(xml)).toEqual([
    [100, 10, 0],
    [0, 10, 0],
  ]);
  await spark("clear-registrations --keep 0 -x", [xml]);
  expect(await positionsIn(xml)).toEqual([
    [0, 0, 0],
    [0, 0, 0],
  ]);
});
