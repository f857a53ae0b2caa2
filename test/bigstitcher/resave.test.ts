import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { fuse, openDataset } from "../../src/index.js";
import { runCli } from "../support/cli.js";
import { datasetXml, type TestView, writeDataset } from "../support/datasets.js";
import { withFault } from "../support/jobs.js";
import { readLevel } from "../support/outputs.js";
import { Random } from "../support/random.js";
import { readJson, save, scratchFolders } from "../support/scratch.js";
import { readDataset, spark } from "../support/spark.js";
import { buildTiff, pageOf } from "../support/tiff.js";
import { shift } from "../support/transforms.js";
import { firstDifference, noise, shrink, type Triple, triple } from "../support/volumes.js";

const folder = scratchFolders();
const random = new Random(21);
const tiles: TestView[] = [shift(0, 0, 0), shift(30.5, 2.25, 0.5)].map((transform) => ({
  ...noise([40, 30, 6], "uint16", random, [1, 4000]),
  transform,
}));
const withoutLoader = (xml: string): string => xml.replace(/<ImageLoader.*<\/ImageLoader>/s, "");

function writeTiffs(root: string): void {
  for (const [i, { size, data }] of tiles.entries()) {
    const plane = (z: number) => (data as Uint16Array).slice(z * size[0] * size[1], (z + 1) * size[0] * size[1]);
    save(
      join(root, `tile${i}.tif`),
      buildTiff(Array.from({ length: size[2] }, (_, z) => pageOf(plane(z), size[0], size[1]))),
    );
  }
}

async function fused(input: string): Promise<Buffer> {
  const { output } = await fuse({ input, output: join(folder(), "fused.n5"), dtype: "float32", workers: 1 });
  return Buffer.from((await readLevel(output)).data.buffer);
}

async function expectViews(xml: string, views: readonly TestView[]): Promise<void> {
  const dataset = await openDataset(xml);
  for (const [i, view] of dataset.views.entries())
    expect((await view.read({ min: [0, 0, 0], size: view.size })).data).toEqual(views[i].data);
  expect(dataset.views).toHaveLength(views.length);
}

