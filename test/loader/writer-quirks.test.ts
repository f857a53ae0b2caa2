// What other programs write against the letter of a format, or beside it.
import { join } from "node:path";
import h5wasm, { type File } from "h5wasm/node";
import { describe, expect, it } from "vitest";
import { openDataset } from "../../src/index.js";
import { describeDataset } from "../../src/loader/info.js";
import { readTextDetections } from "../../src/loader/points/text-files.js";
import { readCatalog } from "../../src/loader/read-catalog.js";
import { readJson } from "../../src/storage/io/json.js";
import { readWhole } from "../support/arrays.js";
import { datasetXml, multiscales, writeN5Array } from "../support/datasets.js";
import { plain, voxelsOf } from "../support/inputs.js";
import { save, scratchFolders } from "../support/scratch.js";
import { buildTiff, pageOf } from "../support/tiff.js";
import { firstDifference, volume } from "../support/volumes.js";

const folder = scratchFolders();

async function saveHdf5(path: string, fill: (file: File) => void): Promise<string> {
  await h5wasm.ready;
  const file = new h5wasm.File(path, "w");
  fill(file);
  file.close();
  return path;
}

describe("tifffile's page of red, green, blue and alpha", () => {
  const planes = [1, 2, 3, 4].map((value) => volume([2, 1, 1], "uint16", (x) => 10 * value + x));
  const saved = (description: object): string => {
    const segments = planes.map(({ data }) => new Uint8Array(data.buffer));
    const tags = { 258: [16, 16, 16, 16], 262: [2], 270: JSON.stringify(description), 277: [4], 284: [2], 338: [2] };
    return save(join(folder(), "a.tif"), buildTiff([{ width: 2, height: 1, segments, tags }]));
  };

  it("is four channels, with a notice if they may be slices", async () => {
    const [named, unnamed] = [saved({ shape: [4, 1, 2], axes: "CYX" }), saved({ shape: [4, 1, 2] })];
    for (const path of [named, unnamed]) expect(await voxelsOf(path)).toEqual(planes.map(plain));
    expect((await openDataset(named)).notices).toEqual([]);
    expect((await openDataset(unnamed)).notices).toEqual([expect.stringContaining("4 planes as colours")]);
  });

  it("is refused if it says that they are slices", async () => {
    await expect(openDataset(saved({ shape: [4, 1, 2], axes: "ZYX" }))).rejects.toThrow(/Z lies within.*minisblack/);
  });
});

