// Other projects' test data, where a copy lies beside the checkout.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import sharp from "sharp";
import { describe, expect, it } from "vitest";
import { openDataset } from "../../src/index.js";
import type { ArrayAddress } from "../../src/storage/array/chunked-array.js";
import { Scratch } from "../../src/storage/bytes/scratch.js";
import { type CodecName, decodeExactly } from "../../src/storage/codecs/registry.js";
import { openArray } from "../../src/storage/formats/array-formats.js";
import { readArray, readAsView, readWhole } from "../support/arrays.js";
import { readN5Array } from "../support/outputs.js";
import { readJson, scratchFolders } from "../support/scratch.js";
import { firstDifference, typeOf, type Volume, volume } from "../support/volumes.js";

const CORPUS = resolve("../shared/corpus");
const ARRAYS = join(CORPUS, "arrays");
const folder = scratchFolders();
const read = (name: string, rank?: number): Promise<Volume> => readAsView(folder(), join(ARRAYS, name), { rank });
const sum = ({ data }: Volume): number => Array.from(data).reduce((a, b) => a + b);

/** See fixtures/corpus/generate.py. */
const ANSWERS: Record<string, [type: string, sizes: number[], sum: number]> = readJson("fixtures/corpus/answers.json");
const REFUSED = /pcodec|zfpy|fixedscaleoffset/;
const READ_AS: Record<string, string> = { bool: "uint8", float16: "float32" };

function addressOf(name: string): ArrayAddress {
  return { format: name.startsWith("tiff") ? "tiff" : name.includes(".n5") ? "n5" : "zarr", path: join(CORPUS, name) };
}

function npyBytes(path: string): Buffer {
  const file = readFileSync(path);
  return file.subarray(10 + file.readUInt16LE(8));
}

