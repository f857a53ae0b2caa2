// A registration as a job: its files, its resume, its parts, and the fusion that follows.
import { existsSync, readdirSync, readFileSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, it } from "vitest";
import { fuse, openDataset, register } from "../../src/index.js";
import { launchBrowser, skipsBrowser } from "../support/browser.js";
import { runCli } from "../support/cli.js";
import { writeDataset, writeN5Array } from "../support/datasets.js";
import { saveOmeTiff, saveOmeZarr, saveTiff, voxelsOf } from "../support/inputs.js";
import { readLevel } from "../support/outputs.js";
import { describeWithS3, s3Server } from "../support/s3.js";
import { save, scratchFolders, snapshot } from "../support/scratch.js";
import { hasSlurm, startSlurm } from "../support/slurm.js";
import { mosaicOf, positionsIn, rmsError, saveTiles } from "../support/specimen.js";
import { shift } from "../support/transforms.js";
import { firstDifference, type Triple, volume } from "../support/volumes.js";
import { serveFolder } from "../support/web.js";

const folder = scratchFolders();
const { tiles, stage, truth } = mosaicOf({ size: [96, 88, 16], spacing: 500, error: 3 });
const input = saveTiles(folder(), tiles, stage);
const textOf = (path: string) => readFileSync(path, "utf8");
const registrationsIn = (xml: string) => /<ViewRegistrations>.*<\/StitchingResults>/s.exec(textOf(xml))?.[0];
const registered = (options: object = {}) =>
  register({ input, output: join(folder(), "registered.xml"), workers: 1, ...options });

describe("a registration", { timeout: 120_000 }, () => {
  it("has the same bits for any workers, threads, memory and parts", async () => {
    const wanted = registrationsIn((await registered()).output);
    expect(wanted).toContain("Stitching Transform");
    const output = join(folder(), "tight.xml");
    const tight = JSON.parse(runCli(["register", input, "-o", output, "--max-memory", "200M", "--json"]).stdout);
    expect(tight.peakMemoryBytes).toBeLessThan(200 * 2 ** 20);
    expect(registrationsIn(output)).toBe(wanted);
    expect(registrationsIn((await registered({ workers: 3, threads: 2 })).output)).toBe(wanted);

    const shared = join(folder(), "parts.xml");
    const pairs = [0, 1].map(
      (part) =>
        JSON.parse(runCli(["register", input, "-o", shared, "--parts", 2, "--part", part, "--json"]).stdout).pairs,
    );
    expect([pairs, existsSync(shared)]).toEqual([[3, 4], false]);
    expect(runCli(["register", input, "-o", shared]).stderr).toContain("Continuing the registration");
    expect(registrationsIn(shared)).toBe(wanted);
    expect(readdirSync(dirname(shared))).toEqual(["parts.html", "parts.xml"]);
  });

  it("continues after it was stopped, and reports its progress", async () => {
    const many = mosaicOf({ counts: [8, 6] });
    const options = {
      input: saveTiles(folder(), many.tiles, many.stage),
      output: join(folder(), "registered.xml"),
      workers: 1,
    };
    const stop = new AbortController();
    const onProgress = ({ fraction }: { fraction: number }) => fraction > 0.1 && stop.abort(new Error("stopped"));
    await expect(register({ ...options, signal: stop.signal, onProgress })).rejects.toThrow("stopped");
    expect(existsSync(options.output)).toBe(false);
    const [notices, reports] = [[] as string[], [] as object[]];
    await register({
      ...options,
      onNotice: (text) => notices.push(text),
      onProgress: (progress) => reports.push(progress),
    });
    expect(notices.join()).toMatch(/Continuing the registration, with \d\d+ earlier/);
    expect(reports.at(-1)).toMatchObject({ stage: "registration", fraction: 1 });
    expect(registrationsIn(options.output)).toBe(registrationsIn((await registered({ input: options.input })).output));
  });

  it("replaces nothing that it has not made, and is made anew when the input is", async () => {
    const own = saveTiles(folder(), tiles, stage);
    const first = await registered({ input: own });
    const again = (options: object = {}) => registered({ input: own, output: first.output, ...options });
    expect(await again()).toMatchObject({ alreadyFinished: true, links: first.links, rmsResidual: first.rmsResidual });
    await expect(again({ maxShift: 9 })).rejects.toMatchObject({ code: "OUTPUT_EXISTS", refused: true });
    await expect(again({ input: first.output, overwrite: true })).rejects.toThrow("never replaced");
    await expect(again({ output: save(join(folder(), "mine.xml"), "<mine/>") })).rejects.toThrow("--overwrite");
    await expect(again({ report: save(join(folder(), "mine.html"), "mine") })).rejects.toThrow("--report");
    await expect(again({ output: "registered.zarr" })).rejects.toThrow("registered.xml");
    utimesSync(join(own, "../tile_3.tif"), 1, 1);
    expect(await again()).toMatchObject({ alreadyFinished: false });
  });

  it("exits with 1 if nothing links", () => {
    const far = saveTiles(
      folder(),
      tiles,
      stage.map(([x, y]): Triple => [1000 * x, 1000 * y, 0]),
    );
    const { status, stderr } = runCli([far, "--register"], { cwd: dirname(far) });
    expect([status, readdirSync(dirname(far)).length]).toEqual([1, tiles.length + 1]);
    expect(stderr).toMatch(/no two tiles overlap.*another unit/);
  });
});

