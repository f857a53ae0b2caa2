// Other projects' datasets, where a copy lies beside the checkout. Several name real hosts, so those are only described,
// which contacts none. The sums are h5py's, tifffile's and tensorstore's.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { fuse, openDataset } from "../../src/index.js";
import { describeDataset, type Presence } from "../../src/loader/info.js";
import { readWhole } from "../support/arrays.js";
import { omePlacement, readLevel } from "../support/outputs.js";
import { scratchFolders } from "../support/scratch.js";
import { CORPUS, digestOf, sumOf } from "../support/tiff.js";

const folder = scratchFolders();
const SPIM = join(CORPUS, "spimdata");
const MITOSIS = "mastodon-mitosis-n5-zarr";

async function perView<T>(input: string, measure: (voxels: Parameters<typeof sumOf>[0]) => T): Promise<T[]> {
  const dataset = await openDataset(input);
  const results: T[] = [];
  for (const view of dataset.views) results.push(measure((await readWhole(view)).data));
  await dataset.close();
  return results;
}

/** Each XML with its views, the size of the first and where its voxels are, or with the cause of its refusal. */
const XMLS: Record<string, readonly [number, string, Presence] | RegExp> = {
  "allen-190-setups/BL6-R12_stitching_all_channels.xml": [190, "1910 1910 358", "missing"],
  "bdv-mri-multilevel/mri-stack-multilevel.xml": [1, "186 226 27", "present"],
  "bdv-mri-shifted/mri-stack-shiftedX.xml": [1, "186 226 27", "present"],
  "bdv-mri-shifted/mri-stack-shiftedY.xml": [1, "186 226 27", "present"],
  "bdv-mri-shifted/mri-stack.xml": [1, "186 226 27", "present"],
  "bdv-openconnectome/openconnectome-bock11-neariso.xml": /before <SpimData>/,
  "bdv-remote-757t/testremote.xml": [1514, "660 596 120", "unreadable"],
  "bdv-warped/mri-stack_warped.xml": /thin-plate spline/,
  "biop-omero/omero-bdv.xml": [12, "7230 6151 1", "unreadable"],
  "exaspim-matchviz/in.xml": [15, "14192 10640 28672", "remote"],
  "filemap2-interestpoints/dataset_interest_points.xml": [14, "1388 1040 81", "missing"],
  "filemap2-multiview/dataset.xml": [14, "1388 1040 81", "missing"],
  "imaris-loader/imaris/volume.xml": [3, "186 226 27", "present"],
  "labkit-2ch-2t/export.xml": [4, "2 2 2", "present"],
  "mastodon-mamut-pattern/datasethdf5.xml": [31, "151 101 29", "unreadable"],
  "mastodon-mitosis-n5-zarr/mitosis_small_n5.xml": [4, "171 196 5", "present"],
  "mastodon-mitosis-n5-zarr/mitosis_small_omezarr.xml": [4, "171 196 5", "present"],
  "mastodon-n5-universe/13457227_s3_omezarr_tczyx.xml": [72, "2048 2048 35", "remote"],
  "mastodon-omezarr-s3/remote-dataset.xml": [1064, "2169 2048 988", "remote"],
  "mastodon-tiny/tiny-dataset.xml": [10, "10 10 10", "present"],
  "mesospim-brainglobe/test_data_bdv.xml": [8, "128 128 107", "missing"],
  "mobie-n5-labels-commented-json/segmentation.xml": [1, "256 256 256", "present"],
  "mobie-n5-labels/segmentation.xml": [1, "256 256 256", "present"],
  "mobie-s3/prospr-myosin-n5.xml": [1, "500 471 519", "remote"],
  "mobie-s3/prospr-myosin-zarr.xml": [1, "500 471 519", "remote"],
  "pydantic-fragment/bigstitcher_3.xml": /line 113: <affine> must hold 12/,
  "pydantic-n5-147-tiles-a/bigstitcher_4.xml": [147, "2048 2048 1289", "missing"],
  "pydantic-n5-147-tiles-b/bigstitcher_5.xml": [147, "2048 2048 1289", "missing"],
  "pydantic-n5-15-setups/bigstitcher_0.xml": /setup 1 has no <ViewRegistration>/,
  "pydantic-zarr-v1-a/bigstitcher_1.xml": [15, "14192 10640 28672", "missing"],
  "pydantic-zarr-v1-b/bigstitcher_2.xml": [15, "14192 10640 28672", "remote"],
  "pydantic-zarr-v3/bigstitcher_6.xml": [16, "2048 2048 615", "missing"],
  "spimdata-example/example.xml": /time point 5 of setup 0 has no <ViewRegistration>/,
  "spimdata-timepoint-pattern/example_timepointpattern.xml": /no <ImageLoader>/,
  "ulong-labels/labels-ulong.xml": [1, "100 100 100", "present"],
};

