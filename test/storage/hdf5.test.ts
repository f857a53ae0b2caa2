// Files that h5py wrote: see fixtures/hdf5/generate.py.
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, it } from "vitest";
import { FuseError } from "../../src/index.js";
import type { ArrayAddress } from "../../src/storage/array/chunked-array.js";
import { Scratch } from "../../src/storage/bytes/scratch.js";
import { openArray } from "../../src/storage/formats/array-formats.js";
import { openHdf5 } from "../../src/storage/hdf5/objects.js";
import { readArray } from "../support/arrays.js";
import { mutated, ROUNDS } from "../support/mutations.js";
import { Random } from "../support/random.js";
import { save, scratchFolders } from "../support/scratch.js";
import { crop, firstDifference, type TypeName, typeOf, type Volume, volume } from "../support/volumes.js";

const FIXTURES = resolve("fixtures/hdf5");
const CORPUS = resolve("../shared/corpus/spimdata");
const folder = scratchFolders();
const at = (file: string, dataset: string, more?: Partial<ArrayAddress>): ArrayAddress => ({
  format: "hdf5",
  path: resolve(FIXTURES, file),
  dataset,
  ...more,
});

function wanted(type: TypeName, isHoled = false): Volume {
  return volume([21, 13, 5], type, (x, y, z) => {
    const n = Math.floor(x / 2) + 11 * y + 150 * z;
    if (isHoled && x >= 16) return 258;
    if (type.startsWith("uint")) return type === "uint8" ? n % 251 : n * 80;
    return type.startsWith("int") ? 100 - (n % 199) : n / 4 - 9;
  });
}

describe("datasets", () => {
  it.each([
    ["old.h5", 21],
    ["new.h5", 20],
    ["newest.h5", 3],
  ])("of %s hold what was written, in every layout, index and filter", async (file, count) => {
    const names = (await (await (await openHdf5(join(FIXTURES, file))).get("arrays"))?.names()) ?? [];
    expect(names).toHaveLength(count);
    for (const name of names) {
      const found = await readArray(at(file, `arrays/${name}`));
      expect(firstDifference(found, wanted(typeOf(found.data), name === "hole")), name).toBeUndefined();
    }
  });

  it("take int16 for uint16 where that is asked, and are cut to a stated size", async () => {
    const found = await readArray(at("old.h5", "as-int16", { unsigned: "uint16", crop: [20, 9, 5] }));
    expect(found.data.some((value) => value > 32767)).toBe(true);
    expect(firstDifference(found, crop(wanted("uint16"), [0, 0, 0], [20, 9, 5]))).toBeUndefined();
    await expect(openArray(at("old.h5", "as-int16", { crop: [22, 9, 5] }))).rejects.toThrow(
      "fewer than the 22 × 9 × 5",
    );
  });

  it.each(["old.h5", "new.h5"])("of %s that were never written are their fill value", async (file) => {
    expect(new Set((await readArray(at(file, "never-written"))).data)).toEqual(new Set([7]));
  });

  it("find the few chunks that a long extensible array has", async () => {
    const { layout, readChunk } = await openArray(at("new.h5", "sparse"));
    const depth = layout.chunkSize[2];
    const voxel = async (z: number) =>
      (await readChunk([0, 0, Math.floor(z / depth)], new Scratch()))?.[z % depth] ?? 0;
    for (const z of [0, 3, 4, 300, 5000, 139_999]) expect(await voxel(z)).toBe((z % 250) + 1);
    for (const z of [1, 301, 4000, 70_000, 132_000, 139_998]) expect(await voxel(z)).toBe(0);
  });

  it.each(["B3D", "compound", "raw files", "floats", "virtual"])("are refused by name: %s", async (name) => {
    const refusal = { code: "UNSUPPORTED", message: expect.stringMatching(`new.h5: /refused/${name}.*${name}`) };
    await expect(openArray(at("new.h5", `refused/${name}`))).rejects.toMatchObject(refusal);
  });
});

describe.each(["old.h5", "new.h5"])("the objects of %s", (file) => {
  const open = () => openHdf5(join(FIXTURES, file));

  it("are found among many, and only if they exist", async () => {
    const root = await open();
    const names = Array.from({ length: 150 }, (_, i) => `s${String(i).padStart(2, "0")}`).sort();
    expect(await (await root.get("crowd"))?.names()).toEqual(names);
    for (const name of names) expect(await (await root.get(`crowd/${name}`))?.shape()).toEqual([2, 3]);
    for (const name of ["a", "s", "s1000", "z", "s00/x"]) expect(await root.get(`crowd/${name}`)).toBeUndefined();
    await expect(openArray(at(file, "crowd/s150"))).rejects.toMatchObject({ code: "MISSING_INPUT" });
  });

  it("give their numbers and attributes", async () => {
    const table = await (await open()).get("table");
    expect(await table?.numbers()).toEqual([1, 1, 1, 2, 2, 1.5]);
    expect(Object.fromEntries((await table?.attributes()) ?? [])).toEqual({
      ...{ letters: "0.5 µm", fixed: "uint16", variable: "größe", texts: ["a", "", "bc"], long: "x".repeat(5000) },
      ...{ scalar: [-3], list: [1.5, 2], flag: [1] },
    });
  });

  it("are reached through links, also from another machine", async () => {
    for (const name of ["soft", "links/beside", "links/moved"]) {
      expect(firstDifference(await readArray(at(file, name)), wanted("uint16")), name).toBeUndefined();
    }
    const lost = join(FIXTURES, "lost.h5");
    expect(await (await (await open()).get("links"))?.link("lost")).toEqual({ file: lost, target: "/cells" });
    await expect(openArray(at(file, "links/lost"))).rejects.toThrow(`${lost}: the HDF5 file does not exist`);
    await expect(openArray(at(file, "circle"))).rejects.toThrow("leads in a circle");
  });
});

