// Bundles the library for browsers. A file NAME.browser.ts takes the place of NAME.ts. The kernels and the program of
// the Web Workers are written into the JavaScript, because bundlers do not agree on how a package names other files.
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { build } from "esbuild";

const OPTIONS = {
  bundle: true,
  platform: "browser",
  target: "es2022",
  minify: true,
  metafile: true,
  legalComments: "none",
  logLevel: "warning",
  inject: ["src/browser/buffer.ts"],
  loader: { ".wasm": "binary" },
};

function modulesOfBrowser(kernels, fetcherSource) {
  return {
    name: "modules-of-browser",
    setup({ onResolve, onLoad }) {
      onResolve({ filter: /^\..*\.js$/ }, ({ path, resolveDir }) => {
        const twin = resolve(resolveDir, path.replace(/\.js$/, ".browser.ts"));
        return existsSync(twin) ? { path: twin } : undefined;
      });
      onResolve({ filter: /^volfuse:kernels\.wasm$/ }, () => ({ path: resolve(kernels) }));
      onResolve({ filter: /^volfuse:fetcher-source$/ }, () => ({ path: "fetcher", namespace: "source" }));
      onLoad({ filter: /./, namespace: "source" }, () => ({ contents: fetcherSource, loader: "text" }));
    },
  };
}

/** The licences of the packages whose code is in the bundle. */
function licencesOf(inputs) {
  const folders = inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^./][^/]*/.exec(path) ?? []);
  return [...new Set(folders)].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    const files = readdirSync(folder).filter((file) => /^licen[cs]e/i.test(file));
    return [`${name} ${version} (${license})`, ...files.map((file) => readFileSync(join(folder, file)))].join("\n\n");
  });
}

export async function bundleForBrowsers(folder, kernels) {
  const fetcher = await build({
    ...OPTIONS,
    entryPoints: ["src/browser/fetcher.ts"],
    format: "iife",
    write: false,
    plugins: [modulesOfBrowser(kernels, "")],
  });
  const { metafile } = await build({
    ...OPTIONS,
    entryPoints: ["src/browser/index.ts"],
    format: "esm",
    splitting: true,
    outdir: folder,
    plugins: [modulesOfBrowser(kernels, fetcher.outputFiles[0].text)],
  });
  writeFileSync(join(folder, "LICENSES.txt"), licencesOf(Object.keys(metafile.inputs)).join("\n\n\n"));
}
