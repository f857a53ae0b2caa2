import { resolve } from "node:path";

export { basename, dirname, isAbsolute, join, posix, relative, resolve, sep } from "node:path";
export { fileURLToPath, pathToFileURL } from "node:url";

/** Where a path that a user has typed leads: from the working folder in Node, and from the page in a browser. */
export function resolveTyped(path: string): string {
  return resolve(path);
}
