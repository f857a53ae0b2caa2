// The settings of V8 and sharp hold for the whole process. The command changes them, and the library never does.

import { getEnvironmentData, setEnvironmentData } from "node:worker_threads";
import { exposeCollector } from "./garbage.js";

const OWNS_PROCESS = "volfuse.ownsProcess";

export function claimProcess(): void {
  setEnvironmentData(OWNS_PROCESS, true);
  exposeCollector();
}

export function ownsProcess(): boolean {
  return getEnvironmentData(OWNS_PROCESS) === true;
}
