// From the input to the finished volume: the registration, if it is asked for, and then the fusion.

import { FuseError } from "../base/errors.js";
import { fuseWith } from "../fusion/fuse.js";
import type { FusionResult } from "../fusion/plan/report.js";
import { resolveSettings, type Settings } from "../fusion/plan/settings.js";
import { guardJob } from "../fusion/plan/side-files.js";
import type { RunContext } from "../jobs/context.js";
import { markNothingWritten } from "../jobs/failures.js";
import { RetainedMemory } from "../jobs/retained-memory.js";
import { type FuseOptions, splitListeners, type TypedOptions } from "../options/options.js";
import { besideOutput } from "../output/formats/choice.js";
import { inputsOf } from "../output/state/guard.js";
import type { PreparedRegistration, RegisterResult } from "../registration/register.js";
import { withAccess } from "../storage/store/access.js";

export interface FuseResult extends FusionResult {
  /** It is present with the option `register`. */
  readonly registration?: RegisterResult;
}

const registration = (): Promise<typeof import("../registration/register.js")> => import("../registration/register.js");

/** The registration of a fusion lies beside its output, as NAME.registered.xml. */
export async function prepareRegistrationFor({ options, output, context }: Settings): Promise<PreparedRegistration> {
  return (await registration()).prepareRegistration(options, besideOutput(output, "registered.xml"), context);
}

/** The settings of a fusion, with the transforms of a finished registration. */
export async function withTransformsOf({ plan, paths }: PreparedRegistration, settings: Settings): Promise<Settings> {
  const { readRegisteredXml, registeredCatalog } = await import("../registration/result/registered-xml.js");
  const xml = await readRegisteredXml(paths.output);
  if (!xml) throw new FuseError("MISSING_INPUT", `${paths.output}: it has been removed. Run the same command again.`);
  return { ...settings, registered: registeredCatalog(plan.catalog, xml) };
}

/** Registers the input if the options ask for that. `onRegistered` is called with the result. */
export async function registerFirst(
  settings: Settings,
  onRegistered: (result: RegisterResult) => void,
): Promise<Settings> {
  if (!settings.options.register) return settings;
  const retained = new RetainedMemory();
  retained.next(settings.context);
  const prepared = await prepareRegistrationFor(settings);
  const { catalog } = prepared.plan;
  // An output that could never be written is refused before the work.
  await markNothingWritten(settings.context.signal, () => guardJob(settings, inputsOf(catalog)));
  onRegistered(await (await registration()).runRegistration(prepared, settings.context));
  return { ...(await withTransformsOf(prepared, settings)), context: retained.next(settings.context) };
}

/** For a command that writes nothing. It takes a registration that is finished, and else the stated positions. */
export async function withEarlierRegistration(settings: Settings): Promise<Settings> {
  if (!settings.options.register) return settings;
  const prepared = await prepareRegistrationFor(settings);
  if (prepared.finished) return withTransformsOf(prepared, settings);
  settings.context.notice("The tiles are not registered yet, so this plan is for their stated positions.");
  return { ...settings, registered: { ...prepared.plan.first.catalog, notices: [] } };
}

/** Like `fuse`, for a caller that has a context of its own. */
export async function fuseIn(
  context: RunContext,
  typed: TypedOptions,
  onRegistered?: (result: RegisterResult) => void,
): Promise<FuseResult> {
  const stated = await markNothingWritten(context.signal, async () => resolveSettings(typed, context));
  let registered: RegisterResult | undefined;
  const settings = await registerFirst(stated, (result) => {
    registered = result;
    onRegistered?.(result);
  });
  const result = await fuseWith(settings);
  return registered
    ? { ...result, registration: registered, warnings: [...new Set([...registered.warnings, ...result.warnings])] }
    : result;
}

/**
 * Fuses a dataset into a multiscale volume, or continues the job that the output holds.
 * It rejects with a FuseError, whose `refused` is true if nothing was written.
 */
export async function fuse(options: FuseOptions = {}): Promise<FuseResult> {
  const [typed, context] = await markNothingWritten(undefined, async () => splitListeners(options));
  return withAccess(typed, () => fuseIn(context, typed));
}
