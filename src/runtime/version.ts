import { readFileSync } from "node:fs";
import { builtFile } from "./built-files.js";

export function packageVersion(): string {
  return (JSON.parse(readFileSync(builtFile("../package.json"), "utf8")) as { version: string }).version;
}
