import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const builtFiles = fileURLToPath(new URL("test/support/built-files.ts", import.meta.url));

export default defineConfig({
  resolve: { alias: [{ find: /^.*\/built-files\.js$/, replacement: builtFiles }] },
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/global-setup.js",
    reporters: ["default", "./test/support/skip-reporter.js"],
    testTimeout: 120_000,
    // Tests mostly wait for threads and processes to start, so two files at once pay even on two cores.
    maxWorkers: 2,
  },
});