describe("a TIFF", () => {
  /** One pixel, whose resolution tags are rationals. */
  function saveResolved(resolution: number, unit: number, description = ""): string {
    const tags = { 270: description, 282: [resolution, 1], 283: [2 * resolution, 1], 296: [unit] };
    const bytes = buildTiff([{ ...pageOf(Uint16Array.of(1), 1, 1), tags }]);
    for (let at = 10; at < 10 + 12 * bytes.readUInt16LE(8); at += 12) {
      if ([282, 283].includes(bytes.readUInt16LE(at))) bytes.set([5, 0, 1], at + 2);
    }
    return save(join(folder(), "a.tif"), bytes);
  }

  it.each([
    [20_000, 3, [0.5, 0.25, 0.5]],
    [2000, 4, [0.5, 0.25, 0.5]],
    [118, 3, undefined],
    [20_000, 2, undefined],
    [20_000, 1, undefined],
  ])("of %i pixels in the resolution unit %i has the voxel size %j", async (resolution, unit, voxelSize) => {
    expect((await describeDataset(saveResolved(resolution, unit))).views[0].voxelSize).toEqual(voxelSize);
  });

  it("that asks to be mirrored is read as it is stored, with a warning", async () => {
    const page = pageOf(Uint16Array.of(1, 2), 2, 1);
    const path = save(join(folder(), "a.tif"), buildTiff([{ ...page, tags: { ...page.tags, 274: [2] } }]));
    expect(await voxelsOf(path)).toEqual([{ size: [2, 1, 1], data: [1, 2] }]);
    expect((await readCatalog(path)).warnings).toEqual([expect.stringContaining("Orientation = 2")]);
  });

  it("of ImageJ lies where its origin says", async () => {
    const path = saveResolved(2, 1, "ImageJ=1.54f\nunit=nm\nspacing=3\nxorigin=-10\nzorigin=1\n");
    expect((await openDataset(path)).views[0].transform).toEqual([0.5, 0, 0, 5, 0, 0.25, 0, 0, 0, 0, 3, -3]);
  });

  it("is described by a companion in UTF-16", async () => {
    const home = folder();
    save(join(home, "a.tif"), buildTiff([pageOf(Uint16Array.of(7, 9), 2, 1)]));
    const xml = `\ufeff<?xml version="1.0"?><OME><Image><Pixels DimensionOrder="XYZCT" SizeZ="1" SizeC="1" SizeT="1">
      <TiffData><UUID FileName="a.tif">urn:uuid:1</UUID></TiffData></Pixels></Image></OME>`;
    const path = save(join(home, "a.companion.ome"), Buffer.from(xml, "utf16le"));
    expect(await voxelsOf(path)).toEqual([{ size: [2, 1, 1], data: [7, 9] }]);
  });

  it("of OME opens although its thumbnail is a JPEG 2000", async () => {
    const image = (width: number, page: number): string =>
      `<Image><Pixels DimensionOrder="XYZCT" Type="uint16" SizeX="${width}" SizeY="1" SizeZ="1" SizeC="1" SizeT="1"><TiffData IFD="${page}"/></Pixels></Image>`;
    const pages = [
      { ...pageOf(Uint16Array.of(7, 9), 2, 1), tags: { 270: `<OME>${image(2, 0)}${image(1, 1)}</OME>` } },
      { ...pageOf(Uint16Array.of(0), 1, 1), tags: { 259: [34712] } },
    ];
    const home = folder();
    expect(await voxelsOf(save(join(home, "a.tif"), buildTiff(pages)))).toEqual([{ size: [2, 1, 1], data: [7, 9] }]);
    const tiles = save(join(home, "tiles.txt"), "dim = 2\nmultiseries = true\na.tif; 1; (0, 0)");
    await expect(openDataset(tiles)).rejects.toThrow("compressed with JPEG");
  });
});

describe("HDF5", () => {
  const extents: Record<string, number> = { x: 131, y: 70, z: 33, c: 2 };
  const valueAt = (x: number, y: number, z: number, c: number): number => (x + 131 * y + 977 * z + 30000 * c) % 65536;

  // Contiguous, it is too large to be read at once.
  it.each([
    ["zyxc", undefined],
    ["xyzc", undefined],
    ["yczx", undefined],
    ["zyxc", [8, 32, 32, 2]],
  ])("of ilastik is read in the order %s, in chunks of %j", async (axes, chunks) => {
    const shape = [...axes].map((axis) => extents[axis]);
    const [x, y, z, c] = [..."xyzc"].map((axis) => {
      const stride = shape.slice(axes.indexOf(axis) + 1).reduce((a, b) => a * b, 1);
      return (index: number): number => Math.floor(index / stride) % extents[axis];
    });
    const data = new Uint16Array(131 * 70 * 33 * 2).map((_, i) => valueAt(x(i), y(i), z(i), c(i)));
    const path = await saveHdf5(join(folder(), "a.h5"), (file) =>
      file
        .create_dataset({ name: "exported_data", data, shape, chunks })
        .create_attribute("axistags", JSON.stringify({ axes: [...axes].map((key) => ({ key })) }, null, 2)),
    );
    const { views } = await openDataset(path);
    expect(views).toHaveLength(2);
    for (const view of views) {
      const wanted = volume([131, 70, 33], "uint16", (x, y, z) => valueAt(x, y, z, view.channel));
      expect(firstDifference(await readWhole(view), wanted)).toBeUndefined();
    }
  });

  it("of bfloat16 is refused by name, and not read as float16", async () => {
    await expect(voxelsOf("fixtures/hdf5/bfloat16.h5")).rejects.toThrow(/bfloat16/);
  });

  it("of BigDataViewer that states no type keeps the sign of all but int16", async () => {
    const [home, wanted] = [folder(), volume([2, 1, 1], "int32", (x) => 5 - 70000 * x)];
    await saveHdf5(join(home, "a.h5"), (file) => {
      file.create_group("s00").create_dataset({ name: "resolutions", data: Float64Array.of(1, 1, 1), shape: [1, 3] });
      const level = file.create_group("t00000").create_group("s00").create_group("0");
      level.create_dataset({ name: "cells", data: Int32Array.from(wanted.data), shape: [1, 1, 2] });
    });
    const loader = '<ImageLoader format="bdv.hdf5"><hdf5 type="relative">a.h5</hdf5></ImageLoader>';
    expect(await voxelsOf(save(join(home, "a.xml"), datasetXml({ views: [wanted] }, loader)))).toEqual([plain(wanted)]);
  });
});

