// Imaris, NIfTI and RGB OME-TIFF, as h5py, nibabel and tifffile read them.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import sharp from "sharp";
import { describe, expect, it } from "vitest";
import { type FuseOptions, fuse } from "../../src/index.js";
import { imarisFactors } from "../../src/output/formats/imaris-layout.js";
import { runCli } from "../support/cli.js";
import { plain, ramp, saveOmeTiff, saveOmeZarr, voxelsOf } from "../support/inputs.js";
import { lacksPython, runPython } from "../support/python.js";
import { Random } from "../support/random.js";
import { save, scratchFolders } from "../support/scratch.js";
import { noise } from "../support/volumes.js";

const folder = scratchFolders();
const place = { voxelSize: [0.5, 0.5, 2], origin: [10, 20, 30] } as const;
const small = saveOmeTiff(join(folder(), "a.ome.tif"), [
  { ...place, volumes: [0, 1, 2].map((t) => [ramp(t), ramp(t + 5)]), labels: ["GFP", "µ"] },
]);

/** Returns the output and the same job as OME-Zarr. */
async function fuseTwice(name: string, options: FuseOptions, own: FuseOptions = {}): Promise<string[]> {
  const outputs = [name, "same.ome.zarr"].map((each) => join(folder(), each));
  await fuse({ ...options, ...own, output: outputs[0] });
  await fuse({ ...options, output: outputs[1] });
  return outputs;
}

it("Imaris's pyramid keeps a thin axis, and ends below 4 Mi voxels", () => {
  expect(imarisFactors([4000, 2000, 100])).toEqual([
    [1, 1, 1],
    [2, 2, 1],
    [4, 4, 1],
    [8, 8, 2],
    [16, 16, 4],
  ]);
});

describe.skipIf(lacksPython)("h5py", () => {
  const READ = `
file, same = h5py.File(paths[0]), zarr.open(paths[1])["0"]
text = lambda group, name: b"".join(file[group].attrs[name]).decode()
result = {"levels": len(file["DataSet"]), "faults": []}
def check(name, item):
    for key in item.attrs:
        kind = item.attrs.get_id(key).get_type()
        if key != "NumberOfDataSets" and (kind.get_size(), kind.get_strpad(), kind.get_cset(), item.attrs.get_id(key).shape == ()) != (1, 0, 0, False):
            result["faults"].append(key)
    if not name.startswith("DataSet/") or not name.endswith("/Data"): return
    group, (level, t, c) = item.parent.name, [int(part.split()[-1]) for part in name.split("/")[1:4]]
    data = item[tuple(slice(int(text(group, "ImageSize" + axis))) for axis in "ZYX")]
    if level == 0 and not np.array_equal(data, same[t, c]): result["faults"].append(name)
    if any(np.array(item.shape) % item.chunks): result["faults"].append("padding")
    for suffix, bins in [("", 256), ("1024", 1024)]:
        limits = [float(text(group, "Histogram" + end + suffix)) for end in ("Min", "Max")]
        if limits != [data.min(), data.max()] or not np.array_equal(item.parent["Histogram" + suffix], np.histogram(data.astype("f8"), bins, limits)[0]):
            result["faults"].append(name + " histogram")
check("", file); file.visititems(check)
result["extents"] = [text("DataSetInfo/Image", f"Ext{end}{axis}") for end in ("Min", "Max") for axis in range(3)]
result["channel"] = [text("DataSetInfo/Channel 0", key) for key in ("Name", "Color")]
result["times"] = text("DataSetInfo/TimeInfo", "DatasetTimePoints")
result["thumbnail"] = [file["Thumbnail/Data"].shape, int(file["Thumbnail/Data"][128].reshape(-1, 4)[:, :3].max()) > 0]`;

  it.each([{}, { dtype: "float32" }] as const)("reads an Imaris file with %o", async (options) => {
    expect(runPython(READ, ...(await fuseTwice("a.ims", { input: small, ...options })))).toEqual({
      ...{ levels: 1, faults: [], times: "3", thumbnail: [[256, 1024], true] },
      extents: ["9.75", "19.75", "29", "12.75", "22.25", "35"],
      channel: ["GFP", "0.000 1.000 0.000"],
    });
  });

  it("reads a pyramid with empty chunks that was fused in parts", async () => {
    const input = saveOmeZarr(join(folder(), "in.zarr"), {
      volumes: [[noise([150, 140, 40], "uint16", new Random(1), [90, 4000])]],
    });
    const [output, same, boundingBox] = [join(folder(), "a.ims"), join(folder(), "a.zarr"), "0,0,0,400,260,44"];
    for (const args of [
      ["init", input, "-o", output, "--parts", "2", "--bounding-box", boundingBox],
      ["work", output, "--part", "0"],
      ["work", output, "--part", "1"],
      ["finish", output],
      ["verify", output],
    ])
      expect(await runCli(args)).toMatchObject({ status: 0 });
    await fuse({ input, output: same, boundingBox });
    expect(runPython(READ, output, same)).toMatchObject({ levels: 2, faults: [] });
  });
});

it("an Imaris file opens as an input again", async () => {
  const output = join(folder(), "a.ims");
  await fuse({ input: small, output, channel: 0, preview: join(folder(), "a.png") });
  expect(await voxelsOf(output)).toEqual([0, 1, 2].map((t) => plain(ramp(t))));
});

