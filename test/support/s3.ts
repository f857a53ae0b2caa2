// A real S3 server for a test file: SeaweedFS, on free ports of the loopback address.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe } from "vitest";
import { removeFile, writeWhole } from "../../src/storage/io/write.js";
import { send } from "../../src/storage/remote/endpoints.js";
import { freePorts } from "./ports.js";

const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "weed"));
const WEED = process.env.VOLFUSE_WEED || onPath.find((path) => existsSync(path));

/** Like `describe`. Without SeaweedFS its tests are skipped, or fail if VOLFUSE_REQUIRE_SERVERS is 1. */
export const describeWithS3 = describe.skipIf(!WEED && process.env.VOLFUSE_REQUIRE_SERVERS !== "1");

export const KEYS = { AWS_ACCESS_KEY_ID: "test-key-id", AWS_SECRET_ACCESS_KEY: "test-secret-0123456789" };

/** Settings under which no file of the user's is read, and no host but `endpoint` is asked. */
export function awsEnvironment(endpoint: string): Record<string, string> {
  const nowhere = join(tmpdir(), "volfuse-no-such-file");
  const files = { AWS_CONFIG_FILE: nowhere, AWS_SHARED_CREDENTIALS_FILE: nowhere };
  return { ...KEYS, ...files, AWS_ENDPOINT_URL: endpoint, AWS_REGION: "us-east-1", AWS_EC2_METADATA_DISABLED: "true" };
}

/** Replaces all AWS settings of this process, and so of the threads and processes that it starts. */
export function setAws(settings: Record<string, string | undefined>): void {
  for (const name of Object.keys(process.env)) if (name.startsWith("AWS_")) delete process.env[name];
  for (const [name, value] of Object.entries(settings)) if (value !== undefined) process.env[name] = value;
}

export interface S3Server {
  /** Known once the tests run. */
  readonly endpoint: string;
  /** An empty folder in a bucket that needs the keys, or in one that anybody may read. */
  folder(bucket?: "private" | "public"): string;
}

async function launch(weed: string, root: string): Promise<{ child: ChildProcess; endpoint: string }> {
  const credentials = [{ accessKey: KEYS.AWS_ACCESS_KEY_ID, secretKey: KEYS.AWS_SECRET_ACCESS_KEY }];
  const identities = [
    { name: "test", credentials, actions: ["Admin", "Read", "Write", "List"] },
    { name: "anonymous", actions: ["Read:public", "List:public"] },
  ];
  writeFileSync(join(root, "s3.json"), JSON.stringify({ identities }));
  const names = ["s3", "master", "volume", "filer"].flatMap((name) => [`${name}.port`, `${name}.port.grpc`]);
  const ports = await freePorts(names.length);
  const flags = [
    ...names.map((name, i) => `-${name}=${ports[i]}`),
    ...["-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=256"],
    ...[
      "-master.peers=none",
      "-volume.max=64",
      "-volume.preStopSeconds=0",
      "-s3",
      "-s3.config=s3.json",
      "-s3.port.iceberg=0",
    ],
  ];
  const log = openSync(join(root, "log"), "w");
  const child = spawn(weed, ["server", ...flags], { cwd: root, stdio: ["ignore", log, log], env: {} });
  // It is killed, which is quick but leaves its sockets.
  child.once("exit", () => {
    for (const [i, name] of names.entries()) {
      rmSync(`/tmp/seaweedfs-${name.replace(".port", "").replace(".", "-")}-${ports[i]}.sock`, { force: true });
    }
  });
  await once(child, "spawn");
  return { child, endpoint: `http://127.0.0.1:${ports[0]}` };
}

/** A new server takes no data for 15 s. False if it ends first, as it does when another program has taken one of its ports meanwhile. */
async function becomesReady(child: ChildProcess): Promise<boolean> {
  for (; child.exitCode === null && child.signalCode === null; await sleep(100)) {
    try {
      for (const bucket of ["s3://private", "s3://public"]) {
        await send({ method: "PUT", location: bucket, isOnBucket: true }, async () => {}).catch(() => {});
        await writeWhole(`${bucket}/probe`, "", "ready");
        await removeFile(`${bucket}/probe`);
      }
      return true;
    } catch {
      // It is still starting.
    }
  }
  return false;
}

/** Call inside `describeWithS3`. While its tests run, the AWS settings of this process name the server. */
export function s3Server(): S3Server {
  let running: { child: ChildProcess; endpoint: string; root: string } | undefined;
  let folders = 0;
  const stop = async (): Promise<void> => {
    if (running?.child.kill("SIGKILL")) await once(running.child, "exit");
    if (running) rmSync(running.root, { recursive: true, force: true });
  };
  beforeAll(async () => {
    if (!WEED) throw new Error("SeaweedFS is required: put `weed` on the PATH, or name it in VOLFUSE_WEED.");
    for (let attempt = 1; ; attempt++) {
      const root = mkdtempSync(join(tmpdir(), "volfuse-s3-"));
      running = { ...(await launch(WEED, root)), root };
      setAws({ ...awsEnvironment(running.endpoint), AWS_MAX_ATTEMPTS: "1" });
      if (await becomesReady(running.child)) return setAws(awsEnvironment(running.endpoint));
      if (attempt === 3) throw new Error(`SeaweedFS did not start:\n${readFileSync(join(root, "log"), "utf8")}`);
      await stop();
    }
  }, 180_000);
  afterAll(stop, 60_000);
  return {
    get endpoint(): string {
      return running?.endpoint ?? "";
    },
    folder: (bucket = "private") => `s3://${bucket}/case-${++folders}`,
  };
}
