import { spawn } from "node:child_process";
import { once } from "node:events";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { fuse } from "../../src/index.js";
import { filesUnder, readAll } from "../../src/storage/io/read.js";
import { writeWhole } from "../../src/storage/io/write.js";
import { COMMAND } from "../support/cli.js";
import { SMALL_TASKS, writeMosaic } from "../support/jobs.js";
import { startProxy } from "../support/proxy.js";
import { awsEnvironment, describeWithS3, KEYS, s3Server } from "../support/s3.js";
import { scratchFolders } from "../support/scratch.js";

const newFolder = scratchFolders();

async function contentsOf(folder: string): Promise<Map<string, Buffer>> {
  const contents = new Map<string, Buffer>();
  for await (const { name } of filesUnder(folder))
    contents.set(name, Buffer.from((await readAll(`${folder}/${name}`, 2 ** 24)) ?? []));
  return contents;
}

const image = (contents: Map<string, Buffer>) =>
  Object.fromEntries(
    [...contents].flatMap(([name, bytes]) => (name.startsWith(".volfuse") ? [] : [[name, bytes.toString("base64")]])),
  );

describeWithS3("in a bucket", () => {
  const s3 = s3Server();

  test("parts from S3 to S3, one of them killed, through a proxy that spoils one request in ten", async () => {
    const [xml, input, output, single] = [
      writeMosaic(newFolder()),
      s3.folder(),
      `${s3.folder()}/fused.zarr`,
      join(newFolder(), "fused.zarr"),
    ];
    for (const [name, bytes] of await contentsOf(dirname(xml))) await writeWhole(`${input}/${name}`, "", bytes);
    await fuse({ input: xml, output: single, block: 64, levels: 4 });
    const proxy = await startProxy(s3.endpoint);
    const start = (...args: string[]) =>
      spawn(process.execPath, [COMMAND, ...args], { env: awsEnvironment(proxy.endpoint) });
    const run = async (...args: string[]) => {
      const child = start(...args);
      const [stdout, stderr, [status]] = await Promise.all([
        child.stdout.toArray(),
        child.stderr.toArray(),
        once(child, "close"),
      ]);
      expect(status, stderr.join("")).toBe(0);
      return stdout.join("");
    };
    await run("init", `${input}/dataset.xml`, "-o", output, "--parts=2", ...SMALL_TASKS);
    const victim = start("work", output, "--part=0", "--workers=1");
    const ended = once(victim, "close");
    const isRecord = ({ method, url }) => method === "PUT" && url.includes(".log") && !url.includes("tasks.log");
    await expect.poll(() => proxy.passages.some(isRecord), { timeout: 200_000, interval: 10 }).toBe(true);
    victim.kill("SIGKILL");
    await ended;
    await Promise.all([run("work", output, "--part=1", "--workers=1"), run("work", output, "--part=0", "--threads=1")]);
    await run("finish", output);
    expect(JSON.parse(await run("status", output, "--json"))).toMatchObject({ state: "finished", fraction: 1 });
    await run("verify", output);
    const stored = await contentsOf(output);
    expect(image(stored)).toEqual(image(await contentsOf(single)));
    expect(new Set(proxy.passages.map(({ fault }) => fault)).size).toBe(6);
    expect([...stored.keys()].filter((name) => /run-|parts/.test(name))).toEqual([]);
    expect([...stored.values()].filter((bytes) => Object.values(KEYS).some((key) => bytes.includes(key)))).toEqual([]);
  }, 400_000);
});
