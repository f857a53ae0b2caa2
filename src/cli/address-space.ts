// V8 reserves about 10 GiB of addresses for each WebAssembly memory, so that it needs no bounds checks. That fails under
// a limit on virtual memory, such as Grid Engine's h_vmem sets. Only a flag at Node's start turns it off.

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { addressSpaceLimit } from "../runtime/peak-memory.js";
import { TERMINATION_SIGNALS } from "./signals.js";

const FLAG = "--disable-wasm-trap-handler";

/** Each memory still reserves all that it may grow to, so it may grow to only this share of the limit. */
const MEMORY_SHARE = 1 / 64;
const [PAGE_BYTES, MIN_PAGES, MAX_PAGES] = [65_536, 2048, 65_536];

/** Whether the process has a limit on virtual memory, and was started without the flag that it then needs. */
export function needsRestart(): boolean {
  return !process.execArgv.includes(FLAG) && addressSpaceLimit() !== undefined;
}

/** Runs the same command with the flag, and ends this process as that one ends. */
export function restartWithBoundsChecks(): void {
  const pages = Math.max(
    MIN_PAGES,
    Math.min(MAX_PAGES, Math.floor((MEMORY_SHARE * (addressSpaceLimit() ?? 0)) / PAGE_BYTES)),
  );
  const args = [FLAG, `--wasm-max-mem-pages=${pages}`, ...process.execArgv, ...process.argv.slice(1)];
  // glibc reserves 64 MiB of addresses for each thread's arena.
  const env = { MALLOC_ARENA_MAX: "4", ...process.env };
  // Node has this from version 22.15 on. It replaces the process, so that no parent takes memory.
  const { execve } = process as { execve?: (file: string, args: string[], env: NodeJS.ProcessEnv) => never };
  if (execve) execve(process.execPath, [process.execPath, ...args], env);

  // In a group of its own, the child gets each Ctrl-C once, from this process. It stops when the channel closes.
  const child = spawn(process.execPath, args, { env, detached: true, stdio: ["inherit", "inherit", "inherit", "ipc"] });
  for (const name of ["SIGINT", ...TERMINATION_SIGNALS] as const) process.on(name, () => child.kill(name));
  child.on("exit", (status, signal) => process.exit(status ?? 128 + constants.signals[signal ?? "SIGKILL"]));
}

/** Ends a restarted command at once if the process that started it is killed. */
export function followParent(): void {
  if (!process.execArgv.includes(FLAG) || !process.channel) return;
  process.once("disconnect", () => process.kill(process.pid, "SIGKILL"));
  process.channel.unref();
}
