// Takes the place of src/runtime/built-files.ts in tests. See global-setup.js.
export function builtFile(path: string): URL {
  return new URL(path, new URL("../../.test-build/", import.meta.url));
}

/** The test's own thread takes the source, so that it holds no module twice. */
export function importBuilt(path: string): Promise<unknown> {
  return import(/* @vite-ignore */ new URL(path.replace(/\.js$/, ".ts"), new URL("../../src/", import.meta.url)).href);
}
