// The library as a browser gets it: all that reads, and nothing that writes.

import { provideBundledModules } from "./modules.js";

export { FuseError } from "../base/errors.js";
export { fusedSource } from "../fusion/live/fused-source.js";
export { configureFetchers, fetcherStats } from "../loader/fetch/fetchers.js";
export { zarrStore } from "../loader/zarr-store.js";
export { openDataset } from "../workflow/open-dataset.js";

provideBundledModules();
