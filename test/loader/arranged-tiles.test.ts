// Tiles that are placed by flags, by a table or by their names.
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { fuse, openDataset } from "../../src/index.js";
import { plain, ramp, saveOmeTiff, saveTiff, voxelsOf } from "../support/inputs.js";
import { save, scratchFolders } from "../support/scratch.js";
import { positionsIn, saveTiles } from "../support/specimen.js";
import { crop } from "../support/volumes.js";

const folder = scratchFolders();
const tileOf = (i: number) => ramp(i, [40, 20, 1]);
const cornersIn = async (input: string, options = {}) =>
  (await positionsIn(input, options)).map(([x, y]) => `${x},${y}`).join(" ");
async function labelsIn(input: string) {
  const dataset = await openDataset(input);
  await dataset.close();
  return dataset.views
    .map(({ timepoint, tile, channel, illumination }) => [timepoint, tile, channel, illumination].join(""))
    .join(" ");
}

describe("--grid", () => {
  const tiles = saveTiles(folder(), [0, 1, 2, 3, 4, 5].map(tileOf));

  it.each([
    [{}, "0,0 30,0 60,0 0,15 30,15 60,15"],
    [{ gridOrder: "snake-rows" }, "0,0 30,0 60,0 60,15 30,15 0,15"],
    [{ gridOrder: "columns" }, "0,0 0,15 30,0 30,15 60,0 60,15"],
    [{ gridOrder: "snake-columns", flipStage: "x" }, "60,0 60,15 30,15 30,0 0,0 0,15"],
    [{ overlap: "10%,50%", flipStage: ["y"] }, "0,10 36,10 72,10 0,0 36,0 72,0"],
    [{ overlap: 0.5, grid: [6, 1] }, "0,0 20,0 40,0 60,0 80,0 100,0"],
  ])("places the tiles with %o", async (options, corners) => {
    expect(await cornersIn(tiles, { grid: "3x2", overlap: "25%", ...options })).toBe(corners);
  });

  it("counts tile_10 after tile_9", async () => {
    const many = saveTiles(
      folder(),
      Array.from({ length: 11 }, (_, i) => tileOf(i)),
    );
    expect((await voxelsOf(many, { grid: "11x1", overlap: 0 })).at(-1)).toEqual(plain(tileOf(10)));
  });

  it.each([
    [{}, /state no position.*--grid/],
    [{ grid: "3x2" }, /--overlap 10%/],
    [{ grid: "3x3", overlap: 10 }, /6 tiles.*--grid 3x3 has 9/],
    [{ grid: "3x2", overlap: "12,5%" }, /--overlap must be/],
    [{ grid: "3", overlap: 10 }, /--grid must be/],
    [{ model: "rigid" }, /Add --register/],
  ])("refuses %o", async (options, message) => {
    await expect(fuse({ input: tiles, output: join(folder(), "out.zarr"), ...options })).rejects.toThrow(message);
  });
});

it("--flip-stage and --swap-stage-xy change stated positions", async () => {
  const input = saveTiles(folder(), [0, 1, 2].map(tileOf), [
    [5, 0, 0],
    [35, 1, 0],
    [6, 16, 0],
  ]);
  expect(await cornersIn(input, { flipStage: "x" })).toBe("35,0 5,1 34,16");
  expect(await cornersIn(input, { swapStageXy: true })).toBe("0,5 1,35 16,6");
  expect(await cornersIn(input, { swapStageXy: true, flipStage: "y" })).toBe("16,5 15,35 0,6");
  await expect(openDataset(input, { overlap: 10 })).rejects.toThrow("--grid 5x4");
});

