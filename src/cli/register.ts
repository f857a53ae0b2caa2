// The command `fuse register`.

import { badOption } from "../base/errors.js";
import { formatCount, shellWord } from "../base/format.js";
import { partFromScheduler } from "../cluster/parts/scheduler.js";
import { MAX_PARTS } from "../cluster/parts/sizing.js";
import { markNothingWritten } from "../jobs/failures.js";
import { wholeNumber } from "../options/parsers.js";
import type { RegisterResult } from "../registration/register.js";
import { jobOptions } from "./flags.js";
import { flagValue, type ParsedCommand } from "./parse.js";
import { Reporter } from "./reporter.js";
import { displayPath, registrationText } from "./reports.js";

export function showRegistration(reporter: Reporter, result: RegisterResult): void {
  reporter.summarize(registrationText(result), [result]);
}

function partOf(call: ParsedCommand): { part: number; parts: number } | undefined {
  const parts = flagValue(call, "parts", wholeNumber(1, MAX_PARTS));
  const stated = flagValue(call, "part", wholeNumber(0, (parts ?? MAX_PARTS) - 1));
  if (parts === undefined && stated !== undefined)
    throw badOption("--part needs the number of parts. Give --parts N too.");
  if (parts === undefined) return undefined;
  const { part, origin } = stated === undefined ? partFromScheduler(process.env) : { part: stated, origin: "--part" };
  if (part >= parts)
    throw badOption(`${origin} names part ${part}, but --parts ${parts} ends at ${parts - 1}. Correct the array.`);
  return { part, parts };
}

export async function runRegister(call: ParsedCommand, signal: AbortSignal): Promise<number> {
  const { prepareFromTyped, runRegistration, runRegistrationPart } = await import("../registration/register.js");
  const reporter = new Reporter(call, signal);
  const share = await markNothingWritten(signal, async () => partOf(call));
  const prepared = await prepareFromTyped({ ...jobOptions(call.flags), input: call.path }, reporter);
  if (share) {
    const pairs = await reporter.follow((context) => runRegistrationPart(prepared, share.part, share.parts, context));
    reporter.notice(
      `Part ${share.part} has measured ${formatCount(pairs, "pair")}. After all parts, run the command without --parts.`,
    );
    reporter.printJson({ ...share, pairs });
    return 0;
  }
  const result = await reporter.follow((context) => runRegistration(prepared, context));
  showRegistration(reporter, result);
  if (!result.alreadyFinished) reporter.notice(`Fuse it with: fuse ${shellWord(displayPath(result.output))}`);
  reporter.printJson(result);
  return 0;
}