describe.skipIf(lacksPython)("nibabel", () => {
  const READ = `
image, same = nibabel.load(paths[0]), zarr.open(paths[1])["0"][:]
result = {"kind": type(image).__name__, "unit": image.header.get_xyzt_units()[0], "sides": nibabel.aff2axcodes(image.affine),
  "affine": np.round(1000 * image.affine[:3], 3) + 0, "hasOneAffine": np.allclose(image.get_qform(), image.get_sform(), atol=1e-7),
  "isSame": np.array_equal(np.asarray(image.dataobj).squeeze(), same.transpose(4, 3, 2, 0, 1).squeeze())}`;

  it.each(["a.nii", "a.nii.gz"])("reads %s", async (name) => {
    expect(runPython(READ, ...(await fuseTwice(name, { input: small })))).toEqual({
      ...{ kind: "Nifti1Image", unit: "mm", sides: ["R", "A", "S"], hasOneAffine: true, isSame: true },
      affine: [
        [0.5, 0, 0, 10],
        [0, 0.5, 0, 20],
        [0, 0, 2, 30],
      ],
    });
  });

  it("finds a specimen in the same place in any orientation", async () => {
    const options = { input: small, channel: 0, timepoint: 0, inputOrientation: "sal" };
    const [[stated], turned] = [
      await fuseTwice("a.nii", options),
      await fuseTwice("b.nii", { ...options, orientation: "asr" }),
    ];
    expect(runPython(READ, ...turned)).toMatchObject({ sides: ["L", "I", "P"], hasOneAffine: true, isSame: true });
    const code =
      "a, b = [nibabel.as_closest_canonical(nibabel.load(path)) for path in paths]\nresult = [np.allclose(a.affine, b.affine), np.array_equal(a.dataobj, b.dataobj)]";
    expect(runPython(code, stated, turned[0])).toEqual([true, true]);
  });

  it("reads NIfTI-2 where an axis is too long", async () => {
    const input = saveOmeZarr(join(folder(), "in.zarr"), { ...place, volumes: [[ramp(0)]] });
    expect(
      runPython(READ, ...(await fuseTwice("a.nii.gz", { input, boundingBox: "10,20,30,20000,22,34" }))),
    ).toMatchObject({ kind: "Nifti2Image", isSame: true, hasOneAffine: true });
  });
});

it("a compressed NIfTI file is one gzip stream, which still carries its job", async () => {
  const [output, previews] = [join(folder(), "a.nii.gz"), [0, 1].map((i) => join(folder(), `${i}.png`))];
  await fuse({ input: small, output, preview: previews[0] });
  const bytes = readFileSync(output);
  expect(gunzipSync(bytes)).toHaveLength(bytes.readUInt32LE(bytes.length - 4));
  expect((await fuse({ input: small, output })).alreadyFinished).toBe(true);
  expect((await runCli(["verify", output])).status).toBe(0);
  await fuse({ input: small, output: join(folder(), "a.zarr"), preview: previews[1] });
  expect(readFileSync(previews[0])).toEqual(readFileSync(previews[1]));
});

async function saveSlide(brightness: number): Promise<string> {
  const home = folder();
  const pixels = Uint8Array.from(
    { length: 3 * 300 * 200 },
    (_, i) => brightness - (i % 3) * 20 - Math.floor(i / 3 / 300 / 8),
  );
  for (const name of ["a", "b"])
    await sharp(pixels, { raw: { width: 300, height: 200, channels: 3 } }).toFile(join(home, `${name}.png`));
  return save(join(home, "tiles.txt"), "dim = 2\na.png;;(0, 0)\nb.png;;(280, 100)");
}

describe.skipIf(lacksPython)("tifffile", () => {
  const READ = `
file, same = tifffile.TiffFile(paths[0]), zarr.open(paths[1])
levels = [level.asarray().astype(int) for level in file.series[0].levels]
errors = [np.abs(level - same[str(i)][0, :, 0].transpose(1, 2, 0)) for i, level in enumerate(levels)]
result = {"axes": file.series[0].axes, "levels": len(levels), "corner": levels[0][-1, 0], "error": errors[0].mean(), "worst": max(error.max() for error in errors)}`;

  it("reads a slide in colour, white where no tile covers", async () => {
    const outputs = await fuseTwice("a.ome.tif", { input: await saveSlide(240) });
    expect(runPython(READ, ...outputs)).toEqual({
      axes: "YXS",
      levels: 3,
      corner: [255, 255, 255],
      error: 0,
      worst: 0,
    });
    expect(await voxelsOf(outputs[0])).toEqual(await voxelsOf(outputs[1]));
  });

  it("reads it as JPEG, and a dark one is black there", async () => {
    const found = runPython(
      READ,
      ...(await fuseTwice("a.ome.tif", { input: await saveSlide(100) }, { compression: "jpeg" })),
    );
    expect(found).toMatchObject({ axes: "YXS", levels: 3, corner: [0, 0, 0] });
    expect(found.error).toBeLessThan(1);
  });
});

it.each([
  ["a.ims", { dtype: "int32" }, "imaris cannot hold int32"],
  ["a.ims", { levels: 2 }, "--levels"],
  ["a.nii", { compression: "gzip" }, "such a name means --compression raw"],
  ["a.nii.gz", { levels: 2 }, "no pyramid"],
  ["a.ome.tif", { compression: "jpeg" }, "8-bit RGB"],
  ["a.ome.zarr", { compression: "jpeg" }, "RGB OME-TIFF"],
  ["a.ome.zarr", { background: 70000 }, "--background must be"],
] as const)("%s with %o is refused before anything is written", async (name, options, message) => {
  const output = join(folder(), name);
  await expect(fuse({ input: small, output, ...options })).rejects.toThrow(message);
  expect([existsSync(output), existsSync(`${output}.partial`)]).toEqual([false, false]);
});