describe("a table of tiles", () => {
  const at = saveTiles(folder(), [0, 1, 2, 3].map(tileOf));
  saveTiff(join(at, "a, b.tif"), [tileOf(1)]);
  saveOmeTiff(join(at, "µm.ome.tif"), [{ volumes: [[tileOf(0)]], voxelSize: [0.5, 0.25, 1] }]);
  const tableOf = (text: string | Uint8Array, name = "table.csv") => save(join(at, name), text);

  it.each([
    ["plain", "path,x,y\ntile_0.tif,0,0\ntile_1.tif,30.5,-2\n"],
    ["in another order and case", 'Y, PATH ,X (px)\r\n0, tile_0.tif, 0\r\n\r\n# none\r\n-2, "a, b.tif", 3.05e1'],
    ["from a German spreadsheet", "\ufeffsep=;\npath;x;y;;\ntile_0.tif;0;0;;\na, b.tif;30,5;-2;;\n;;;;"],
    [
      "as Unicode text",
      Buffer.from('\ufeffpath\tx\ty\r\n"tile_0.tif"\t0\t0\r\n.\\tile_1.tif\t30.5\t\u22122\r\n', "utf16le"),
    ],
    ["with an index column", ",path,x,y\n0,tile_0.tif,0,0\n1,tile_1.tif,30.5,-2"],
  ])("is read %s", async (_name, text) => {
    expect(await cornersIn(tableOf(text))).toBe("0,0 30.5,-2");
    expect(await voxelsOf(tableOf(text, "table.txt"))).toEqual([0, 1].map((i) => plain(tileOf(i))));
  });

  it("is what its folder stands for", async () => {
    const home = saveTiles(folder(), [0, 1].map(tileOf));
    save(join(home, "tiles.csv"), "path,x,y\ntile_0.tif,0,0\ntile_1.tif,30.5,-2\n");
    expect(await cornersIn(home)).toBe("0,0 30.5,-2");
  });

  it("takes a label in another letter case or composition for the same", async () => {
    const rows = ["tile_0.tif,0,0,Gr\u00fcn", "tile_1.tif,30,0,gru\u0308n", "tile_2.tif,60,0,GR\u00dcN."];
    expect(await labelsIn(tableOf(["path,x,y,channel", ...rows].join("\n")))).toBe("0000 0100 0200");
  });

  it("converts a unit by the file's voxel size", async () => {
    expect(await cornersIn(tableOf("path,x (um),y [mm]\nµm.ome.tif,10,0.002"))).toBe("20,8");
  });

  it("gives the channels, illuminations and time points", async () => {
    const rows = ["tile_0.tif,0,0,DAPI,1", "tile_1.tif,30,0,DAPI,1", "tile_2.tif,30,0,GFP,1", "tile_3.tif,1,1,DAPI,2"];
    const input = tableOf(["path,x,y,channel,time point", ...rows].join("\n"));
    expect(await labelsIn(input)).toBe("1000 1100 1110 2000");
    expect(await voxelsOf(input)).toEqual([0, 1, 2, 3].map((i) => plain(tileOf(i))));
  });

  it.each([
    ["file,x,y\ntile_0.tif,0,0", /line 1: .*lacks path/],
    ["path,x,y\ntile_0.tif,0,5,3,5", /line 2: it has more cells/],
    ["path;x;y\ntile_0.tif;1,234;0", /line 2: x is "1,234"/],
    ["path,x,y\ntile_0.tif,,0", /line 2: the cell of x is empty/],
    ["path,x,y,X\ntile_0.tif,0,0,0", /x comes twice/],
    ["path,x (furlong),y\ntile_0.tif,0,0", /no known unit/],
    ["path,x (um),y (um)\ntile_0.tif,1,1", /states no voxel size/],
    ["path,x,y\n\nnone.tif,0,0", /line 3: .*none\.tif/],
    ['path,x,y\n"tile_0.tif,0,0', /quotation mark/],
    ["path,x,y\n", /lists no tiles/],
  ])("refuses %j", async (text, message) => {
    await expect(openDataset(tableOf(text))).rejects.toThrow(message);
  });
});

describe("a pattern with named parts", () => {
  function filesNamed(names: string[]): string {
    const at = folder();
    for (const [i, name] of names.entries()) saveTiff(join(at, name), [tileOf(i)]);
    return at;
  }

  it("takes tiles, channels and time points from names and folders", async () => {
    const at = filesNamed([
      "pos2/t0_cA.tif",
      "pos2/t0_cB.tif",
      "pos10/t0_cA.tif",
      "pos2/t1_cA.tif",
      "pos2/t0_cA_mask.tif",
    ]);
    const input = join(at, "pos{tile}/t{t}_c{c}.tif");
    expect(await labelsIn(input)).toBe("0000 0010 0100 1000");
    expect(await voxelsOf(input)).toEqual([0, 1, 2, 3].map((i) => plain(tileOf(i))));
    expect(await cornersIn(input, { grid: "2x1", overlap: "25%" })).toBe("0,0 0,0 30,0 0,0");
    await expect(fuse({ input, output: join(folder(), "out.zarr") })).rejects.toThrow("--grid");
  });

  it("stacks planes", async () => {
    const [at, stack] = [folder(), ramp(0, [6, 5, 11])];
    for (let z = 0; z < 11; z++) saveTiff(join(at, `p${z}.tif`), [crop(stack, [0, 0, z], [6, 5, 1])]);
    expect(await voxelsOf(join(at, "p{z}.tif"))).toEqual([plain(stack)]);
  });

  it("takes {x} and {y} for a grid, or for pixels where they are that far apart", async () => {
    const counted = join(filesNamed(["x1_y1.tif", "x2_y1.tif", "x4_y2.tif"]), "x{x}_y{y}.tif");
    expect(await cornersIn(counted, { overlap: "25%" })).toBe("0,0 30,0 90,15");
    await expect(fuse({ input: counted, output: join(folder(), "out.zarr") })).rejects.toThrow("--overlap");
    expect(await cornersIn(join(filesNamed(["0_0.tif", "32_0.tif", "32_17.tif"]), "{x}_{y}.tif"))).toBe(
      "0,0 32,0 32,17",
    );
  });

  it.each([
    ["a{tiles}.tif", /no part \{tiles\}/],
    ["b{tile}.tif", /no file matches/],
    ["a{x}{y}.tif", /some text between/],
  ])("refuses %s", async (name, message) => {
    await expect(openDataset(join(filesNamed(["a1.tif"]), name))).rejects.toThrow(message);
  });
});
