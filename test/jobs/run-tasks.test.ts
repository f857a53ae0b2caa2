import { threadId } from "node:worker_threads";
import { describe, expect, it } from "vitest";
import { runTasks } from "../../src/jobs/workers/run-tasks.js";

const program = new URL("../support/square-worker.mjs", import.meta.url).href;

describe.each([0, 2])("runTasks with %i workers", (workers) => {
  it("returns the result of each task, from the thread that it was promised", async () => {
    const results = [];
    await runTasks({ program, init: 100, workers }, (pool) =>
      pool.forEach([1, 2, 3, 4].values(), async (n) => {
        results[n - 1] = await pool.run(n);
      }),
    );
    expect(results.map(({ value }) => value)).toEqual([101, 104, 109, 116]);
    expect(results.map((result) => result.threadId === threadId)).toEqual(Array(4).fill(workers === 0));
  });

  it("rejects with the first failure, and starts no further task", async () => {
    const items = Array.from({ length: 1000 }, (_, n) => n - 1).values();
    const running = runTasks({ program, init: 0, workers }, (pool) => pool.forEach(items, (n) => pool.run(n)));
    await expect(running).rejects.toThrow("-1 is negative");
    expect(items.next().done).toBe(false);
  });
});
