import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fuse } from "../../../src/index.js";
import { jobPathsOf } from "../../../src/jobs/state/paths.js";
import { readStatus } from "../../../src/output/state/status.js";
import { verify } from "../../../src/output/state/verify.js";
import { writeDataset } from "../../support/datasets.js";
import { readLevel } from "../../support/outputs.js";
import { scratchFolders } from "../../support/scratch.js";
import { shift } from "../../support/transforms.js";
import { crop, firstDifference, shrink, volume } from "../../support/volumes.js";

const newFolder = scratchFolders();

// fixtures/state/version-1 is this job, stopped on the way. It stands for what users have stored: never write it anew.
test("a job that was stored with version 1 of the state is continued", async () => {
  const whole = volume([520, 260, 2], "uint8", (x, y, z) => 1 + (x >> 4) + 2 * (y >> 4) + 50 * z);
  const views = [0, 240].map((x) => ({ ...crop(whole, [x, 0, 0], [280, 260, 2]), transform: shift(x, 0, 0) }));
  const input = writeDataset(newFolder(), { views, chunk: [280, 260, 2] });
  const output = join(newFolder(), "out.zarr");
  cpSync(new URL("../../../fixtures/state/version-1", import.meta.url), output, { recursive: true });
  const { tasks } = await readStatus(jobPathsOf(output));
  expect(tasks.done).toBeGreaterThan(0);
  expect(tasks.done).toBeLessThan(tasks.total);
  expect((await fuse({ input, output, block: 64 })).tasks).toEqual({ total: tasks.total, resumed: tasks.done });
  expect(firstDifference(await readLevel(output), whole)).toBeUndefined();
  expect(firstDifference(await readLevel(output, { level: 1 }), shrink(whole, [2, 2, 2]))).toBeUndefined();
  expect((await verify(jobPathsOf(output))).ok).toBe(true);
});
