// The page in a real Chromium, judged by screenshots.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import type { Browser, Page } from "playwright-core";
import sharp from "sharp";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { launchBrowser, skipsBrowser } from "../support/browser.js";
import { COMMAND } from "../support/cli.js";
import { writeDataset } from "../support/datasets.js";
import { omePlacement, readLevel } from "../support/outputs.js";
import { scratchFolders } from "../support/scratch.js";
import { shift } from "../support/transforms.js";
import { viewers } from "../support/viewer.js";
import { volume } from "../support/volumes.js";

const [newFolder, serve] = [scratchFolders(), viewers()];
const MARKUP = '<img src="x" onerror="document.title=1">';
const [BLACK, GREEN, MAGENTA, WHITE] = ["0,0,0", "0,255,0", "255,0,255", "255,255,255"];
const OUTSIDE = "12,14,17";
/** The picture is 600 × 400 pixels. At this bookmark a voxel is one pixel, and voxel (280, 100, 10) is in the middle. */
const VIEWPORT = { width: 888, height: 430 };
const HOME = "#xy,280,100,10,2,0";

/**
 * Two tiles make 560 × 200 × 20 voxels of 10, and overlap from x = 240 to 320. Channel 0 has a bar of 1000 at y = 40 to 80
 * and z = 8 to 12, which the second tile has 20 voxels too low. Channel 1 has a square, further right at the second time point.
 */
function writeSpecimen(): string {
  const within = (value: number, from: number, length: number): boolean => value >= from && value < from + length;
  const views = [0, 1].flatMap((timepoint) =>
    [0, 1, 2, 3].map((setup) => {
      const [tile, channel] = [setup % 2, setup >> 1];
      const isBright = (x: number, y: number, z: number): boolean =>
        channel === 0
          ? within(y, 40 + 20 * tile, 40) && within(z, 8, 4)
          : within(x + 240 * tile, 40 + 400 * timepoint, 40) && within(y, 140, 40);
      const voxels = volume([320, 200, 20], "uint16", (x, y, z) => (isBright(x, y, z) ? 1000 : 10));
      return { ...voxels, transform: shift(240 * tile, 0, 0), setup, tile, channel, timepoint };
    }),
  );
  return writeDataset(join(newFolder(), "it's a $folder"), {
    views,
    voxelSize: [0.5, 0.5, 0.5],
    channelNames: { 0: "bar", 1: MARKUP },
    chunk: [160, 100, 10],
  });
}

