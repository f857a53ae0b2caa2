import { createRequire } from "node:module";
/** Loads a CommonJS package when this line runs. An `import` of it would load it at the start, and more slowly. */
export function requirePackage<T>(name: string): T {
  return createRequire(import.meta.url)(name) as T;
}

/** Returns the path of a package, or of a file in one. */
export function packageFile(name: string): string {
  return createRequire(import.meta.url).resolve(name);
}
