// The command and the library as guests: on a shared machine, under limits, and in another program.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, openSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { openDataset } from "../../src/index.js";
import { crc32c } from "../../src/storage/bytes/checksum.js";
import { settingsFor } from "../../src/storage/remote/aws-settings.js";
import { COMMAND, runCli } from "../support/cli.js";
import { datasetXml, writeDataset } from "../support/datasets.js";
import { writeMosaic } from "../support/jobs.js";
import { readLevel } from "../support/outputs.js";
import { Random } from "../support/random.js";
import { KEYS, setAws } from "../support/s3.js";
import { save, scratchFolders } from "../support/scratch.js";
import { runScript } from "../support/script.js";
import { spark } from "../support/spark.js";
import { noise, volume } from "../support/volumes.js";
import { serveFolder } from "../support/web.js";

const folder = scratchFolders();
const MIB = 2 ** 20;
const view = noise([64, 64, 16], "uint16", new Random(1));

describe("the library", () => {
  it("sets no flag of V8", () => {
    const input = writeDataset(folder(), {
      views: [volume([256, 256, 64], "uint16", (x) => x + 1)],
      compression: "gzip",
    });
    const code = `import { cachedDataVersionTag } from "node:v8";
      import { fuse, openDataset } from "volfuse";
      const flags = cachedDataVersionTag();
      const [view] = (await openDataset(${JSON.stringify(input)})).views;
      await view.read({ min: [0, 0, 0], size: view.size });
      await fuse({ input: ${JSON.stringify(input)}, maxMemory: "300M" });
      console.log(cachedDataVersionTag() === flags, typeof gc);`;
    expect(runScript(folder(), code)).toBe("true undefined\n");
  });

  it("keeps three jobs at once within the memory limit", () => {
    const tile = volume([512, 512, 96], "uint16", (x, y, z) => 1 + ((x * y + z) % 997));
    const input = writeDataset(folder(), { views: [tile], chunk: [128, 128, 32], compression: "gzip" });
    const code = `import { fuse } from "volfuse";
      const jobs = ["a", "b", "c"].map((output) => fuse({ input: ${JSON.stringify(input)}, output, maxMemory: "256M" }));
      console.log(Math.max(...(await Promise.all(jobs)).map(({ peakMemoryBytes }) => peakMemoryBytes)));`;
    expect(Number(runScript(folder(), code))).toBeLessThanOrEqual(256 * MIB);
  });
});

describe("the command", () => {
  it("keeps its memory limit on a shard with four million chunks", async () => {
    const [array, chunk, index] = [folder(), Buffer.alloc(16 ** 3, 7), Buffer.alloc(64 * MIB + 4, 0xff)];
    for (const entry of [0, 128 * 256 + 1])
      index.fill(0, 16 * entry, 16 * entry + 16).writeUInt32LE(chunk.length, 16 * entry + 8);
    index.writeUInt32LE(crc32c(index.subarray(0, -4)), 64 * MIB);
    save(join(array, "c/0/0/0"), Buffer.concat([chunk, index]));
    const bytes = { name: "bytes", configuration: { endian: "little" } };
    const sharding = { chunk_shape: [16, 16, 16], codecs: [bytes], index_codecs: [bytes, { name: "crc32c" }] };
    const metadata = {
      ...{ zarr_format: 3, node_type: "array", shape: [32, 300, 300], data_type: "uint8", fill_value: 0 },
      chunk_grid: { name: "regular", configuration: { chunk_shape: [2048, 4096, 2048] } },
      chunk_key_encoding: { name: "default" },
      codecs: [{ name: "sharding_indexed", configuration: sharding }],
    };
    save(join(array, "zarr.json"), JSON.stringify(metadata));
    const { stdout } = runCli([array, "-o", join(folder(), "out"), "--max-memory", "256M", "--workers", 2, "--json"]);
    const { peakMemoryBytes, output } = JSON.parse(stdout);
    expect(peakMemoryBytes).toBeLessThanOrEqual(256 * MIB);
    expect((await readLevel(output)).data.filter((value) => value === 7)).toHaveLength(2 * 16 ** 3);
  });

  it("runs under a limit of 16 GiB on virtual memory", () => {
    const args = [process.execPath, COMMAND, writeMosaic(folder()), "-o", join(folder(), "out"), "--workers", "4"];
    const { status, stderr } = spawnSync("bash", ["-c", 'ulimit -v 16777216 && exec "$@"', "-", ...args], {
      encoding: "utf8",
    });
    expect(status, stderr).toBe(0);
  });

  it.each(["0/0/0", "3/0/0"])("ends at a second Ctrl-C while the read of chunk %s hangs", async (key) => {
    const input = writeMosaic(folder());
    const chunk = join(dirname(input), "dataset.n5/setup0/timepoint0/s0", key);
    rmSync(chunk);
    execFileSync("mkfifo", [chunk]);
    const child = spawn(process.execPath, [COMMAND, input, "-o", join(folder(), "out")]);
    const ended = once(child, "exit");
    for (const pause of [3000, 300]) await sleep(pause).then(() => child.kill("SIGINT"));
    expect(await ended).toEqual([null, "SIGINT"]);
  });

  it("fails if its result cannot be written, but not on a closed pipe", () => {
    const args = [COMMAND, "info", writeMosaic(folder())];
    expect(spawnSync(process.execPath, args, { stdio: ["ignore", openSync("/dev/full", "w"), "ignore"] }).status).toBe(
      1,
    );
    expect(spawnSync("bash", ["-c", 'set -o pipefail; "$@" | true', "-", process.execPath, ...args]).status).toBe(0);
  });
});

