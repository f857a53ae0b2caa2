// The image loaders of the XML, and finding their files again.
import { cpSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, it } from "vitest";
import { fuse, openDataset } from "../../src/index.js";
import { describeDataset } from "../../src/loader/info.js";
import { readCatalog } from "../../src/loader/read-catalog.js";
import { readWhole } from "../support/arrays.js";
import { datasetXml, type TestView, writeDataset } from "../support/datasets.js";
import { plain, ramp, saveOmeTiff, saveOmeZarr, saveTiff, voxelsOf } from "../support/inputs.js";
import { readLevel } from "../support/outputs.js";
import { Random } from "../support/random.js";
import { save, scratchFolders } from "../support/scratch.js";
import { shift } from "../support/transforms.js";
import { crop, noise, shrink, type Triple, triple, volume } from "../support/volumes.js";

const folder = scratchFolders();
const loader = (format: string, content: string): string => `<ImageLoader format="${format}">${content}</ImageLoader>`;
const xmlIn = (home: string, views: readonly TestView[], element: string, edit = (xml: string) => xml): string =>
  save(join(home, "dataset.xml"), edit(datasetXml({ views }, element)));
const edited = (path: string, from: string | RegExp, to: string): string =>
  save(
    path,
    readFileSync(path, "utf8").replace(from, () => to),
  );

function withFixtures(): string {
  const home = folder();
  cpSync("fixtures/loaders", home, { recursive: true });
  return home;
}

describe("HDF5", () => {
  const hdf5 = (name: string, more = "", format = "bdv.hdf5"): string =>
    loader(format, `<hdf5 type="relative">${name}</hdf5>${more}`);

  it("means uint16 by int16, unless a type is stated", async () => {
    const path = xmlIn(withFixtures(), Array(5).fill(ramp(0)), hdf5("types.h5"));
    const { views } = await openDataset(path);
    expect(views.map(({ dataType }) => dataType)).toEqual(["uint16", "uint16", "int16", "uint8", "float32"]);
    const { size, data } = ramp(2);
    const expected = [data, data, Int16Array.from(data), Uint8Array.from(data), data];
    expect(await voxelsOf(path)).toEqual(expected.map((each) => plain({ size, data: each })));
    expect(plain(await readWhole(views[0], 1))).toEqual(
      plain(volume([3, 2, 3], "uint16", (x, y, z) => 40000 + 2 * x + 14 * y + 40 * z)),
    );
  });

  it("is read from partitions under their mapped ids, and info names one that is missing", async () => {
    const home = withFixtures();
    const partitions = [0, 1].map(
      (
        t,
      ) => `<partition><path type="absolute">D:\\old\\part-${t}.h5</path><timepoints>${t}</timepoints><setups>0</setups>
        <timepointsMapped>0</timepointsMapped><setupsMapped>5</setupsMapped></partition>`,
    );
    const views = [0, 1].map((timepoint) => ({ ...ramp(timepoint + 1), setup: 0, timepoint }));
    const path = xmlIn(home, views, hdf5("master.h5", partitions.join("")));
    expect(await voxelsOf(path)).toEqual(views.map(plain));
    rmSync(join(home, "part-1.h5"));
    expect(await describeDataset(path)).toMatchObject({
      missing: ["D:\\old\\part-1.h5"],
      views: [{ voxels: "present" }, { voxels: "missing" }],
    });
  });

  it("of Imaris loses its padding, and setups without attributes are its channels", async () => {
    const views = [ramp(0), ramp(1)];
    const path = xmlIn(withFixtures(), views, hdf5("padded.ims", "", "bdv.imaris"), (xml) =>
      xml.replace(/<attributes>.*<\/attributes>/g, ""),
    );
    expect(await voxelsOf(path)).toEqual(views.map(plain));
    const opened = (await openDataset(path)).views;
    expect(opened.map(({ channel }) => channel)).toEqual([0, 1]);
    expect(opened[1].levels[1]).toMatchObject({ size: [3, 2, 3], factors: [2, 2, 1] });
  });

  it("of another size than the XML says is reported", async () => {
    const path = xmlIn(withFixtures(), [ramp(0, [6, 5, 4])], hdf5("types.h5"));
    await expect(openDataset(path)).rejects.toThrow(
      /types\.h5\/t00000\/s00\/0\/cells: it has 6 × 5 × 3 voxels, but .* 6 × 5 × 4/,
    );
  });
});

const mapping = (setup: number, timepoint: number, file: string, series = 0, channel = 0): string =>
  `<FileMapping view_setup="${setup}" timepoint="${timepoint}" series="${series}" channel="${channel}"><file type="relative">${file}</file></FileMapping>`;
