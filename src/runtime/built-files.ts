/** Returns the URL of a file, given its path in dist/. */
export function builtFile(path: string): URL {
  return new URL(path, new URL("../", import.meta.url));
}

/** Imports a module of a higher layer into this thread. */
export function importBuilt(path: string): Promise<unknown> {
  return import(builtFile(path).href);
}