describe("the registered XML", { timeout: 120_000 }, () => {
  const inMicrometres = (i: number) => ({
    volumes: [[tiles[i], tiles[i]]],
    voxelSize: [0.5, 0.5, 2] as Triple,
    origin: [stage[i][0] / 2, stage[i][1] / 2, 0] as Triple,
    labels: ["a b", "c"],
  });
  const each = (write: (at: string, i: number) => unknown) => (at: string) => {
    for (const i of tiles.keys()) write(at, i);
    return at;
  };
  const table = (names: string[]) =>
    ["path,x,y", ...names.map((name, i) => `${name},${stage[i][0]},${stage[i][1]}`)].join("\n");

  it.each<[string, string, (folder: string) => string]>([
    ["TIFF tiles", "spimreconstruction.filemap2", (at) => saveTiles(join(at, "a & b"), tiles, stage)],
    [
      "the series of an OME-TIFF",
      "spimreconstruction.filemap2",
      (at) =>
        saveOmeTiff(
          join(at, "all.ome.tif"),
          tiles.map((_, i) => inMicrometres(i)),
        ),
    ],
    ["OME-Zarr tiles", "bdv.multimg.zarr", each((at, i) => saveOmeZarr(join(at, `tile ${i}.zarr`), inMicrometres(i)))],
    [
      "an XML",
      "bdv.n5",
      (at) => writeDataset(at, { views: tiles.map((tile, i) => ({ ...tile, transform: shift(...stage[i]) })) }),
    ],
    [
      "plain N5 arrays",
      "volfuse.arrays",
      (at) =>
        save(
          join(each((to, i) => writeN5Array(join(to, `${i}.n5`), tiles[i]))(at), "tiles.csv"),
          table(tiles.map((_, i) => `${i}.n5`)),
        ),
    ],
  ])("leads to the voxels of %s, with the loader %s", async (_name, loader, write) => {
    const at = folder();
    const source = write(at);
    const before = snapshot(at);
    const { output, links } = await registered({ input: source });
    expect(snapshot(at)).toEqual(before);
    expect(textOf(output)).toContain(`<ImageLoader format="${loader}"`);
    expect(textOf(output).match(/<PairwiseResult /g)).toHaveLength(links);
    expect(await voxelsOf(output)).toEqual(await voxelsOf(source));
    const [direct, fromXml] = [{ input: source, register: true }, { input: output }].map((options) => ({
      ...options,
      output: join(folder(), "out.zarr"),
      workers: 1,
    }));
    const [a, b] = [await fuse(direct), await fuse(fromXml)];
    expect(a.registration).toMatchObject({ links, output: join(direct.output, "../out.registered.xml") });
    expect([a.size, a.voxelSize, a.origin, a.channels]).toEqual([b.size, b.voxelSize, b.origin, b.channels]);
    expect(firstDifference(await readLevel(a.output), await readLevel(b.output))).toBeUndefined();
    expect(await fuse(direct)).toMatchObject({ alreadyFinished: true, registration: { alreadyFinished: true } });
  });

  it("is not taken for a tile when it lies among them", async () => {
    const at = each((to, i) => saveOmeTiff(join(to, `${i}.ome.tif`), [inMicrometres(i)]))(folder());
    const options = { input: at, output: join(at, "whole.ome.zarr"), register: true, workers: 1 };
    await fuse(options);
    expect(await fuse(options)).toMatchObject({ alreadyFinished: true, views: 12 });
  });

  it("names tiles on a server", async () => {
    const { url } = await serveFolder(dirname(input));
    const { output } = await registered({ input: `${url}/TileConfiguration.txt` });
    expect(rmsError(await positionsIn(output), truth)).toBeLessThan(0.03);
  });
});

