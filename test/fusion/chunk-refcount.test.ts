import { join } from "node:path";
import { expect, it } from "vitest";
import { configureFetchers, fetcherStats, fuse } from "../../src/index.js";
import { writeDataset } from "../support/datasets.js";
import { Random } from "../support/random.js";
import { scratchFolders } from "../support/scratch.js";
import { chain, shift, turn } from "../support/transforms.js";
import { noise } from "../support/volumes.js";

const folder = scratchFolders();

it.each([0, 0.5, 45, 90])("no chunk of views turned by %s° is dropped before its last task", async (degrees) => {
  const random = new Random(91);
  const views = [0, 1].map((i) => ({
    ...noise([300, 280, 6], "uint16", random),
    transform: chain(shift(250.3 * i, 0.6 * i, 0), turn(2, degrees * (1 + i / 10))),
  }));
  const input = writeDataset(folder(), { views, chunk: [50, 40, 6] });
  configureFetchers({ cacheBytes: 64 * 2 ** 20 + degrees * 2 ** 16 });
  const { decodedBytes, tasks } = await fuse({ input, output: join(folder(), "out.zarr"), block: 32, levels: 1 });
  expect(tasks.total).toBeGreaterThan(4);
  expect(decodedBytes).toBe(2 * 300 * 280 * 6 * 2);
  if (degrees === 0) expect(fetcherStats().cacheBytes).toBeLessThan(decodedBytes / 4);
});