const fileMap = (mappings: string[], grouped = false, format = "filemap2"): string =>
  loader(`spimreconstruction.${format}`, `<ZGrouped>${grouped}</ZGrouped><files>${mappings.join("")}</files>`);
const stack = (pattern: string, layouts = "", kind = "loci"): string =>
  loader(
    `spimreconstruction.stack.${kind}`,
    `<imagedirectory type="relative">raw</imagedirectory><filePattern>${pattern}</filePattern>${layouts}`,
  );
const savePlanes = (home: string, name: (z: number) => string, source = ramp(1)): unknown =>
  [0, 1, 2].map((z) => saveTiff(join(home, name(z)), [crop(source, [0, 0, z], [6, 5, 1])]));

describe("files", () => {
  it.each(["filemap2", "filelist"])("%s picks a series, a channel and a time point", async (format) => {
    const home = folder();
    const volumesFrom = (first: number) => [0, 2].map((t) => [ramp(first + t), ramp(first + t + 1)]);
    saveOmeTiff(join(home, "all #1.ome.tif"), [{ volumes: volumesFrom(0) }, { volumes: volumesFrom(4) }]);
    const views = [0, 1].flatMap((timepoint) =>
      [5, 0].map((first, setup) => ({ ...ramp(first + 2 * timepoint), setup, timepoint })),
    );
    const mappings = views.map(({ setup, timepoint }) =>
      mapping(setup, timepoint, "all #1.ome.tif", 1 - setup, 1 - setup),
    );
    const path = xmlIn(home, views, fileMap(mappings, false, format));
    expect(await voxelsOf(path)).toEqual(views.map(plain));
    await expect(openDataset(edited(path, 'channel="1"', 'channel="2"'))).rejects.toThrow(
      /it has 2 channels .* channel 2/,
    );
  });

  it("with one time point each are read from their start, whatever its id", async () => {
    const home = folder();
    const views = [18, 30].map((timepoint) => ({ ...ramp(timepoint), setup: 0, timepoint }));
    for (const view of views) saveTiff(join(home, `t${view.timepoint}.tif`), [view]);
    const path = xmlIn(home, views, fileMap([30, 18].map((t) => mapping(0, t, `T${t}.TIF`))));
    expect(await voxelsOf(path)).toEqual(views.map(plain));
  });

  it("that are grouped are stacked along z, also after a move", async () => {
    const home = folder();
    savePlanes(home, (z) => `raw/a_z0${z}.tif`);
    const path = xmlIn(home, [ramp(1)], fileMap([mapping(0, 0, "E:\\scan\\raw\\a_z&lt;00-02&gt;.tif")], true));
    expect(await voxelsOf(path)).toEqual([plain(ramp(1))]);
    rmSync(join(home, "raw/a_z01.tif"));
    expect((await describeDataset(path)).missing).toEqual([join(home, "raw/a_z01.tif")]);
  });

  it.each(["ij", "loci"])(
    "stack.%s fills its pattern with padded names, and takes the alternative that exists",
    async (kind) => {
      const home = folder();
      const views = [0, 1].map((angle) => ({ ...ramp(angle), angle, timepoint: 7 }));
      saveTiff(join(home, "raw/TL007_A0.tif"), [views[0]]);
      saveTiff(join(home, "raw/TL7_A45.tiff"), [views[1]]);
      const path = xmlIn(home, views, stack("TL{ttt}_A{a}.tif;TL{t}_A{a}.tiff", "", kind), (xml) =>
        xml.replace("<Angle><id>1</id><name>1", "<Angle><id>1</id><name>45"),
      );
      expect(await voxelsOf(path)).toEqual(views.map(plain));
    },
  );

  it("whose slices ImageJ calls frames are read as deep as the XML says", async () => {
    const home = folder();
    saveTiff(join(home, "raw/a.tif"), [ramp(1)], "ImageJ=1.53\nimages=3\nframes=3\n");
    for (const element of [stack("a.tif", "", "ij"), fileMap([mapping(0, 0, "raw/a.tif")])]) {
      expect(await voxelsOf(xmlIn(home, [ramp(1)], element))).toEqual([plain(ramp(1))]);
    }
  });

  it("a stack may hold its channels, or be a folder of planes", async () => {
    const home = folder();
    const views = [0, 1].map((channel) => ({ ...ramp(channel), channel }));
    saveOmeTiff(join(home, "raw/both.tif"), [{ volumes: [views] }]);
    expect(await voxelsOf(xmlIn(home, views, stack("both.tif", "<layoutChannels>2</layoutChannels>")))).toEqual(
      views.map(plain),
    );
    savePlanes(home, (z) => `raw/c0/img${z + 9}.tif`);
    expect(await voxelsOf(xmlIn(home, [ramp(1)], stack("c{c}")))).toEqual([plain(ramp(1))]);
  });

  it.each([
    [
      fileMap([mapping(0, 0, "scan.oir")]),
      /scan\.oir: Olympus OIR files are not supported.*Resave Dataset.*keeps the registration/,
    ],
    [stack("x{x}.DV"), /x0\.DV: DeltaVision.*Resave Dataset/],
    [loader("spimreconstruction.slidebook6", ""), /"spimreconstruction\.slidebook6" is not supported.*Resave Dataset/],
  ])("of vendors are named, and their datasets still described", async (element, message) => {
    const path = xmlIn(folder(), [ramp(0)], element);
    await expect(openDataset(path)).rejects.toMatchObject({
      code: "UNSUPPORTED",
      message: expect.stringMatching(message),
    });
    expect((await describeDataset(path)).views).toMatchObject([{ size: [6, 5, 3] }]);
  });
});

