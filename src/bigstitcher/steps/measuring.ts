// Runs the measurements of a command as a registration job, with its workers, memory limit and resume.

import type { FuseError } from "../../base/errors.js";
import type { Catalog, SizedView } from "../../loader/catalog/catalog.js";
import { parseOptions } from "../../options/options.js";
import { guardMemoryLog } from "../../output/state/guard.js";
import { planRegistration, type RegistrationPlan } from "../../registration/job/plan.js";
import { type RegistrationJob, registrationPathsOf, runWholeRegistration } from "../../registration/job/run.js";
import type { CommandContext, XmlCommand, XmlOutcome } from "./command.js";

export async function planInPlace(
  catalog: Catalog,
  method: RegistrationPlan["method"],
  context: CommandContext,
): Promise<RegistrationPlan> {
  // What the commands store cannot say that the stage's axes are reversed, so they are taken as stated.
  const plan = await planRegistration(
    catalog,
    { ...parseOptions(context.resources), method, flipStage: [] },
    context.signal,
  );
  await guardMemoryLog(plan.options.memoryLog);
  return plan;
}

/** The views in the order of the catalog. */
export function sizedViewsOf({ first }: RegistrationPlan): SizedView[] {
  return first.mosaics
    .flat()
    .flatMap(({ views }) => views)
    .sort((a, b) => a.timepoint - b.timepoint || a.setup.id - b.setup.id);
}

/** The state of the job lies beside `place`. */
export function measuringCommand<Measured>(
  job: Omit<RegistrationJob<Measured, XmlOutcome | FuseError>, "paths">,
  context: CommandContext,
  place: string = job.plan.catalog.path,
): XmlCommand {
  const { path, views } = job.plan.catalog;
  return {
    facts: { xml: path, views: views.length },
    run: () => runWholeRegistration({ ...job, paths: registrationPathsOf(place) }, context),
  };
}
