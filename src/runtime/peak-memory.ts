import { readFileSync } from "node:fs";

/** The most resident memory that the process has held. On Linux, getrusage would count its parent's too. */
export function peakMemoryBytes(): number {
  const status = process.platform === "linux" ? readFileSync("/proc/self/status", "utf8") : "";
  return 1024 * Number(/^VmHWM:\s*(\d+)/m.exec(status)?.[1] ?? process.resourceUsage().maxRSS);
}

/** The limit on virtual memory in bytes, as `ulimit -v` sets it. */
export function addressSpaceLimit(): number | undefined {
  const limits = process.platform === "linux" ? readFileSync("/proc/self/limits", "utf8") : "";
  return Number(/^Max address space +(\d+)/m.exec(limits)?.[1]) || undefined;
}
