// Inputs on a server of our own, which answers as a plain web server or a public bucket does, and cannot list.
import { cpSync, existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { openDataset } from "../../src/index.js";
import { describeDataset } from "../../src/loader/info.js";
import { datasetXml, writeDataset, writeN5Array } from "../support/datasets.js";
import { plain, ramp, saveOmeZarr, saveTiff, voxelsOf } from "../support/inputs.js";
import { serve } from "../support/proxy.js";
import { awsEnvironment, setAws } from "../support/s3.js";
import { save, scratchFolders } from "../support/scratch.js";

const folder = scratchFolders();
const views = [ramp(1)];

async function publish(root: string): Promise<{ url: string; requests: string[] }> {
  const requests: string[] = [];
  const url = await serve(({ url: path = "", headers }, response) => {
    requests.push(path);
    const file = join(root, decodeURIComponent(path.split("?")[0]));
    if (!existsSync(file) || !statSync(file).isFile())
      return void response.writeHead(404).end("<Error><Code>NoSuchKey</Code></Error>");
    const bytes = readFileSync(file);
    const [, from, to] = /^bytes=(\d+)-(\d*)$/.exec(headers.range ?? "") ?? [];
    if (!from) return void response.writeHead(200, { "content-length": bytes.length }).end(bytes);
    const part = bytes.subarray(Number(from), to ? Number(to) + 1 : undefined);
    const range = `bytes ${from}-${Number(from) + part.length - 1}/${bytes.length}`;
    response.writeHead(206, { "content-range": range, "content-length": part.length }).end(part);
  });
  setAws(awsEnvironment(url));
  return { url, requests };
}

it.each<[string, (home: string) => unknown]>([
  ["", (home) => writeDataset(home, { views, container: "zarr-3.0" })],
  ["dataset.n5", (home) => writeDataset(home, { views })],
  [
    "dataset.xml",
    (home) => {
      const path = writeDataset(home, { views });
      save(path, readFileSync(path, "utf8").replace('"relative">dataset.n5', '"absolute">C:\\scan\\dataset.n5'));
    },
  ],
  [
    "tiles.txt",
    (home) => [
      saveTiff(join(home, "raw/a #1.tif"), views),
      save(join(home, "tiles.txt"), "dim = 2\nraw\\a #1.tif; ; (0, 0)"),
    ],
  ],
  ["a.tif", (home) => saveTiff(join(home, "a.tif"), views)],
  ["a.ome.zarr/", (home) => saveOmeZarr(join(home, "a.ome.zarr"), { volumes: [views] })],
  ["spark.n5", (home) => writeN5Array(join(home, "spark.n5/ch0tp0/s0"), views[0])],
])("a web server's %j is read", async (name, write) => {
  const root = folder();
  write(join(root, "my scan"));
  const input = `${(await publish(root)).url}/my%20scan/${name}`;
  expect(await voxelsOf(input)).toEqual(views.map(plain));
  expect((await describeDataset(input)).views).toMatchObject([{ voxels: "present" }]);
});

it("HDF5 is read from a web server, and a folder of tiles cannot be", async () => {
  const root = folder();
  cpSync("fixtures/loaders/padded.ims", join(root, "a.ims"));
  const { url } = await publish(root);
  expect(await voxelsOf(`${url}/a.ims`)).toEqual([ramp(0), ramp(1)].map(plain));
  await expect(openDataset(`${url}/tiles`)).rejects.toThrow("the server does not list");
});

const inBucket = (key: string, url: string): string =>
  `<Key>${key}</Key><SigningRegion>us-west-2</SigningRegion><ServiceEndpoint>${url}</ServiceEndpoint>
  <BucketName>lab</BucketName><Authentication>Anonymous</Authentication>`;

it.each<[string, (url: string) => string]>([
  ["bdv.n5.s3", (url) => inBucket("dataset.n5", url)],
  ["ome.zarr.s3", (url) => inBucket("/a.zarr/", url)],
  ["bdv.n5.cloud", () => '<n5 type="absolute">s3://lab/dataset.n5/</n5>'],
  ["bdv.n5.universe", (url) => `<Url>${url}/lab/a.zarr</Url><Dataset>/</Dataset>`],
  [
    "bdv.multimg.zarr",
    () =>
      '<s3bucket>lab</s3bucket><zarr>.</zarr><zgroups><zgroup setup="0" timepoint="0"><path>a.zarr</path></zgroup></zgroups>',
  ],
])("%s in a local XML is described without a request, and then read", async (format, contentFor) => {
  const root = folder();
  writeDataset(join(root, "lab"), { views });
  saveOmeZarr(join(root, "lab/a.zarr"), { volumes: [views] });
  const { url, requests } = await publish(root);
  const loader = `<ImageLoader format="${format}">${contentFor(url)}</ImageLoader>`;
  const path = save(join(folder(), "dataset.xml"), datasetXml({ views }, loader));
  expect(await describeDataset(path)).toMatchObject({ views: [{ voxels: "remote" }], missing: [] });
  expect(await voxelsOf(path, { data: join(root, "lab") })).toEqual(views.map(plain));
  expect(requests).toEqual([]);
  expect(await voxelsOf(path)).toEqual(views.map(plain));
});
