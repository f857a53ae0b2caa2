// Judging seams in the page, in a real Chromium.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Browser, Page } from "playwright-core";
import { PNG } from "pngjs";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { register } from "../../src/index.js";
import { launchBrowser, skipsBrowser } from "../support/browser.js";
import { writeDataset } from "../support/datasets.js";
import { gridOf, tileOf, waves, writeTiff } from "../support/lighting.js";
import { Random } from "../support/random.js";
import { save, scratchFolders } from "../support/scratch.js";
import { ask, viewers } from "../support/viewer.js";
import { noise, volume } from "../support/volumes.js";

const [newFolder, serve] = [scratchFolders(), viewers()];
/** The picture is 600 × 400 pixels. */
const VIEWPORT = { width: 888, height: 430 };
const NAMES = ["a1.tif", "a2.tif", "a3.tif", "b1.tif", "b2.tif", "b3.tif"];

/** Three by two tiles of 200 pixels, 150 apart. Their stated places are a little off, and the last may be empty. */
function writeMosaic(lastIsEmpty = false): string {
  const [folder, image] = [newFolder(), waves(2, 4)];
  const lines = gridOf(3, 2, 150).map((at, i) => {
    const tile = lastIsEmpty && i === 5 ? volume([200, 200, 1], "uint16", () => 7) : tileOf(image, at, [200, 200, 1]);
    writeTiff(join(folder, NAMES[i]), tile);
    return `${NAMES[i]}; ; (${at[0] + (i % 2) * 3}, ${at[1] - (i % 3)})`;
  });
  return save(join(folder, "TileConfiguration.txt"), `dim = 2\n${lines.join("\n")}\n`);
}

/** Each channel is one tile of 200 × 200 × 4 voxels. */
function writeChannels(names: string[], value: (channel: number, x: number, z: number) => number): string {
  const views = names.map((_, channel) => ({
    ...volume([200, 200, 4], "uint16", (x, _y, z) => value(channel, x, z)),
    ...{ channel, tile: 0 },
  }));
  return writeDataset(newFolder(), { views, channelNames: { ...names } });
}

