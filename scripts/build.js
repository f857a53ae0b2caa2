// Compiles src/ to dist/.
import { execSync, spawnSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

// For `npm install -g .`, npm runs this script but installs neither the build tools nor anything else into this folder.
if (!existsSync("node_modules/typescript")) {
  execSync("npm ci --global=false --include=dev --ignore-scripts", { stdio: ["ignore", 2, 2] });
}

const require = createRequire(import.meta.url);
const manifest = require.resolve("typescript/package.json");
const tsc = join(dirname(manifest), require(manifest).bin.tsc);

rmSync("dist", { recursive: true, force: true });
// Standard output belongs to npm, which prints the name of a packed file there.
if (spawnSync(process.execPath, [tsc, "-p", "."], { stdio: ["ignore", 2, 2] }).status !== 0) process.exit(1);

chmodSync("dist/cli/main.js", 0o755);
cpSync("src/viewer/page", "dist/viewer/page", { recursive: true, filter: (path) => !path.endsWith(".ts") });
await import("./build-kernels.js");
