// A worker program for the tests of runTasks.
import { threadId } from "node:worker_threads";

export async function start(offset) {
  return async (n) => {
    if (n < 0) throw new Error(`${n} is negative`);
    return { value: offset + n * n, threadId };
  };
}
