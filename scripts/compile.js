// Compiles src/ into a folder: the TypeScript, the files of the viewer's page, the kernels, and the bundle for browsers.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const KERNEL_SOURCES = "src/kernels/assembly";
const KERNEL_CACHE = "node_modules/.cache/volfuse";

/** The kernels take seconds to compile, so they are kept under a hash of their sources. */
async function compiledKernels() {
  const hash = createHash("sha256").update(readFileSync("scripts/compile-kernels.js"));
  for (const name of readdirSync(KERNEL_SOURCES).sort()) hash.update(readFileSync(join(KERNEL_SOURCES, name)));
  const cached = join(KERNEL_CACHE, `${hash.digest("hex")}.wasm`);
  if (!existsSync(cached)) {
    const { compileKernels } = await import("./compile-kernels.js");
    mkdirSync(KERNEL_CACHE, { recursive: true });
    writeFileSync(cached, await compileKernels());
  }
  return cached;
}

export async function compile(folder, tscFlags = []) {
  const require = createRequire(import.meta.url);
  const manifest = require.resolve("typescript/package.json");
  const tsc = [join(dirname(manifest), require(manifest).bin.tsc), "-p", ".", "--outDir", folder, ...tscFlags];
  rmSync(folder, { recursive: true, force: true });
  // Standard output belongs to npm, which prints the name of a packed file there.
  if (spawnSync(process.execPath, tsc, { stdio: ["ignore", 2, 2] }).status !== 0) throw new Error("tsc failed.");
  chmodSync(join(folder, "cli/main.js"), 0o755);
  cpSync("src/viewer/page", join(folder, "viewer/page"), { recursive: true, filter: (path) => !path.endsWith(".ts") });
  const kernels = join(folder, "kernels/kernels.wasm");
  cpSync(await compiledKernels(), kernels);
  await (await import("./bundle.js")).bundleForBrowsers(join(folder, "browser"), kernels);
}
