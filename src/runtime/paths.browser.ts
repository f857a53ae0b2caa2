export { basename, dirname, isAbsolute, join, posix, relative, resolve, sep } from "pathe";

export function fileURLToPath(url: string): string {
  return decodeURIComponent(new URL(url).pathname);
}

export function pathToFileURL(path: string): URL {
  return new URL(path.replace(/[%?#]/g, encodeURIComponent), "file:///");
}

export function resolveTyped(path: string): string {
  return new URL(path, globalThis.document?.baseURI ?? location.href).href;
}
