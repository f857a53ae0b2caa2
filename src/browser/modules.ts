import { provideModules } from "../runtime/built-files.browser.js";

/** Names the modules that lower layers import by their paths: those that compute chunks, and one that compares views. */
export function provideBundledModules(): void {
  provideModules({
    "loader/crop-chunk.js": () => import("../loader/crop-chunk.js"),
    "fusion/live/fused-chunk.js": () => import("../fusion/live/fused-chunk.js"),
    "fusion/views/averaged-chunk.js": () => import("../fusion/views/averaged-chunk.js"),
    "fusion/brightness/binned-chunk.js": () => import("../fusion/brightness/binned-chunk.js"),
    "fusion/brightness/corrected-chunk.js": () => import("../fusion/brightness/corrected-chunk.js"),
    "fusion/brightness/shading-chunk.js": () => import("../fusion/brightness/shading-chunk.js"),
    "fusion/brightness/comparison-worker.js": () => import("../fusion/brightness/comparison-worker.js"),
  });
}
