// Builds the package in dist/.
import { execSync } from "node:child_process";
import { existsSync } from "node:fs";
import { compile } from "./compile.js";

// For `npm install -g .`, npm runs this script but installs neither the build tools nor anything else into this folder.
if (!existsSync("node_modules/typescript")) {
  execSync("npm ci --global=false --include=dev --ignore-scripts", { stdio: ["ignore", 2, 2] });
}
await compile("dist");
