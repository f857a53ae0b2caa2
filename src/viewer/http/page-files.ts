import { readdirSync, readFileSync } from "node:fs";
import { extname } from "node:path";
import { builtFile } from "../../runtime/built-files.js";

const TYPES: Readonly<Record<string, string>> = {
  ".html": "text/html; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".svg": "image/svg+xml",
};

export interface PageFile {
  readonly type: string;
  readonly body: Uint8Array;
}

/** The page, by the paths of its files. They are read once, so that no request's path ever reaches the file system. */
export function readPageFiles(): Map<string, PageFile> {
  const folder = builtFile("viewer/page/");
  const files = new Map<string, PageFile>();
  for (const name of readdirSync(folder)) {
    const type = TYPES[extname(name)];
    if (type)
      files.set(name === "index.html" ? "/" : `/page/${name}`, { type, body: readFileSync(new URL(name, folder)) });
  }
  return files;
}
