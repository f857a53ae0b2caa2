// V8's flags hold for the whole process, so they are set only in the command's own, never in a library user's.
import { getEnvironmentData, setEnvironmentData } from "node:worker_threads";

const OWNS_PROCESS = "volfuse.ownsProcess";

export function claimProcess(): void {
  setEnvironmentData(OWNS_PROCESS, true);
}

export function ownsProcess(): boolean {
  return getEnvironmentData(OWNS_PROCESS) === true;
}