describe.skipIf(skipsBrowser)("the page", () => {
  let [browser, page, url] = [] as unknown as [Browser, Page, string];
  let faults: string[];

  const settle = (): Promise<unknown> => page.waitForSelector("body[aria-busy=false]");
  async function open(bookmark = HOME): Promise<void> {
    await page.goto(url + bookmark);
    await settle();
  }
  async function press(...keys: string[]): Promise<void> {
    for (const key of keys) await page.keyboard.press(key);
    await settle();
  }
  /** The colours at some pixels of the screen. */
  async function colours(...points: [number, number][]): Promise<string[]> {
    const { data, info } = await sharp(await page.screenshot())
      .raw()
      .toBuffer({ resolveWithObject: true });
    return points.map(([x, y]) =>
      data
        .subarray((x + y * info.width) * info.channels)
        .subarray(0, 3)
        .join(),
    );
  }
  /** The pixel of a voxel at HOME. */
  const at = (x: number, y: number): [number, number] => [x + 20, y + 100];

  beforeAll(async () => {
    [browser, { url }] = await Promise.all([launchBrowser("--disable-gpu"), serve(writeSpecimen(), "--threads", "1")]);
    page = await browser.newPage({ viewport: VIEWPORT, permissions: ["clipboard-read", "clipboard-write"] });
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  }, 120_000);
  afterAll(() => browser?.close());
  beforeEach(() => {
    faults = [];
  });
  afterEach(async () => {
    await page.unrouteAll({ behavior: "ignoreErrors" });
    await page.goto("about:blank");
    expect(faults).toEqual([]);
  });

  test("shows channels in their colours, time points, values and a true scale bar; names stay text", async () => {
    await open();
    expect(await colours(at(100, 60), at(60, 160), at(460, 160), at(100, 20))).toEqual([GREEN, MAGENTA, BLACK, BLACK]);
    await page.mouse.move(...at(100, 60));
    expect(await page.textContent("#position")).toMatch(/voxel 100, 60, 10 +at 50, 30, 5 µm/);
    expect(await page.textContent("#values")).toBe(`bar: 1000    ${MARKUP}: 10`);
    expect([await page.locator(".name").last().textContent(), await page.locator("img").count()]).toEqual([MARKUP, 0]);
    expect([await page.textContent("#scale-label"), (await page.locator("#scale-bar").boundingBox())?.width]).toEqual([
      "50 µm",
      100,
    ]);
    await press("]", "1");
    expect(await colours(at(100, 60), at(60, 160), at(460, 160))).toEqual([BLACK, BLACK, MAGENTA]);
    await page.locator(".color").last().fill("#0000ff");
    await page.locator(".high-value").last().fill("2980");
    await settle();
    expect(await colours(at(460, 160))).toEqual(["0,0,85"]);
  });

  test("pans, zooms, scrolls and turns, by mouse and by keys", async () => {
    await open();
    await page.mouse.move(300, 200);
    await page.mouse.down();
    await page.mouse.move(300, 280);
    await page.mouse.up();
    await settle();
    expect(await colours(at(100, 60), at(100, 140))).toEqual([OUTSIDE, GREEN]);
    await press("ArrowDown", ".", ".");
    expect(await colours(at(100, 60))).toEqual([BLACK]);
    await page.mouse.move(...at(100, 60));
    await page.keyboard.down("Shift");
    await page.mouse.wheel(0, -100);
    await page.keyboard.up("Shift");
    await page.mouse.wheel(0, -200);
    await expect.poll(() => colours(at(100, 25), at(100, 15)), { timeout: 20_000 }).toEqual([GREEN, BLACK]);
    await open("#xz,280,50,10,2,0");
    await expect
      .poll(() => colours([120, 200], [120, 206], [500, 200]), { timeout: 20_000 })
      .toEqual([GREEN, BLACK, BLACK]);
    await page.mouse.dblclick(80, 200);
    await press("x");
    expect(await colours([300, 200], [300, 206], [410, 206])).toEqual([GREEN, BLACK, MAGENTA]);
  });

  test("shows outlines, the fusion types, and where registration is off", async () => {
    await open();
    await page.selectOption("#fusion", "first");
    await settle();
    expect(await colours(at(280, 50), at(280, 90))).toEqual([GREEN, BLACK]);
    await page.selectOption("#fusion", "last");
    await press("o");
    expect(await colours(at(280, 50), at(280, 90), at(239, 130))).toEqual([BLACK, GREEN, "255,215,94"]);
    await press("r");
    expect(await colours(at(280, 50), at(280, 70), at(280, 90))).toEqual([GREEN, WHITE, MAGENTA]);
  });

  test("draws coarse tiles first, and cancels requests that have gone stale", async () => {
    const cancelled: string[] = [];
    page.on("requestfailed", (request) => cancelled.push(request.url()));
    await page.route(/c=0.*level=0.*z=10$/, () => {});
    await page.goto(url + HOME);
    await expect.poll(() => colours(at(100, 60)), { timeout: 20_000 }).toEqual([GREEN]);
    expect(await page.textContent("#status")).toMatch(/loading/);
    await press(".");
    await expect.poll(() => cancelled.filter((each) => /c=0.*level=0.*z=10$/.test(each)).length).toBe(3);
  });

  test("shows a failure as text, and tries again only when asked", async () => {
    await page.route(/api\/tile/, (route) => route.fulfill({ status: 500, body: MARKUP }));
    await open();
    expect(await page.textContent("#problem-text")).toBe(MARKUP);
    await page.unrouteAll();
    await page.click("#retry");
    await settle();
    expect(await colours(at(100, 60))).toEqual([GREEN]);
  });

  test("copies a command that a shell runs, and that fuses the region in sight", async () => {
    await open("#xy,100.25,60.25,10,20,0");
    await page.selectOption("#fusion", "max");
    await page.click("#copy");
    await page.waitForSelector("#copy:text('Copied')");
    const [command, cwd] = [await page.evaluate(() => navigator.clipboard.readText()), newFolder()];
    expect(command).toContain("--fusion=max");
    const env = { ...process.env, NODE: process.execPath, MAIN: COMMAND };
    execFileSync("sh", ["-c", `fuse() { "$NODE" "$MAIN" "$@" --quiet --workers 1; }; ${command}`], { cwd, env });
    const output = join(cwd, "region_70-40-0_130-80-19_max.ome.zarr");
    expect([(await readLevel(output)).size, omePlacement(output).origin]).toEqual([
      [61, 41, 20],
      [35, 20, 0],
    ]);
  });
});