describe("files", () => {
  it("are read anew when a partition is replaced or lost", async () => {
    const root = folder();
    cpSync(FIXTURES, root, { recursive: true });
    const [address, part] = [at(join(root, "old.h5"), "links/beside"), join(root, "part.h5")];
    await readArray(address);
    writeFileSync(part, readFileSync(part).subarray(0, -1));
    await expect(openArray(address)).rejects.toThrow(/part.h5: it has \d+ of its \d+ bytes/);
    rmSync(part);
    await expect(openArray(address)).rejects.toMatchObject({ code: "MISSING_INPUT" });
  });

  it("of another kind are named", async () => {
    await expect(openHdf5(save(join(folder(), "a.h5"), "text ".repeat(999)))).rejects.toThrow("not an HDF5 file");
  });

  it.skipIf(!existsSync(CORPUS)).each([
    ["bdv-mri-multilevel/mri-stack-multilevel.h5", "t00000/s00/0/cells", 163148300],
    ["bdv-mri-shifted/mri-stack.h5", "t00000/s00/0/cells", 163148300],
    ["imaris-loader/imaris/volume.ims", "DataSet/ResolutionLevel 0/TimePoint 1/Channel 0/Data", 991487751],
    ["ulong-labels/labels-ulong.h5", "t00000/s00/1/cells", 933485],
  ])("%s: %s has the weighted sum that h5py finds", async (file, dataset, sum) => {
    const { data } = await readArray(at(join(CORPUS, file), dataset));
    expect((data as Uint8Array).reduce((total, value, i) => total + value * (1 + (i % 7)), 0)).toBe(sum);
  });
});

// The checksums of the newer structures, and of deflate, leave no damage unnoticed. The older structures have none.
describe("damage", () => {
  it.each([
    { file: "part.h5", names: ["cells"], isChecked: false },
    {
      file: "old.h5",
      names: ["arrays/scale-offset-int16", "arrays/lzf", "arrays/filter-32004", "soft"],
      isChecked: false,
    },
    { file: "new.h5", names: ["arrays/checked", "arrays/growing-twice-gzip", "arrays/hole"], isChecked: true },
    { file: "newest.h5", names: ["arrays/fixed", "arrays/growing", "arrays/growing-twice"], isChecked: true },
  ])("to $file is refused or harmless", async ({ file, names, isChecked }) => {
    const [root, sound, random] = [folder(), readFileSync(join(FIXTURES, file)), new Random(71)];
    const readAll = async (path: string): Promise<Volume[]> => {
      const table = await (await openHdf5(path)).get("crowd/s77");
      await table?.attributes();
      await table?.numbers();
      const volumes: Volume[] = [];
      for (const name of names) volumes.push(await readArray(at(path, name), 8));
      return volumes;
    };
    const right = await readAll(join(FIXTURES, file));
    // Most bytes are padding or of other datasets, so damage goes near a signature, or to the header before it.
    const marks = [
      ...sound.toString("latin1").matchAll(/HDF|TREE|SNOD|HEAP|OHDR|OCHK|BT[A-Z]{2}|[EF][AHR][A-Z]{2}/g),
    ].map(({ index }) => index);
    let refusals = 0;
    for (let round = 0; round < ROUNDS; round++) {
      let bytes: Buffer = sound;
      for (let hits = Math.ceil(sound.length / 20_000); hits > 0 && bytes.length === sound.length; hits--) {
        const from = Math.min(sound.length - 96, Math.max(0, random.pick(marks) - random.pick([0, 0, 96, 192, 272])));
        bytes = mutated(bytes, [from, from + 96], random);
      }
      const path = save(join(root, `${round}.h5`), bytes);
      const outcome = await readAll(path).catch((error: Error) => error);
      if (outcome instanceof Error) {
        expect(outcome, `round ${round}: ${outcome.stack}`).toBeInstanceOf(FuseError);
        expect(outcome.message).toContain(path);
        refusals++;
      } else if (isChecked) {
        expect(outcome.map((found, i) => firstDifference(found, right[i])).filter(Boolean), `round ${round}`).toEqual(
          [],
        );
      }
      rmSync(path);
    }
    expect(refusals).toBeGreaterThan(ROUNDS / 10);
  });
});
