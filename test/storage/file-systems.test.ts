// File systems that behave as NFS, Lustre, Windows and exFAT do, played by replacing single calls of node:fs.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { afterEach, expect, it, vi } from "vitest";
import { fuse } from "../../src/index.js";
import { isAliveHere, thisProcess } from "../../src/jobs/state/heartbeat.js";
import { readAll } from "../../src/storage/io/read.js";
import { writeWhole } from "../../src/storage/io/write.js";
import { writeDataset } from "../support/datasets.js";
import { ramp } from "../support/inputs.js";
import { save, scratchFolders } from "../support/scratch.js";

const newFolder = scratchFolders();
const failure = (code: string) => () => {
  throw Object.assign(new Error(code), { code });
};

function spyOn(name: string) {
  const spy = vi.spyOn(fs, name as "openSync");
  syncBuiltinESMExports();
  return spy;
}

afterEach(() => {
  vi.restoreAllMocks();
  syncBuiltinESMExports();
});

it.each(["openSync", "fstatSync", "readSync"])("one stale handle in %s passes", async (name) => {
  const file = save(join(newFolder(), "a"), "content");
  const spy = spyOn(name).mockImplementationOnce(failure("ESTALE"));
  expect(Buffer.from((await readAll(file, 100)) ?? []).toString()).toBe("content");
  expect(spy.mock.calls.length).toBeGreaterThan(1);
});

it.each(["ESTALE", "EPERM", "EBUSY"])("one %s of a rename passes", async (code) => {
  const folder = newFolder();
  const spy = spyOn("renameSync").mockImplementationOnce(failure(code));
  await writeWhole(join(folder, "a"), join(folder, "temporary"), "content");
  expect([fs.readFileSync(join(folder, "a"), "utf8"), spy.mock.calls.length]).toEqual(["content", 2]);
});

it("a new file is not renamed across folders on Lustre", async () => {
  const folder = newFolder();
  spyOn("statfsSync").mockReturnValue({ type: 0x0bd00bd0 } as never);
  const rename = spyOn("renameSync");
  await writeWhole(join(folder, "0/0/a"), join(folder, "temporary"), "content");
  expect([fs.readdirSync(folder), fs.readFileSync(join(folder, "0/0/a"), "utf8")]).toEqual([["0"], "content"]);
  expect(rename).not.toHaveBeenCalled();
});

it("an output is written and found again among macOS's files, where the system cannot resolve paths", async () => {
  const [input, output] = [writeDataset(newFolder(), { views: [ramp(0)] }), join(newFolder(), "a.zarr")];
  for (const name of [".DS_Store", "._.DS_Store"]) save(join(output, name), "x");
  vi.spyOn(fs.realpathSync, "native").mockImplementation(failure("EISDIR"));
  expect((await fuse({ input, output })).alreadyFinished).toBe(false);
  expect((await fuse({ input, output })).alreadyFinished).toBe(true);
});

it("without /proc, a living process does not prove that an old heartbeat is its own", () => {
  spyOn("readFileSync").mockImplementation(failure("ENOENT"));
  const beatAt = (updatedAt: number) => ({ ...thisProcess(), updatedAt }) as Parameters<typeof isAliveHere>[0];
  expect([isAliveHere(beatAt(Date.now())), isAliveHere(beatAt(Date.now() - 3_600_000))]).toEqual([true, undefined]);
});
