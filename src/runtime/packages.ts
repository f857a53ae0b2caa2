import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { builtFile } from "./built-files.js";

/** Loads a CommonJS package when this line runs. An `import` of it would load it at the start, and more slowly. */
export function requirePackage<T>(name: string): T {
  return createRequire(import.meta.url)(name) as T;
}

/** Imports a package that a browser does not get. */
export function importNodePackage<T>(name: string): Promise<T> {
  return import(name);
}

export function kernelsBinary(): Uint8Array<ArrayBuffer> {
  return readFileSync(builtFile("kernels/kernels.wasm"));
}

export async function bzip2Binary(): Promise<Uint8Array<ArrayBuffer>> {
  return readFileSync(createRequire(import.meta.url).resolve("bzip2-wasm/bzip2-1.0.8/bzip2.wasm"));
}
