// downsample and nonrigid-fusion, which add datasets to any container.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { openDataset } from "../../src/index.js";
import { writeDataset, writeN5Array, writeZarrArray } from "../support/datasets.js";
import { GOLDEN } from "../support/golden.js";
import { dataFiles } from "../support/jobs.js";
import { Random } from "../support/random.js";
import { readJson, save, scratchFolders, snapshot } from "../support/scratch.js";
import { readDataset, spark } from "../support/spark.js";
import { firstDifference, noise, shrink, volume } from "../support/volumes.js";

const folder = scratchFolders();
const random = new Random(34);

describe("downsample", () => {
  it("makes BigStitcher's own levels from its level 0", async () => {
    const [reference, container] = [join(GOLDEN, "levels/fused.n5"), folder()];
    writeN5Array(join(container, "a/s0"), await readDataset(reference, "ch0tp0/s0"), {
      chunk: [32, 32, 8],
      compression: "gzip",
    });
    const source = snapshot(join(container, "a/s0"));
    await spark("downsample -di /a/s0 -do /a/s1;/a/s2 -ds 1,1,1;2,2,1;2,2,2 -i", [container]);
    for (const level of ["s1", "s2"]) {
      expect(
        firstDifference(await readDataset(container, `a/${level}`), await readDataset(reference, `ch0tp0/${level}`)),
      ).toBeUndefined();
      const { compression, ...attributes } = readJson(reference, `ch0tp0/${level}/attributes.json`);
      expect(readJson(container, `a/${level}/attributes.json`)).toMatchObject({
        ...attributes,
        compression: { type: "gzip" },
      });
    }
    await expect(spark("downsample -di a/s1 -do a/s0 -ds 2,2,1 -i", [container])).rejects.toThrow(
      "order of -di and -do",
    );
    expect(snapshot(join(container, "a/s0"))).toEqual(source);
    expect(existsSync(join(container, ".volfuse"))).toBe(false);
  });

  it("takes any step over all volumes of a Zarr, and follows a source that has changed", async () => {
    const container = folder();
    save(join(container, ".zgroup"), '{"zarr_format":2}');
    const volumes = [0, 1].map(() => [0, 1].map(() => noise([70, 41, 9], "int16", random)));
    const run = () => spark("downsample -s ZARR -di 0 -do 1 -do 2 -ds 4,3,1,1,1 -ds 2,2,2 -i", [container]);
    writeZarrArray(join(container, "0"), volumes, { chunk: [16, 16, 4], bigEndian: true });
    await run();
    for (const [timepoint, channel] of [
      [0, 1],
      [1, 0],
    ]) {
      const expected = shrink(shrink(volumes[timepoint][channel], [4, 3, 1]), [2, 2, 2]);
      expect(firstDifference(await readDataset(container, "2", { timepoint, channel }), expected)).toBeUndefined();
    }
    writeZarrArray(
      join(container, "0"),
      volumes.map((row) => row.map(({ size }) => volume(size, "int16", () => 0))),
      { chunk: [16, 16, 4] },
    );
    await run();
    expect(dataFiles(container).filter((key) => !key.startsWith("0/"))).toEqual([]);
  });

  it("adds to an HDF5 file, and keeps what it held", async () => {
    const root = folder();
    const view = noise([40, 30, 8], "uint16", random);
    const [xml, file] = [writeDataset(root, { views: [view] }), join(root, "fused.h5")];
    await spark("create-fusion-container -s HDF5 -d UINT16 --blockSize 16,16,4", ["-x", xml, "-o", file]);
    await spark("fusion -o", [file]);
    await spark("downsample -s HDF5 -di ch0tp0/s0 -do ch0tp0/s1 -ds 2,2,2 -i", [file]);
    expect(firstDifference(await readDataset(file, "ch0tp0/s0"), view)).toBeUndefined();
    expect(firstDifference(await readDataset(file, "ch0tp0/s1"), shrink(view, [2, 2, 2]))).toBeUndefined();
    expect(await spark("fusion --dryRun -o", [file])).toMatchObject({ volumes: 1 });
  });
});

describe("nonrigid-fusion", () => {
  const xml = join(GOLDEN, "nonrigid-tiles/dataset.xml");
  const warp = (flags: string, ...words: string[]) =>
    spark(`nonrigid-fusion -ip beads --blockSize 64,64,8 ${flags}`, ["-x", xml, ...words]);

  it("writes the same voxels into each storage, and adds views to a project", async () => {
    const root = folder();
    const [zarr, hdf5, project] = ["a.zarr", "a.h5", "a.xml"].map((name) => join(root, name));
    const before = snapshot(root);
    await warp("--dryRun --bdv 4,2 -s HDF5", "-o", hdf5, "-xo", project);
    expect(snapshot(root)).toEqual(before);

    await warp("-s ZARR --shardSize 128,128,8 -d /ch488/s0 -ds 1,1,1;2,2,1", "-o", zarr);
    const [finest, coarser] = await Promise.all(["s0", "s1"].map((level) => readDataset(zarr, `ch488/${level}`)));
    expect(firstDifference(coarser, shrink(finest, [2, 2, 1]), 1e-3)).toBeUndefined();
    expect(readJson(zarr, "ch488/s0/zarr.json")).toMatchObject({
      shape: [16, 154, 172],
      attributes: { offset: [-43, -33, -5] },
    });
    const [{ axes, datasets }] = readJson(zarr, "ch488/zarr.json").attributes.ome.multiscales;
    expect([axes.length, datasets[1].path]).toEqual([3, "s1"]);

    await warp("--bdv 4,2 -s HDF5", "-o", hdf5, "-xo", project);
    save(project, readFileSync(project, "utf8").replace("</SpimData>", "<Mine /></SpimData>"));
    await warp("--bdv 7,5 -s HDF5 --tileId 0,1", "-o", hdf5, "-xo", project);
    await expect(warp("--bdv 7,2 -s HDF5 --tileId 0", "-o", hdf5, "-xo", project)).rejects.toThrow(
      "its setup 2 has 172 × 154 × 16",
    );
    for (const other of ["-p UINT8 --minIntensity 0 --maxIntensity 9", "-ds 1,1,1;2,2,1"])
      await expect(warp(`--bdv 7,2 -s HDF5 ${other}`, "-o", hdf5, "-xo", project)).rejects.toThrow(
        "its setup 2 is float32 with the levels 1,1,1 at",
      );
    expect(await warp("--bdv 7,2 -s HDF5 --dryRun", "-o", hdf5, "-xo", project)).toMatchObject({ dryRun: true });
    const { views } = await openDataset(project);
    expect(views.map(({ timepoint, setup, channel }) => [timepoint, setup, channel])).toEqual([
      [4, 2, 0],
      [7, 5, 1],
    ]);
    expect(firstDifference(await readDataset(hdf5, "t00004/s02/0/cells"), finest)).toBeUndefined();
    expect(readFileSync(project, "utf8")).toContain("<Mine />");
  });
});
