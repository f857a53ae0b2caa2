// The modules that scripts/bundle.js makes.

declare module "volfuse:fetcher-source" {
  const source: string;
  export default source;
}

declare module "*.wasm" {
  const bytes: Uint8Array<ArrayBuffer>;
  export default bytes;
}
