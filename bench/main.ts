// npm run bench -- [speed] [copy] [register] [angles] [vendors] [deliverables] [shapes] [cores] [memory] [scale] [kills] [cluster] [formats] [packs] [stores] [viewer] [browser] [warps] [content] [--dir FOLDER]

import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { availableParallelism, cpus, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { angleBenchmark } from "./angles.js";
import { browserBenchmark } from "./browser.js";
import { clusterBenchmark } from "./cluster.js";
import { copyBenchmark } from "./copy.js";
import { coreBenchmark } from "./cores.js";
import { deliverableBenchmark } from "./deliverables.js";
import { formatBenchmark } from "./formats.js";
import { killBenchmark } from "./kills.js";
import { memoryBenchmark } from "./memory.js";
import { packBenchmark } from "./packs.js";
import { registrationBenchmark } from "./registration.js";
import { scaleBenchmark } from "./scale.js";
import { shapeBenchmark } from "./shapes.js";
import { speedBenchmark } from "./speed.js";
import { storeBenchmark } from "./stores.js";
import { vendorBenchmark } from "./vendors.js";
import { viewerBenchmark } from "./viewer.js";
import { contentBenchmark, warpBenchmark } from "./warps.js";
import { workload } from "./workloads.js";

const BENCHMARKS: Readonly<Record<string, (folder: string) => Promise<void>>> = {
  speed: speedBenchmark,
  copy: copyBenchmark,
  register: registrationBenchmark,
  angles: angleBenchmark,
  vendors: vendorBenchmark,
  deliverables: deliverableBenchmark,
  shapes: shapeBenchmark,
  cores: coreBenchmark,
  memory: memoryBenchmark,
  scale: scaleBenchmark,
  kills: killBenchmark,
  cluster: clusterBenchmark,
  formats: formatBenchmark,
  packs: packBenchmark,
  warps: warpBenchmark,
  content: contentBenchmark,
  stores: storeBenchmark,
  browser: browserBenchmark,
  viewer: async (folder) =>
    viewerBenchmark({ multiview: await workload(folder, "multiview"), tiles: await workload(folder, "tiles") }),
};

const { values, positionals } = parseArgs({ options: { dir: { type: "string" } }, allowPositionals: true });
const unknown = positionals.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown) {
  console.error(`There is no benchmark "${unknown}". There are ${Object.keys(BENCHMARKS).join(", ")}.`);
  process.exit(2);
}
// With --dir, the workloads stay for the next call.
const folder = values.dir ? resolve(values.dir) : mkdtempSync(join(tmpdir(), "volfuse-bench-"));
mkdirSync(folder, { recursive: true });
console.log(`Node ${process.versions.node}, ${availableParallelism()} cores (${cpus()[0]?.model})`);
try {
  for (const name of positionals.length > 0 ? positionals : ["speed"]) await BENCHMARKS[name](folder);
} finally {
  if (!values.dir) rmSync(folder, { recursive: true, force: true });
}
