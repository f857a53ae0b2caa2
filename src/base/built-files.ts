import { createRequire } from "node:module";

/** A file of the build, by its path in dist/. */
export function builtFile(path: string): URL {
  return new URL(path, new URL("../", import.meta.url));
}

/** Imports a module of a higher layer into this thread. */
export function importBuilt(path: string): Promise<unknown> {
  return import(builtFile(path).href);
}

/** Loads a CommonJS package when this line runs. An `import` of it would load it at the start, and more slowly. */
export function requirePackage<T>(name: string): T {
  return createRequire(import.meta.url)(name) as T;
}

/** Where a package, or a file of one, lies. */
export function packageFile(name: string): string {
  return createRequire(import.meta.url).resolve(name);
}
