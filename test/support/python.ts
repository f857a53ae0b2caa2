// Readers that are not ours. VOLFUSE_PYTHON names a Python that has them.
import { execFileSync, spawnSync } from "node:child_process";
import type { Json } from "./scratch.js";

const PYTHON = process.env.VOLFUSE_PYTHON ?? "python3";
const IMPORTS = "import json, sys, h5py, imagecodecs, nibabel, numpy as np, tifffile, zarr";

export const lacksPython = !process.env.VOLFUSE_REQUIRE_SERVERS && spawnSync(PYTHON, ["-c", IMPORTS]).status !== 0;

/** Runs statements that see their arguments as `paths`, and returns the `result` that they set. */
export function runPython(code: string, ...paths: string[]): Json {
  const program = `${IMPORTS}\npaths = sys.argv[1:]\n${code}\nprint(json.dumps(result, default=lambda value: value.tolist()))`;
  return JSON.parse(execFileSync(PYTHON, ["-c", program, ...paths], { encoding: "utf8" }));
}