const TILE_COUNTS = {
  "confocal-3x4": 12,
  "itk-10-129": 46,
  "itk-3d-dzz": 96,
  "itk-3d-single-layer": 169,
  "itk-cmu": 20,
  "itk-s200": 306,
  "itk-ti7-odd-names": 324,
};

describe.skipIf(!existsSync(SPIM))("the corpus", () => {
  it("has no XML and no tile configuration besides those below", () => {
    const xmls = readdirSync(SPIM, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".xml"));
    expect(xmls.sort()).toEqual(Object.keys(XMLS).sort());
    expect(readdirSync(join(CORPUS, "tileconfig")).sort()).toEqual(Object.keys(TILE_COUNTS));
  });

  it.each(Object.entries(XMLS))("%s is described", async (name, expected) => {
    if (expected instanceof RegExp) return expect(describeDataset(join(SPIM, name))).rejects.toThrow(expected);
    const { views } = await describeDataset(join(SPIM, name));
    expect([views.length, views[0].size?.join(" "), views[0].voxels]).toEqual(expected);
  });

  it.each(Object.entries(TILE_COUNTS))("%s is described, with %i tiles", async (name, count) => {
    for (const file of ["TileConfiguration.txt", "TileConfiguration.registered.txt"]) {
      const { views } = await describeDataset(join(CORPUS, "tileconfig", name, file));
      expect(views.map(({ voxels }) => voxels)).toEqual(
        Array(count).fill(name.startsWith("itk") ? "missing" : "present"),
      );
    }
  });

  it.each<[string, number[]]>([
    ["bdv-mri-multilevel/mri-stack-multilevel.xml", [40784917]],
    ["bdv-mri-shifted/mri-stack.xml", [40784917]],
    ["labkit-2ch-2t/export.xml", [36, 100, 164, 228]],
    ["mastodon-tiny/tiny-dataset.xml", [0, 0, 0, 0, 0, 0, 0, 0, 0, 0]],
    ["ulong-labels/labels-ulong.xml", [1867000]],
    ["imaris-loader/imaris/volume.xml", [247864493, 247872255, 247942500]],
    ["imaris-loader/imaris/volume.ims", [247864493, 247872255, 247942500]],
    ["mastodon-mitosis-n5-zarr/mitosis_small_n5.xml", [406394762, 534188910, 399638073, 528264505]],
    ["mobie-n5-labels", [50546318]],
    ["mobie-n5-labels-commented-json", [50546318]],
  ])("%s has its sums", async (name, sums) => {
    expect(await perView(join(SPIM, name), sumOf)).toEqual(sums);
  });

  it("the OME-Zarr of a mitosis equals its TIFF, with its XML and without", async () => {
    const tiff = await perView(join(SPIM, MITOSIS, "mitosis-small.tif"), digestOf);
    for (const name of ["mitosis_small_omezarr.xml", "mitosis_small.ome.zarr"]) {
      expect(await perView(join(SPIM, MITOSIS, name), digestOf)).toEqual(tiff);
    }
  });

  it("an HDF5 that does not match its XML is reported", async () => {
    await expect(openDataset(join(SPIM, "mastodon-mamut-pattern"))).rejects.toThrow(
      /128 × 128 × 1 voxels, but .* 151 × 101 × 29/,
    );
  });

  it("a shifted MRI stack in centimetres comes back whole, in its place", async () => {
    const input = join(SPIM, "bdv-mri-shifted/mri-stack-shiftedX.xml");
    const { output, unit } = await fuse({ input, output: join(folder(), "out"), workers: 1 });
    expect(sumOf((await readLevel(output)).data)).toBe(40784917);
    expect({ unit, ...omePlacement(output) }).toEqual({
      unit: "centimeter",
      voxelSize: [1, 1, 10],
      origin: [50, 0, 0],
    });
  });

  it.each(["master", "companion"])("the folder of a multi-file OME-TIFF with a %s is one image", async (name) => {
    expect(await perView(join(CORPUS, "tiff/ome-multifile", name), sumOf)).toEqual([314466]);
  });
});
