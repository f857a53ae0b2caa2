#!/usr/bin/env node
import { codeOf, toFuseError } from "../base/errors.js";
import { sparkCommandOf } from "../bigstitcher/names.js";
import { claimProcess } from "../runtime/process.js";
import { packageVersion } from "../runtime/version.js";
import { followParent, needsRestart, restartWithBoundsChecks } from "./address-space.js";
import { parseCommand } from "./parse.js";
import { catchTermination, signalStatus, stopSignal } from "./signals.js";

/** A closed pipe, as with `| head`, is no failure. A result that is lost for any other reason is one. */
function reportLostOutput(error: Error): void {
  if (codeOf(error) === "EPIPE") return;
  process.stderr.write(`fuse: standard output cannot be written (${error.message}). Send it to another place.\n`);
  process.exitCode ||= 1;
}

async function main(args: readonly string[]): Promise<number> {
  let isRunning = false;
  try {
    const sparkCommand = sparkCommandOf(args[0]);
    if (sparkCommand) {
      isRunning = true;
      await (await import("./spark.js")).runSparkCommand(sparkCommand, args.slice(1), stopSignal);
      return 0;
    }
    const call = parseCommand(args);
    if (call.flags.help || call.flags.version) {
      const text = call.flags.help ? await (await import("./help.js")).helpText(call.command) : packageVersion();
      process.stdout.write(`${text}\n`);
      return 0;
    }
    isRunning = ["fuse", "register", "demo", "submit", "init", "work", "finish"].includes(call.command);
    const status = await (await import("./commands.js")).runCommand(call, stopSignal);
    // Only a signal ends a viewer, and that needs no message.
    return call.command === "view" ? signalStatus() : status;
  } catch (error) {
    const failure = toFuseError(error);
    const { code, message } =
      signalStatus() && error === stopSignal.reason ? { code: "STOPPED", message: stopSignal.reason.message } : failure;
    process.stderr.write(`fuse: ${message}\n`);
    if (args.includes("--json")) process.stdout.write(`${JSON.stringify({ error: { code, message } })}\n`);
    if (process.env.VOLFUSE_DEBUG) console.error(error);
    return signalStatus() || (isRunning && !failure.refused ? 1 : 2);
  }
}

if (needsRestart()) {
  restartWithBoundsChecks();
} else {
  followParent();
  claimProcess();
  catchTermination();
  process.stdout.on("error", reportLostOutput);
  process.stderr.on("error", () => {});
  void main(process.argv.slice(2)).then((status) => {
    process.exitCode = status || process.exitCode;
  });
}