describeWithS3("with a bucket", () => {
  const server = s3Server();
  it("the registration and the fusion of local tiles go there", { timeout: 120_000 }, async () => {
    const options = { input, output: `${server.folder()}/out.zarr`, register: true, workers: 1 };
    const { registration, size } = await fuse(options);
    expect(registration?.output).toMatch(/^s3:.*out\.registered\.xml$/);
    expect(await fuse(options)).toMatchObject({ alreadyFinished: true, registration: { alreadyFinished: true } });
    const dataset = await openDataset(options.output);
    expect(dataset.views[0].levels[0].size).toEqual(size);
    await dataset.close();
  });
});

it.skipIf(!hasSlurm)(
  "`fuse submit --register` spreads the pairs over an array, and then fuses",
  { timeout: 400_000 },
  async () => {
    const [cwd, slurm] = [folder(), await startSlurm()];
    try {
      const args = [
        "submit",
        input,
        "--register",
        "-o",
        "it's.zarr",
        "--parts",
        2,
        "--workers",
        1,
        "--max-memory",
        "400M",
      ];
      expect(runCli([...args, "--dry-run"], { cwd, env: slurm.env }).stdout).toMatch(
        /--array=0-1.* register .*--parts=2 --part .*--register-here/s,
      );
      expect(readdirSync(cwd)).toEqual([]);
      const { status, stderr } = runCli([...args, "--wait"], { cwd, env: slurm.env });
      expect(status, stderr).toBe(0);
      const logs = readdirSync(join(cwd, "it's.registered.logs")).map((name) =>
        textOf(join(cwd, "it's.registered.logs", name)),
      );
      expect(logs.join()).toMatch(/Part 0 has measured 3 pairs.*Part 1 has measured 4 pairs/s);
      const single = await fuse({ input, output: join(folder(), "single.zarr"), register: true, workers: 1 });
      expect(firstDifference(await readLevel(join(cwd, "it's.zarr")), await readLevel(single.output))).toBeUndefined();
    } finally {
      await slurm.stop();
    }
  },
);

it.skipIf(skipsBrowser)(
  "the report shows tiles, links and seams, and asks the network for nothing",
  { timeout: 120_000 },
  async () => {
    const [at, name] = [folder(), "<img src=x onerror=alert(1)>&.tif"];
    saveTiles(at, tiles);
    saveTiff(join(at, name), [volume(tiles[0].size, "uint16", () => 100)]);
    const rows = stage.map(([x, y], i) => `${i === 5 ? name : `tile_${i}.tif`},${x},${y}`);
    const { report, links, rmsResidual } = await registered({
      input: save(join(at, "tiles.csv"), ["path,x,y", ...rows].join("\n")),
    });
    const browser = await launchBrowser();
    try {
      const [page, requests] = [await browser.newPage(), [] as string[]];
      page.on("request", (request) => requests.push(request.url()));
      await page.goto(pathToFileURL(report).href);
      const shown = await page.evaluate(() => ({
        labels: Array.from(document.querySelectorAll("svg text"), (label) => label.textContent),
        links: document.querySelectorAll("line[stroke]").length,
        unplaced: Array.from(document.querySelectorAll(".unplaced"), (tile) => tile.textContent),
        text: document.body.textContent,
        // How far magenta and green differ where both tiles have data.
        mismatches: Array.from(document.images, (image) => {
          const context = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
          context.drawImage(image, 0, 0);
          const { data } = context.getImageData(0, 0, image.naturalWidth, image.naturalHeight);
          let [sum, count] = [0, 0];
          for (let i = 0; i < data.length; i += 4)
            if (data[i] && data[i + 1]) [sum, count] = [sum + Math.abs(data[i] - data[i + 1]), count + 1];
          return sum / count;
        }),
      }));
      expect(shown.labels).toEqual(rows.map((row) => row.split(",")[0]));
      expect([shown.links, shown.unplaced]).toEqual([links, [expect.stringContaining(`${name}: not placed`)]]);
      expect(shown.text).toContain(`${rmsResidual.toFixed(3)} voxels`);
      const [before, after] = [0, 1].map((side) =>
        shown.mismatches.filter((_, i) => i % 2 === side).reduce((a, b) => a + b),
      );
      expect(after).toBeLessThan(0.7 * before);
      expect(requests.filter((url) => !url.startsWith("data:"))).toEqual([pathToFileURL(report).href]);
    } finally {
      await browser.close();
    }
  },
);
