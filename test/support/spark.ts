// BigStitcher-Spark's commands, in this process.

import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { type Report, readCall } from "../../src/bigstitcher/call.js";
import type { SparkCommand } from "../../src/bigstitcher/names.js";
import { createContext } from "../../src/jobs/context.js";
import { type Place, readN5Array, readZarrArray } from "./outputs.js";
import { readDataset as readHdf5Dataset } from "./packed.js";
import type { Volume } from "./volumes.js";

type Words = readonly (string | number | readonly number[])[];

/** A string is split at its spaces, so paths and values that have some go into `words`. It uses one worker. */
export async function spark(line: string, words: Words = []): Promise<Report & { notices: string[] }> {
  const [command, ...args] = [...line.split(" "), ...words.map(String)];
  const call = await readCall(command as SparkCommand, [
    ...(args.includes("--workers") ? [] : ["--workers", "1"]),
    ...args,
  ]);
  if (typeof call === "string") throw new Error("the call asks for help");
  const notices: string[] = [];
  return { ...(await call.run(createContext({ onNotice: (message) => notices.push(message) }))), notices };
}

/** One volume of a container of any storage, read with none of the product's code. */
export function readDataset(container: string, key: string, place: Place = {}): Promise<Volume> {
  if (statSync(container).isFile()) return readHdf5Dataset(container, key);
  const folder = join(container, key);
  return existsSync(join(folder, "attributes.json")) ? readN5Array(folder) : readZarrArray(folder, place);
}
