// Seeded damage to chunks. A reader may miss it where the format has no checksum, but must never fail in another way
// than by naming the file, and must read the next sound chunk as if nothing had happened.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { FuseError } from "../../src/index.js";
import { Scratch } from "../../src/storage/bytes/scratch.js";
import { openArray } from "../../src/storage/formats/array-formats.js";
import { mutated, ROUNDS } from "../support/mutations.js";
import { Random } from "../support/random.js";
import { scratchFolders } from "../support/scratch.js";

const folder = scratchFolders();

describe("damage", () => {
  it.each([
    { what: "a Blosc header", name: "v2-blosc-lz4-1", file: "0.0.0.0.0", range: [0, 24] },
    { what: "Blosc's LZ4", name: "v2-blosc-lz4-1", file: "0.0.0.0.0", range: [20] },
    { what: "Blosc's zstd", name: "v2-blosc-zstd-1", file: "0.0.0.0.0", range: [0, 48] },
    { what: "Blosc's zlib", name: "v2-blosc-zlib-0", file: "0.0.0.0.0", range: [0, 48] },
    // Its low bytes are stored as they are, so only the end is BloscLZ.
    { what: "BloscLZ", name: "v2-blosc-blosclz-1", file: "0.0.0.0.0", range: [-36] },
    { what: "Zarr's LZ4", name: "v2-lz4", file: "0.0.0.0.0", range: [0, 64] },
    { what: "a bit-shuffled Blosc", name: "v2-blosc-blosclz-2", file: "0.0.0.0.0", range: [0, 40] },
    { what: "a stored Blosc", name: "v2-blosc-stored", file: "0.0.0.0.0", range: [0, 16] },
    { what: "a zstd frame", name: "n5-zstd", file: "0/0/0", range: [16, 40] },
    { what: "an N5 header", name: "n5-raw", file: "0/0/0", range: [0, 16] },
    { what: "an N5 header over gzip", name: "n5-gzip", file: "0/0/0", range: [0, 28], isChecked: true },
    { what: "a shard index", name: "v3-sharded-unchecked", file: "c/0/0/0/0/0", range: [-96, -80] },
    { what: "a checked shard index", name: "v3-sharded-hole", file: "c/0/0/0/0/0", range: [-100], isChecked: true },
    {
      what: "the index of a rare shard",
      name: "v3-sharded-transposed",
      file: "c/0/0/0/0/0",
      range: [-100],
      isChecked: true,
    },
  ])("to $what is refused or harmless", async ({ name, file, range, isChecked }) => {
    const path = folder();
    cpSync(join("fixtures/arrays", name), path, { recursive: true });
    const read = async () => {
      const array = await openArray({ format: name.startsWith("n5") ? "n5" : "zarr", path });
      const bytes = await array.readChunk([0, 0, 0], new Scratch());
      return bytes && Buffer.from(bytes);
    };
    const [sound, wanted] = [readFileSync(join(path, file)), (await read()) as Buffer];
    const random = new Random(61);
    let refusals = 0;
    for (let round = 0; round < ROUNDS; round++) {
      writeFileSync(join(path, file), mutated(sound, range, random));
      const outcome = await read().catch((error: unknown) => error);
      if (outcome instanceof Error) {
        expect(outcome, `round ${round}: ${outcome.message}`).toBeInstanceOf(FuseError);
        expect(outcome).toMatchObject({ code: "CORRUPT_DATA", message: expect.stringContaining(join(path, file)) });
        refusals++;
      } else if (isChecked) {
        expect(outcome && wanted.equals(outcome as Buffer), `round ${round}`).toBe(true);
      } else if (outcome) {
        expect(outcome, `round ${round}`).toHaveLength(wanted.length);
      }
    }
    expect(refusals).toBeGreaterThan(ROUNDS / 10);
    writeFileSync(join(path, file), sound);
    expect(await read()).toEqual(wanted);
  });
});
