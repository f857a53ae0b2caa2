// Stops the command. The first signal asks the work to stop, and a second Ctrl-C ends the process at once.
import { constants } from "node:os";

/**
 * Schedulers warn of a job's end with SIGUSR1, SIGUSR2 or SIGXCPU. Without a listener, SIGUSR1 would open Node's
 * debugger to the other users of the machine.
 */
export const TERMINATION_SIGNALS = ["SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU"] as const;

const stop = new AbortController();
let status = 0;
let catchesInterrupt = false;

/** Aborted by the first signal. Its reason is the message for the user. */
export const stopSignal: AbortSignal = stop.signal;

/** The exit status that stands for the first signal, or 0 if none has come. */
export function signalStatus(): number {
  return status;
}

function requestStop(name: NodeJS.Signals): void {
  status ||= 128 + constants.signals[name];
  const but = process.argv.includes("--overwrite") ? ", without --overwrite," : "";
  stop.abort(new Error(`stopped by ${name}. Run the same command again${but} to continue.`));
}

/** These signals come twice when both npm and a scheduler pass them on, so a repeat changes nothing. */
export function catchTermination(): void {
  for (const name of TERMINATION_SIGNALS) process.on(name, () => requestStop(name));
}

/**
 * Catches one Ctrl-C. Without a listener the system ends the process, which works even while a read hangs. So this is
 * called only once there is something to tidy up: while it plans, the main thread reads files and could hear nothing.
 */
export function catchInterrupt(): void {
  if (!catchesInterrupt) process.once("SIGINT", () => requestStop("SIGINT"));
  catchesInterrupt = true;
}
