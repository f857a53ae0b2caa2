import kernels from "volfuse:kernels.wasm";
import { mat4 } from "gl-matrix";

import * as saxes from "saxes";
import { needsNode } from "./needs-node.browser.js";

const PACKAGES: Readonly<Record<string, unknown>> = { "gl-matrix/mat4": mat4, saxes };

export function requirePackage<T>(name: string): T {
  return (PACKAGES[name] ?? needsNode(`the package ${name}`)) as T;
}

export async function importNodePackage<T>(name: string): Promise<T> {
  return needsNode(`the package ${name}`);
}

export function kernelsBinary(): Uint8Array<ArrayBuffer> {
  return kernels;
}

export async function bzip2Binary(): Promise<Uint8Array<ArrayBuffer>> {
  return (await import("bzip2-wasm/bzip2-1.0.8/bzip2.wasm")).default;
}
