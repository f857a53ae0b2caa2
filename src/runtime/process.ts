import { getEnvironmentData, setEnvironmentData } from "node:worker_threads";
import { exposeCollector } from "./garbage.js";

const OWNS_PROCESS = "volfuse.ownsProcess";

/** The settings of V8 and sharp hold for the whole process. The command changes them, and the library never does. */
export function claimProcess(): void {
  setEnvironmentData(OWNS_PROCESS, true);
  exposeCollector();
}

export function ownsProcess(): boolean {
  return getEnvironmentData(OWNS_PROCESS) === true;
}

export function environmentVariable(name: string): string | undefined {
  return process.env[name];
}

export function residentBytes(): number {
  return process.memoryUsage.rss();
}

/** Each thread that starts later gets a copy of `value` as it is then. Returns the copy that this thread got. */
export function inheritValue<T extends Set<string>>(name: string, value: T): T | undefined {
  const inherited = getEnvironmentData(name) as T | undefined;
  setEnvironmentData(name, value);
  return inherited;
}
