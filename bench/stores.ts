// What a remote store costs beside files. The web server is built in; a bucket is named in VOLFUSE_BENCH_S3.
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { mapConcurrent } from "../dist/base/map-concurrent.js";
import { byteSize } from "../dist/options/parsers.js";
import { filesUnder } from "../dist/storage/io/read.js";
import { removeTree, writeWhole } from "../dist/storage/io/write.js";
import { joinLocation } from "../dist/storage/store/location.js";
import { measureFusion } from "./process.js";
import { judged, mebibytes, table } from "./table.js";
import { workload } from "./workloads.js";

const LATENCY_MS = 50;
const LIMITS = ["2G", "384M"];

async function upload(from: string, to: string): Promise<void> {
  const names: string[] = [];
  for await (const { name } of filesUnder(from)) names.push(name);
  await mapConcurrent(
    names,
    async (name) => writeWhole(joinLocation(to, name), "", await readFile(join(from, name))),
    8,
  );
}

export async function storeBenchmark(folder: string): Promise<void> {
  const input = await workload(folder, "tiles");
  const output = join(folder, "out.zarr");
  let [requests, waiting, mostWaiting] = [0, 0, 0];
  const server = createServer(async ({ url = "" }, response) => {
    requests++;
    mostWaiting = Math.max(mostWaiting, ++waiting);
    const [bytes] = await Promise.all([readFile(join(dirname(input), url)).catch(() => undefined), sleep(LATENCY_MS)]);
    waiting--;
    response.statusCode = bytes ? 200 : 404;
    response.end(bytes);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const routes = [
    ["files", input, output],
    [`HTTP, ${LATENCY_MS} ms`, `http://127.0.0.1:${(server.address() as AddressInfo).port}/dataset.xml`, output],
  ];
  const bucket =
    process.env.VOLFUSE_BENCH_S3 && joinLocation(process.env.VOLFUSE_BENCH_S3, `volfuse-bench-${process.pid}`);
  try {
    if (bucket) {
      await upload(dirname(input), joinLocation(bucket, "in"));
      routes.push(["S3 to S3", joinLocation(bucket, "in/dataset.xml"), joinLocation(bucket, "out.zarr")]);
    }
    const columns = ["route      ", "limit", "workers", "peak MiB", "time / files", "HTTP requests", "at once"];
    const row = table("tiles at --threads 0", columns);
    for (const limit of LIMITS) {
      let localSeconds: number | undefined;
      for (const [name, from, to] of routes) {
        [requests, mostWaiting] = [0, 0];
        await removeTree(to);
        const { seconds, peakBytes, result } = await measureFusion(from, to, ["--max-memory", limit]);
        localSeconds ??= seconds;
        const peak = judged(mebibytes(peakBytes), peakBytes <= byteSize(limit, "limit"));
        row(name, limit, result.workers, peak, (seconds / localSeconds).toFixed(2), requests, mostWaiting);
      }
    }
  } finally {
    server.close();
    if (bucket) await removeTree(bucket);
  }
}