describe("resave", () => {
  it("of TIFFs fuses to the same bits, keeps all of the XML but its loader, and a copy", async () => {
    const root = folder();
    writeTiffs(root);
    const loader = `<ImageLoader format="spimreconstruction.stack.ij"><imagedirectory type="relative">.</imagedirectory>
      <filePattern>tile{x}.tif</filePattern><layoutTimepoints>0</layoutTimepoints><layoutChannels>0</layoutChannels>
      <layoutIlluminations>0</layoutIlluminations><layoutAngles>0</layoutAngles><layoutTiles>1</layoutTiles></ImageLoader>`;
    const foreign =
      "<!-- <ImageLoader/> -->\n<Lab who='A &amp; B > C'><![CDATA[10 µm <b>]]><?keep me?></Lab>\n</SpimData>";
    const old = datasetXml({ views: tiles }, loader).replace("</SpimData>", foreign).replaceAll("\n", "\r\n");
    const bytes = Buffer.from(old.replace("UTF-8", "ISO-8859-1"), "latin1");
    const xml = save(join(root, "dataset.xml"), bytes);
    save(`${xml}~1`, "an earlier copy");
    const direct = await fused(xml);

    expect(await spark("resave -x", [xml])).toMatchObject({ output: join(root, "dataset.ome.zarr"), storage: "ZARR" });
    expect(await fused(xml)).toEqual(direct);
    const text = readFileSync(xml, "utf8");
    expect(withoutLoader(text)).toBe(withoutLoader(old));
    expect(text).toContain('<zgroup setup="1" tp="0" path="s1-t0.zarr" indicies="0 0" />');
    expect([readFileSync(`${xml}~1`), readFileSync(`${xml}~2`, "utf8")]).toEqual([bytes, "an earlier copy"]);
    const { chunk_grid: grid, codecs } = readJson(root, "dataset.ome.zarr/s0-t0.zarr/0/zarr.json");
    expect([grid, codecs[0]].map(({ configuration }) => configuration.chunk_shape.join())).toEqual([
      "1,1,64,2048,2048",
      "1,1,64,128,128",
    ]);

    expect(await spark("resave -x", [xml])).toMatchObject({ alreadyFinished: true });
    await expect(spark("resave -c Gzip -x", [xml])).rejects.toThrow("never replaced");
    expect(readFileSync(xml, "utf8")).toBe(text);
  });

  it.each([
    ["N5", (setup: number, level: number) => `setup${setup}/timepoint0/s${level}`],
    ["ZARR --blockScale 2,2,1", (setup: number, level: number) => `s${setup}-t0.zarr/${level}`],
    ["HDF5", (setup: number, level: number) => `t00000/s0${setup}/${level}/cells`],
  ])("into %s takes views of many sizes in one job, and gives each its own pyramid", async (storage, keyOf) => {
    const sizes: Triple[] = [
      [150, 21, 9],
      [17, 140, 5],
      [129, 129, 4],
      [8, 8, 8],
      [20, 20, 1],
    ];
    const views = sizes.map((size) => noise(size, "uint16", random));
    const root = folder();
    const [xml, out, output] = [writeDataset(root, { views }), join(root, "new.xml"), join(root, "sub/views")];
    const old = readFileSync(xml);
    const line = `resave --blockSize 16,16,4 -ds 1,1,1;2,2,2;6,4,4 -s ${storage}`;
    const { notices } = await spark(line, ["-x", xml, "-xo", out, "-o", output]);
    // The single plane cannot be halved along z.
    expect(notices.map((notice) => /^Fusing (\d)/.exec(notice)?.[1]).filter(Boolean)).toEqual(["4", "1"]);
    expect(readFileSync(xml)).toEqual(old);
    await expectViews(out, views);
    for (const [setup, view] of views.entries()) {
      let expected = view;
      for (const [i, step] of [
        [2, 2, 2],
        [3, 2, 2],
      ].entries()) {
        expected = shrink(
          expected,
          triple((axis) => Math.min(step[axis], expected.size[axis])),
        );
        expect(firstDifference(await readDataset(output, keyOf(setup, i + 1)), expected)).toBeUndefined();
      }
    }
  });

  it("that is killed leaves the old XML, and goes on from there", async () => {
    const views = Array.from({ length: 8 }, () => noise([20, 20, 4], "uint16", random));
    const root = folder();
    const xml = writeDataset(root, { views });
    const old = readFileSync(xml);
    const killed = runCli(["resave", "-x", xml, "-s", "ZARR2", "--workers", 1], {
      env: withFault("SIGKILL:renameSync:10:worker"),
    });
    expect(killed.status).toBeNull();
    expect(readFileSync(xml)).toEqual(old);
    expect(readdirSync(root).sort()).toEqual(["dataset.n5", "dataset.ome.zarr", "dataset.xml"]);
    expect((await spark("resave -s ZARR2 -x", [xml])).notices.join("\n")).toMatch(/Resuming: [1-9]/);
    await expectViews(xml, views);
  });

  it("into another folder still finds the interest points, and spares another project's views", async () => {
    const [root, there] = [folder(), folder()];
    const xml = writeDataset(root, { views: tiles });
    const points =
      '<ViewInterestPoints><ViewInterestPointsFile timepoint="0" setup="0" label="b">x/b</ViewInterestPointsFile></ViewInterestPoints>';
    const other = save(
      join(root, "other.xml"),
      readFileSync(xml, "utf8").replace("</SpimData>", `${points}</SpimData>`),
    );
    await spark("resave --N5", ["-x", xml, "-xo", join(there, "a.xml")]);
    expect(readFileSync(join(there, "a.xml"), "utf8")).toMatch(
      /<BasePath type="relative">\.<.*<n5 type="relative">dataset\.n5</s,
    );

    const args = ["-x", other, "-xo", join(there, "b.xml")];
    await expect(spark("resave --N5", args)).rejects.toThrow(/not resaved from .*other\.xml.*--overwrite/);
    expect(existsSync(join(there, "b.xml"))).toBe(false);
    await spark("resave --N5 --overwrite", args);
    const base = /<BasePath type="relative">(.*?)</.exec(readFileSync(join(there, "b.xml"), "utf8"))?.[1];
    expect(join(there, base ?? "")).toBe(root);
    await expectViews(join(there, "b.xml"), tiles);
  });

  it("gives a tile configuration an XML", async () => {
    const root = folder();
    writeTiffs(root);
    const list = save(
      join(root, "TileConfiguration.txt"),
      "dim = 3\ntile0.tif; ; (0, 0, 0)\ntile1.tif; ; (30.5, 2.25, 0.5)\n",
    );
    await expect(spark("resave -x", [list])).rejects.toThrow("-xo");
    await spark("resave --N5", ["-x", list, "-xo", join(root, "dataset.xml")]);
    expect(await fused(join(root, "dataset.xml"))).toEqual(await fused(list));
  });
});
