// The program of a fetcher's Web Worker.

import "../loader/fetch/fetcher-thread.js";
import { provideBundledModules } from "./modules.js";

provideBundledModules();
