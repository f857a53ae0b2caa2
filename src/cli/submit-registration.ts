// The first half of `fuse submit --register`: a job array for the pairs, and a job that solves and submits the fusion.

import { FuseError } from "../base/errors.js";
import { formatCount, shellWord } from "../base/format.js";
import type { SubmitOptions } from "../cluster/submit.js";
import {
  awaitJob,
  type RegistrationCommands,
  type RegistrationSubmission,
  submitRegistration,
} from "../cluster/submit-registration.js";
import type { Settings } from "../fusion/plan/settings.js";
import { guardJob } from "../fusion/plan/side-files.js";
import { markNothingWritten } from "../jobs/failures.js";
import { inputsOf } from "../output/state/guard.js";
import { absolute } from "../storage/store/location.js";
import { prepareRegistrationFor } from "../workflow/fuse.js";
import { REGISTER_FLAGS } from "./flags.js";
import { argumentsOf, type ParsedCommand } from "./parse.js";
import { printResult, type Reporter } from "./reporter.js";
import { displayPath, type Row, table } from "./reports.js";
import { catchInterrupt } from "./signals.js";

/** The flags that only concern this call, and not the one that follows the registration. */
const OWN_FLAGS = ["wait", "dry-run", "json", "register-here"];

function commandsOf({ path = "dataset.xml", flags, passedOn }: ParsedCommand, xml: string): RegistrationCommands {
  const entries = Object.entries(flags).filter(([name]) => !OWN_FLAGS.includes(name));
  const ofParts = entries.filter(
    ([name]) => (Object.hasOwn(REGISTER_FLAGS, name) || name === "anonymous") && !["output", "parts"].includes(name),
  );
  return {
    part: ["register", absolute(path), ...argumentsOf({ ...Object.fromEntries(ofParts), output: xml })],
    finish: [
      "submit",
      absolute(path),
      ...argumentsOf(Object.fromEntries(entries)),
      "--register-here",
      "--",
      ...passedOn,
    ],
  };
}

function submissionText({ steps, parts, logs }: RegistrationSubmission, isDryRun: boolean): string {
  if (isDryRun)
    return steps.map(({ args, script }) => `# ${["sbatch", ...args].map(shellWord).join(" ")}\n${script}`).join("\n");
  const rows: Row[] = [
    ["jobs", steps.map(({ job }) => job).join(", ")],
    ["logs", displayPath(logs)],
  ];
  return [
    `Submitted the registration in ${formatCount(parts, "part")}. Its last job submits the fusion.`,
    ...table(rows),
  ].join("\n");
}

/** Returns an exit status, or that the registration is "needless", or that it was waited for and is now "registered". */
export async function submitRegistrationFirst(
  call: ParsedCommand,
  settings: Settings,
  options: SubmitOptions,
  reporter: Reporter,
): Promise<number | "needless" | "registered"> {
  const { signal } = reporter;
  const prepared = await prepareRegistrationFor(settings);
  if (prepared.finished) return "needless";
  const [isDryRun, commands] = [call.flags["dry-run"] === true, commandsOf(call, prepared.paths.output)];
  // Whatever the fusion would refuse is refused now, and not after the queue.
  await markNothingWritten(signal, async () => guardJob(settings, inputsOf(prepared.plan.catalog)));
  const submission = await submitRegistration(prepared, settings, commands, options, isDryRun);
  const waits = call.flags.wait === true && !isDryRun;
  if (!waits || !call.flags.json) printResult(call, submission, () => submissionText(submission, isDryRun));
  if (!waits) return 0;
  catchInterrupt();
  await awaitJob(submission.steps[submission.steps.length - 1].job ?? "", signal);
  if ((await prepareRegistrationFor({ ...settings, options: { ...settings.options, overwrite: false } })).finished)
    return "registered";
  throw new FuseError(
    "REGISTRATION_FAILED",
    `${prepared.paths.output}: the registration has ended without a result. Its logs in ${submission.logs} say why.`,
  );
}