describe("one OME-Zarr for all views", () => {
  it.each([
    loader("bdv.n5.universe", '<Url type="relative">all</Url><Dataset>/image.zarr</Dataset>'),
    loader("bdv.ome.zarr", '<ome.zarr type="relative">all/image.zarr</ome.zarr>'),
    loader(
      "bdv.multimg.zarr",
      `<zarr>all</zarr><zgroups>${[0, 1, 2, 3].map((i) => `<zgroup setup="${i % 2}" tp="${i >> 1}" path="image.zarr" indicies="${i % 2} ${i >> 1}"/>`).join("")}</zgroups>`,
    ),
  ])("%s", async (element) => {
    const home = folder();
    const views = [0, 1, 2, 3].map((i) => ({ ...ramp(i), setup: i % 2, channel: i % 2, timepoint: i >> 1 }));
    saveOmeZarr(join(home, "all/image.zarr"), { volumes: [views.slice(0, 2), views.slice(2)] });
    expect(await voxelsOf(xmlIn(home, views, element))).toEqual(views.map(plain));
  });
});

describe("a split view", () => {
  const whole = noise([21, 12, 7], "uint16", new Random(5));
  type Box = readonly [min: Triple, size: Triple];
  const HALVES: Box[] = [
    [
      [0, 0, 0],
      [13, 12, 7],
    ],
    [
      [10, 0, 0],
      [11, 12, 7],
    ],
  ];

  /** Wraps the dataset at `path` in a loader that splits its setup 0. */
  function split(path: string, boxes: readonly Box[]): string {
    const [sequence, inner] =
      /<SequenceDescription>\s*(<ImageLoader.*<\/ImageLoader>).*<\/SequenceDescription>/s.exec(
        readFileSync(path, "utf8"),
      ) ?? [];
    const definitions = boxes.map(
      ([min, size], id) => `<SetupIdDefinition><NewId>${id}</NewId><OldId>0</OldId><min>${min.join(" ")}</min>
        <max>${triple((axis) => min[axis] + size[axis] - 1).join(" ")}</max></SetupIdDefinition>`,
    );
    const views = boxes.map(([min, size]) => ({ ...ramp(0, size), transform: shift(...min) }));
    const element = loader("split.viewerimgloader", `${inner}${sequence}<SetupIds>${definitions.join("")}</SetupIds>`);
    return save(path, datasetXml({ views }, element));
  }
  const original = (): string =>
    writeDataset(folder(), {
      views: [whole],
      chunk: [8, 8, 4],
      pyramid: [
        [2, 2, 1],
        [4, 4, 1],
      ],
    });

  it("keeps its last voxel, and has only the levels that begin where it does", async () => {
    const path = split(original(), HALVES);
    expect(await voxelsOf(path)).toEqual(HALVES.map((box) => plain(crop(whole, ...box))));
    const { views } = await openDataset(path);
    expect(views.map(({ levels }) => levels.length)).toEqual([3, 2]);
    expect(plain(await readWhole(views[1], 1))).toEqual(plain(crop(shrink(whole, [2, 2, 1]), [5, 0, 0], [5, 6, 7])));
  });

  it("fuses into the whole again", async () => {
    const input = split(original(), HALVES);
    const { output } = await fuse({ input, output: join(folder(), "out"), workers: 1, threads: 1 });
    expect(plain(await readLevel(output))).toEqual(plain(whole));
  });

  it("may be split again, and keeps the flat field of the whole", async () => {
    const path = original();
    const n5 = /<ImageLoader.*<\/ImageLoader>/.exec(readFileSync(path, "utf8"))?.[0] as string;
    const bright = save(join(path, "../bright.tif"), "");
    edited(
      path,
      n5,
      `<ImageLoader format="spimreconstruction.wrapped.flatfield.multiresolution" Active="true" Cached="true">
      <WrappedImgLoader>${n5}</WrappedImgLoader><FlatFields><FlatField Timepoint="0" ViewSetup="0">
      <BrightImg type="absolute">/gone/bright.tif</BrightImg></FlatField></FlatFields></ImageLoader>`,
    );
    split(
      split(path, [
        [
          [3, 1, 2],
          [15, 9, 4],
        ],
      ]),
      [
        [
          [4, 2, 1],
          [9, 5, 3],
        ],
      ],
    );
    expect(await voxelsOf(path)).toEqual([plain(crop(whole, [7, 3, 3], [9, 5, 3]))]);
    const { images, views } = await readCatalog(path);
    expect(images.flatFieldOf?.(views[0])).toEqual({
      active: true,
      bright,
      piece: { min: [7, 3, 3], size: [9, 5, 3], wholeSize: whole.size },
    });
  });

  it("that reaches past its array is reported", async () => {
    await expect(
      openDataset(
        split(original(), [
          [
            [10, 0, 0],
            [12, 12, 7],
          ],
        ]),
      ),
    ).rejects.toThrow(/21 × 12 × 7 voxels, but .* cuts 12 × 12 × 7/);
  });
});