describe("nothing leaks", () => {
  it("to an S3 endpoint that only the dataset names", async () => {
    const seen: string[] = [];
    const { url } = await serveFolder(folder(), {
      before: ({ headers }) => {
        seen.push(JSON.stringify(headers));
        return 403;
      },
    });
    setAws({ ...KEYS, AWS_SESSION_TOKEN: "session-token", AWS_ENDPOINT_URL: undefined });
    const loader = `<ImageLoader format="bdv.n5.s3"><ServiceEndpoint>${url}</ServiceEndpoint><BucketName>b</BucketName><Key>k</Key></ImageLoader>`;
    const input = save(join(folder(), "dataset.xml"), datasetXml({ views: [view] }, loader));
    await expect(openDataset(input)).rejects.toThrow(`AWS_ENDPOINT_URL=${url}`);
    expect([seen.length > 0, /authorization|token|test-key/i.test(seen.join())]).toEqual([true, false]);
  });

  it.each([
    ["https://s3.eu-west-2.amazonaws.com", true],
    ["https://s3.amazonaws.com", true],
    ["http://s3.amazonaws.com", false],
    ["https://s3.amazonaws.com.example.org", false],
    ["https://s3-lab-1.us-east-1.elb.amazonaws.com", false],
  ])("whether %s is Amazon's S3: %s", async (endpoint, isTrusted) => {
    expect(await settingsFor({ bucket: "b", key: "", endpoint })).toMatchObject({ isTrusted });
  });

  it("through a served dataset that names local files", async () => {
    const [home, served] = [dirname(writeDataset(folder(), { views: [view] })), folder()];
    const xml = readFileSync(join(home, "dataset.xml"), "utf8");
    save(join(served, "path.xml"), xml.replace('"relative">dataset.n5', `"absolute">${home}/dataset.n5`));
    save(join(served, "base.xml"), xml.replace('"relative">.<', `"absolute">${home}<`));
    const { url } = await serveFolder(served);
    await expect(openDataset(`${url}/path.xml`)).rejects.toThrow(/names the local file.*--data/);
    await expect(openDataset(`${url}/base.xml`)).rejects.toMatchObject({ code: "MISSING_INPUT" });
    expect((await openDataset(`${url}/path.xml`, { data: home })).views).toHaveLength(1);
  });

  it.each(["hun/ter2", "hun#ter2", "hun?ter2", "12/hunter2", "h@un/ter2"])("of the password %s", (password) => {
    const { status, stdout, stderr } = runCli(["info", `http://me:${password}@127.0.0.1:9/dataset.xml`, "--json"]);
    expect([status, stderr]).toEqual([2, expect.stringContaining("%2F")]);
    expect(stdout + stderr).not.toMatch(/un\b|ter2/);
  });

  it("through the backup of a private XML", async () => {
    const input = writeDataset(folder(), { views: [view] });
    chmodSync(input, 0o600);
    await spark("resave -x", [input]);
    const copies = readdirSync(dirname(input)).filter((name) => name.startsWith("dataset.xml"));
    expect(copies.map((name) => statSync(join(dirname(input), name)).mode & 0o777)).toEqual([0o600, 0o600]);
  });
});