describe("Zarr", () => {
  it("may hold Python's NaN and Infinity in its JSON", async () => {
    const path = save(join(folder(), ".zattrs"), String.raw`{"a": [NaN, -Infinity], "b": "\" NaN \\", "c": Infinity}`);
    expect(await readJson(path)).toEqual({ a: [Number.NaN, -Infinity], b: '" NaN \\', c: Infinity });
  });

  const saveRow = (more: object): string => {
    const path = folder();
    save(join(path, "0"), Uint8Array.of(4, 5, 6));
    save(join(path, ".zarray"), JSON.stringify({ zarr_format: 2, shape: [3], chunks: [3], dtype: "|u1", ...more }));
    return path;
  };

  it("of one axis is a row", async () => {
    expect(await voxelsOf(saveRow({}))).toEqual([{ size: [3, 1, 1], data: [4, 5, 6] }]);
  });

  it("whose delta is stored in a narrower type is summed in the wider one", async () => {
    const path = saveRow({ dtype: "<u2", filters: [{ id: "delta", dtype: "<u2", astype: "|u1" }] });
    expect(await voxelsOf(path)).toEqual([{ size: [3, 1, 1], data: [4, 9, 15] }]);
  });
});

describe("interest points from a spreadsheet", () => {
  const read = (row: string) => readTextDetections(save(join(folder(), "a.ip.txt"), `id\tx\ty\tz\n${row}\n`));

  it.each(["7\t1,5\t\u22122\t0,25", "7\t1.5\t\u22122\t2.5E-1"])("are read from %j", async (row) => {
    expect((await read(row))?.positions).toEqual(Float64Array.of(1.5, -2, 0.25));
  });

  it.each(["1,000\t1\t2\t3", "7\t1,500\t2.5\t3"])("are refused for the thousands in %j", async (row) => {
    await expect(read(row)).rejects.toThrow("a.ip.txt:2");
  });
});

describe("multiscales", () => {
  it("in an N5 group name its axes, so that two channels are not two planes", async () => {
    const [root, voxels] = [join(folder(), "a.n5"), volume([3, 1, 2], "uint16", (x, _, z) => 10 * z + x)];
    writeN5Array(join(root, "0"), voxels);
    const axes = [{ name: "c", type: "channel" }, ...["y", "x"].map((name) => ({ name, type: "space" }))];
    const datasets = [{ path: "0", coordinateTransformations: [{ type: "scale", scale: [1, 1, 1] }] }];
    save(join(root, "attributes.json"), JSON.stringify({ multiscales: [{ version: "0.4", axes, datasets }] }));
    expect(await voxelsOf(root)).toEqual(
      [0, 10].map((first) => ({ size: [3, 1, 1], data: [first, first + 1, first + 2] })),
    );
  });

  it("of a later version are refused by name", async () => {
    const ome = { version: "0.7", multiscales: multiscales([[1, 1, 1]]) };
    const root = join(folder(), "a.zarr");
    save(join(root, "zarr.json"), JSON.stringify({ zarr_format: 3, node_type: "group", attributes: { ome } }));
    await expect(openDataset(root)).rejects.toThrow(/0\.7.*Upgrade volfuse/);
  });
});