describe.skipIf(skipsBrowser)("the page", () => {
  let [browser, page] = [] as unknown as [Browser, Page];
  const faults: string[] = [];
  const settle = (): Promise<unknown> => page.waitForSelector("body[aria-busy=false]");

  async function open(url: string, options = {}): Promise<void> {
    page = await browser.newPage({ viewport: VIEWPORT, ...options });
    page.on("pageerror", (error) => faults.push(error.message));
    await page.addInitScript(`{
      const { fillText, reset } = CanvasRenderingContext2D.prototype;
      CanvasRenderingContext2D.prototype.reset = function () { this.canvas.texts = []; reset.call(this); };
      CanvasRenderingContext2D.prototype.fillText = function (...args) { this.canvas.texts.push(args); fillText.apply(this, args); };
    }`);
    await page.goto(url);
    await settle();
  }
  const labels = (): Promise<[string, number, number][]> => page.evaluate("document.querySelector('#overlay').texts");
  async function pixels(): Promise<Buffer> {
    await settle();
    return PNG.sync.read(await page.screenshot({ clip: { x: 0, y: 0, width: 600, height: 400 } })).data;
  }
  const colourAt = async (x: number, y: number): Promise<number[]> => [
    ...(await pixels()).subarray(4 * (600 * y + x)).subarray(0, 3),
  ];
  const place = (): number[] => page.url().split("#xy,")[1].split("&")[0].split(",").map(Number);

  beforeAll(async () => {
    browser = await launchBrowser("--disable-gpu");
  });
  afterAll(() => browser?.close());
  afterEach(async () => {
    await page?.close();
    expect(faults.splice(0)).toEqual([]);
  });

  test("names the tiles in sight and under the pointer by their files, also deep within a seam", async () => {
    const { url } = await serve(writeMosaic(), "--threads", "1");
    await open(`${url}#xy,250,175,0,1,0&outlines=1`);
    expect((await labels()).map(([text]) => text)).toEqual(NAMES);
    await page.goto(`${url}#xy,178,60,0,20,0&outlines=1`);
    await expect.poll(async () => (await labels()).map(([text]) => text)).toEqual(["a1.tif", "a2.tif"]);
    const [[, x, y], [, , below]] = await labels();
    expect([x > 0, y > 10, below - y >= 12]).toEqual([true, true, true]);
    await page.mouse.move(300, 200);
    expect(await page.textContent("#tiles")).toBe("in a1.tif, a2.tif");
    await page.keyboard.press("r");
    await settle();
    expect(await page.textContent("#values")).toMatch(/^a1\.tif: \d+ +a2\.tif: \d+$/);
    expect(await page.isVisible("#seam-section")).toBe(false);
  });

  test("lists the seams of a tile that was moved after its registration, colours them, and goes there", async () => {
    const { output } = await register({
      input: writeMosaic(true),
      output: join(newFolder(), "registered.xml"),
      workers: 1,
    });
    const moved = '<ViewTransform type="affine"><affine>1 0 0 9 0 1 0 12 0 0 1 0</affine></ViewTransform>';
    save(output, readFileSync(output, "utf8").replace(/<ViewRegistration timepoint="0" setup="0">/, `$&${moved}`));
    const { url } = await serve(output, "--threads", "1");
    const { seams } = JSON.parse((await ask(url, "/api/views?c=0&t=0")).body.toString());
    expect(seams.length).toBeGreaterThanOrEqual(5);
    for (const { views, residual } of seams) expect(residual).toBeCloseTo(views.includes(0) ? 15 : 0, 1);

    await open(url);
    const listed = await page.locator(".seam").allTextContents();
    expect(listed[0]).toBe("no linkb3.tif");
    expect(listed[1]).toMatch(/^1[45]\.\d\da1\.tif and /);
    await page.locator(".seam", { hasText: "a1.tif and a2.tif" }).click();
    await settle();
    await page.mouse.move(300, 200);
    expect(await page.textContent("#tiles")).toBe("in a1.tif, a2.tif");
    const row = (await pixels()).subarray(4 * 600 * 200, 4 * 600 * 201);
    expect(row.includes(Buffer.from("d55e00ff", "hex"))).toBe(true);
  });

  test("the address holds all settings, and gives the same picture", async () => {
    const [random, shifts] = [new Random(1), [0, 100]];
    const views = [0, 1, 2].flatMap((channel) =>
      shifts.map((x, tile) => ({
        ...noise([150, 150, 3], "uint16", random),
        transform: [1, 0, 0, x, 0, 1, 0, 0, 0, 0, 1, 0],
        tile,
        channel,
      })),
    );
    const { url } = await serve(
      writeDataset(newFolder(), { views, channelNames: { 0: "a,b&c=#%", 1: "same", 2: "same" } }),
    );
    await open(url);
    await page.mouse.move(211, 133);
    await page.mouse.wheel(0, -770);
    await page.locator(".shown").nth(1).uncheck();
    await page.locator(".color").first().fill("#123456");
    await page.locator(".high-value").last().fill("30000.5");
    await page.selectOption("#fusion", "blend-content");
    await page.check("#outlines");
    const before = await pixels();
    await page.reload();
    expect((await pixels()).equals(before)).toBe(true);
    expect(await page.inputValue("#fusion")).toBe("blend-content");
    expect(await page.locator(".shown").nth(1).isChecked()).toBe(false);
  });

  test("under a memory limit, the menu says how to get content fusion", async () => {
    await open((await serve(writeMosaic(), "--max-memory", "1G")).url);
    expect(await page.locator("option:disabled").first().textContent()).toBe("content: start with --fusion content");
  });

  test("notices a server that was started anew", async () => {
    const input = writeChannels(["left", "right"], (channel, x) => (x < 100 === (channel === 0) ? 1000 : 10));
    const first = await serve(input, "--token", "t");
    const port = new URL(first.url).port;
    await open(`${first.url}#xy,100,100,1,1,0`);
    expect([await colourAt(250, 200), await colourAt(350, 200)]).toEqual([
      [0, 255, 0],
      [255, 0, 255],
    ]);
    await first.stop();
    await page.waitForSelector("#problem:has-text('does not answer')");

    const second = await serve(input, "--token", "t", "--port", port, "--channel", "1");
    await expect
      .poll(
        () =>
          page
            .locator(".name")
            .allTextContents()
            .catch(() => []),
        { timeout: 30_000 },
      )
      .toEqual(["right"]);
    expect([await colourAt(250, 200), await colourAt(350, 200)]).toEqual([
      [0, 0, 0],
      [255, 0, 255],
    ]);
    await second.stop();
    await serve(input, "--port", port);
    await page.waitForSelector("#problem:has-text('at another address')");
  });

  test("marks the old slice while the server hangs", async () => {
    const { url, pid } = await serve(writeChannels(["one"], (_, x, z) => 1 + x * (z + 1)));
    await open(url);
    process.kill(pid, "SIGSTOP");
    try {
      await page.keyboard.press(".");
      await page.waitForSelector("#out-of-date", { state: "visible" });
    } finally {
      process.kill(pid, "SIGCONT");
    }
    await settle();
    expect(await page.isVisible("#out-of-date")).toBe(false);
  });

  test("Auto takes the range of what is in sight", async () => {
    const { url } = await serve(writeChannels(["one"], (_, x) => (x < 100 ? 100 + x : 50_000)));
    await open(url);
    await page.goto(`${url}#xy,50,100,1,10,0`);
    await page.click(".auto");
    await settle();
    expect([await page.inputValue(".low-value"), await page.inputValue(".high-value")]).toEqual(["120", "180"]);
  });

  test("the command follows the view, with a name for each region", async () => {
    await open(`${(await serve(writeMosaic())).url}#xy,100,100,0,10,0`);
    await page.click("#copy");
    expect(await page.inputValue("#command")).toContain("-o region_70-80-0_130-120-0_blend.ome.zarr");
    await page.focus("#overlay");
    await page.keyboard.press("ArrowRight");
    await settle();
    expect(await page.inputValue("#command")).toMatch(
      /-o region_78-80-0_138-120-0_blend.ome.zarr .*--bounding-box=78,/,
    );
  });

  test("seven channels have seven colours, and a first picture that is not white", async () => {
    await open(`${(await serve(writeChannels([..."abcdefg"], (_, x) => 1 + x))).url}#xy,100,100,1,1,0`);
    const colours = await page
      .locator(".color")
      .evaluateAll((all) => all.map((input) => (input as HTMLInputElement).value));
    expect(new Set(colours).size).toBe(7);
    for (const value of await colourAt(300, 200)) expect(Math.abs(value - 128)).toBeLessThanOrEqual(1);
  });

  test("in a narrow window the read-out wraps, and a pinch zooms", async () => {
    const { url } = await serve(writeChannels(["the first channel", "the second channel", "the third"], () => 12345));
    await open(`${url}#xy,100,100,1,2,0`, { viewport: { width: 700, height: 430 }, hasTouch: true });
    await page.mouse.move(206, 200);
    for (const part of ["#position", "#values", "#tiles", "#status"]) {
      const { x = Number.NaN, y = 0, width = 0, height = 0 } = (await page.locator(part).boundingBox()) ?? {};
      expect([x + width <= 412, y + height <= 430]).toEqual([true, true]);
    }
    const session = await page.context().newCDPSession(page);
    const touch = (type: "touchStart" | "touchMove" | "touchEnd", ...xs: number[]) =>
      session.send("Input.dispatchTouchEvent", { type, touchPoints: xs.map((x, id) => ({ x, y: 200, id })) });
    await touch("touchStart", 166, 246);
    await touch("touchMove", 86, 326);
    await touch("touchEnd");
    await expect.poll(() => place().map((value) => Math.round(100 * value) / 100)).toEqual([100, 100, 1, 6, 0]);
  });
});