describe("moved data", () => {
  const RELATIVE = '<n5 type="relative">dataset.n5</n5>';
  const views = [ramp(1)];

  it.each([
    "/nrs/lab/scan 1/dataset.n5",
    "C:\\Users\\me\\Scan\\DATASET.N5",
    "\\\\server\\share\\dataset.n5\\",
    "file:/D:/scan%201/dataset.n5/",
    "../../elsewhere/dataset.n5",
  ])("at %s is found beside the XML, with a notice", async (stated) => {
    const path = edited(writeDataset(folder(), { views }), RELATIVE, `<n5 type="absolute">${stated}</n5>`);
    expect(await voxelsOf(path)).toEqual(views.map(plain));
    expect((await openDataset(path)).notices).toEqual([
      expect.stringContaining(`${join(path, "../dataset.n5")} is read instead`),
    ]);
  });

  it("is found under a base path of another machine", async () => {
    const path = edited(writeDataset(folder(), { views }), '"relative">.<', '"absolute">F:\\scan<');
    const notices: string[] = [];
    await fuse({ input: path, output: join(folder(), "out"), workers: 1, onNotice: (text) => notices.push(text) });
    expect(notices[0]).toContain("There is no folder F:\\scan");
  });

  it("is not looked for where the stated path exists", async () => {
    const [there, here] = [folder(), folder()];
    writeDataset(there, { views: [ramp(2)] });
    const path = edited(writeDataset(here, { views }), RELATIVE, `<n5>${pathToFileURL(there)}/dataset.n5</n5>`);
    expect(await voxelsOf(path)).toEqual([plain(ramp(2))]);
    expect((await openDataset(path)).notices).toEqual([]);
  });

  it("is where `data` says, given as the container, its folder, or under a new name", async () => {
    const there = folder();
    writeDataset(there, { views: [ramp(2)] });
    const path = writeDataset(folder(), { views });
    for (const data of [there, join(there, "dataset.n5")])
      expect(await voxelsOf(path, { data })).toEqual([plain(ramp(2))]);
    renameSync(join(there, "dataset.n5"), join(there, "renamed"));
    const { output } = await fuse({
      input: path,
      data: join(there, "renamed"),
      output: join(folder(), "out"),
      workers: 1,
    });
    expect(plain(await readLevel(output))).toEqual(plain(ramp(2)));
    await expect(openDataset(path, { data: join(there, "nowhere") })).rejects.toThrow(/nowhere: it does not exist/);
  });

  it("never makes one file of two that have the same name", async () => {
    const home = folder();
    saveTiff(join(home, "left/stack.tif"), [ramp(0)]);
    saveTiff(join(home, "stack.tif"), [ramp(0)]);
    const path = xmlIn(
      home,
      [ramp(0), ramp(1)],
      fileMap(["left", "right"].map((side, i) => mapping(i, 0, `/old/${side}/stack.tif`))),
    );
    expect((await describeDataset(path)).missing).toEqual(["/old/right/stack.tif"]);
  });

  it("of a tile configuration is found too", async () => {
    const home = folder();
    saveTiff(join(home, "tiles/a.tif"), [ramp(1)]);
    const text = "dim = 3\nD:\\scan\\tiles\\a.tif; ; (0, 0, 0)";
    expect(await voxelsOf(save(join(home, "TileConfiguration.txt"), text))).toEqual(views.map(plain));
    expect(await voxelsOf(save(join(home, "notes/t.txt"), text), { data: join(home, "tiles") })).toEqual(
      views.map(plain),
    );
  });
});