describe.skipIf(!existsSync(ARRAYS))("the corpus", () => {
  it.each(["blosc", "gzip", "zstd", "single_chunk", "even_chunk", "uneven_chunk_padded", "uneven_chunk_truncated"])(
    "zarrs-n5/%s equals raw.npy",
    async (name) => {
      const bytes = npyBytes(join(ARRAYS, "zarrs-n5/raw.npy"));
      const wanted = volume([256, 128, 1], "float32", (x, y) => bytes.readFloatLE(4 * (128 * x + y)));
      expect(firstDifference(await read(`zarrs-n5/${name}.n5`), wanted)).toBeUndefined();
    },
  );

  it.each(["1.5.0", "2.5.1", "3.1.3"])("N5 %s has blocks of 0, 1, 2 and 3", async (version) => {
    const wanted = volume([7, 5, 1], "uint8", (x, y) => Math.floor(x / 5) + 2 * Math.floor(y / 4));
    expect(firstDifference(await read(`n5-java-old-versions/backward/data-${version}.n5/raw`), wanted)).toBeUndefined();
  });

  it.each(["n5-java.n5/raw", "n5-java.n5/lz4", "zarr.n5/gzip", "zarr.zr/zlib", "zarr.zr/blosc", "z5py.zr/blosc"])(
    "zarr-implementations/%s equals the reference image",
    async (name) => {
      const data = new Uint8Array(
        await sharp(join(ARRAYS, "zarr-implementations/reference_image.png")).raw().toBuffer(),
      );
      expect(
        firstDifference(await read(`zarr-implementations/${name}`, 3), { size: [3, 512, 512], data }),
      ).toBeUndefined();
    },
  );

  it.each([
    ...["none_C", "none_F", "gzip_C", "zstd_C", "blosc_C", "blosc_F"].map((name) => `v2/array_${name}`),
    ...["none", "none_transpose", "gzip", "zstd", "blosc", "blosc_transpose"].map((name) => `v3/array_${name}`),
    ...["none", "gzip", "zlib", "zstd", "blosc"].map((name) => `v3_zarr_python/array_${name}`),
  ])("zarrs-codecs/%s counts from 0 to 99", async (name) => {
    const wanted = volume([10, 10, 1], "float32", (x, y) => x + 10 * y);
    expect(firstDifference(await read(`zarrs-codecs/${name}.zarr`, 2), wanted)).toBeUndefined();
  });

  it.each(Object.keys(ANSWERS).filter((name) => !REFUSED.test(name)))(
    "%s has the voxels that Python finds",
    async (name) => {
      const [type, [timepoints, channels, ...size], wanted] = ANSWERS[name];
      let [total, index] = [0, 0];
      for (let timepoint = 0; timepoint < timepoints; timepoint++) {
        for (let channel = 0; channel < channels; channel++) {
          const found = await readArray({ ...addressOf(name), channel, timepoint });
          expect([typeOf(found.data), found.size]).toEqual([READ_AS[type] ?? type, size.toReversed()]);
          for (const value of found.data) total += value * (1 + (index++ % 7));
        }
      }
      expect(total).toBe(wanted);
    },
  );

  it("has no other arrays but those that are refused by name, and two that have tests of their own", async () => {
    const files = readdirSync(ARRAYS, { recursive: true, encoding: "utf8" }).map((name) => join("arrays", name));
    const documents = files.filter((name) => /(\.zarray|(zarr|attributes)\.json)$/.test(name));
    const arrays = documents.filter((name) => ["shape", "dimensions"].some((key) => key in readJson(CORPUS, name)));
    const others = new Set(
      arrays.map(dirname).filter((name) => (REFUSED.test(name) || !(name in ANSWERS)) && !/1\.5\.0|n5\/lz4/.test(name)),
    );
    expect(others.size).toBe(20);
    for (const name of others) {
      const feature = REFUSED.exec(name)?.[0] ?? /type "(string|[|<>][SUO]\d*)"/;
      await expect(openArray(addressOf(name)), name).rejects.toMatchObject({
        code: "UNSUPPORTED",
        message: expect.stringMatching(feature),
      });
    }
  });

  it.each(["0.4", "0.5"])("Neuroglancer's OME-Zarr %s sums to 4950", async (version) => {
    expect(sum(await read(`neuroglancer-zarr/ome_zarr/simple_${version}/scale0/image`, 2))).toBe(4950);
  });

  it("MoBIE's labels equal what the tests' own reader finds", async () => {
    const root = join(CORPUS, "spimdata/mobie-n5-labels");
    const files = readdirSync(root, { recursive: true, encoding: "utf8" });
    const [xml, level] = [/\.xml$/, /timepoint0\/s1$/].map((name) => join(root, files.find((f) => name.test(f)) ?? ""));
    const { views } = await openDataset(xml);
    expect(firstDifference(await readWhole(views[0], 1), await readN5Array(level))).toBeUndefined();
  });

  it.each(["blosc", "zstd", "gzip", "zlib", "lz4", "bz2", "lzma"])(
    "numcodecs' %s streams decode to their arrays",
    async (name) => {
      const root = join(ARRAYS, "numcodecs-streams", name);
      const codec = ({ zlib: "gzip", lz4: "zarr-lz4", bz2: "bzip2", lzma: "xz" }[name] ?? name) as CodecName;
      const settings = readdirSync(root).filter((entry) => entry.startsWith("codec."));
      expect(settings.length).toBeGreaterThan(2);
      // Format 3 of lzma is a stream without the xz container, which is not read.
      for (const setting of settings.filter((entry) => readJson(root, entry, "config.json").format !== 3)) {
        for (const array of ["00", "01", "02", "03"]) {
          const [path, wanted] = [
            join(root, setting, `encoded.${array}.dat`),
            npyBytes(join(root, `array.${array}.npy`)),
          ];
          expect(
            wanted.equals(await decodeExactly(codec, path, readFileSync(path), wanted.length, new Scratch())),
            path,
          ).toBe(true);
        }
      }
    },
  );
});
