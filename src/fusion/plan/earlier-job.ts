// Decides what to do about the job that an output already holds: continue it, start it over, or refuse.

import { isDeepStrictEqual } from "node:util";
import { FuseError } from "../../base/errors.js";
import { nameOfView } from "../../loader/catalog/catalog.js";
import { type EarlierJob, findEarlierJob } from "../../output/state/lifecycle.js";
import type { StoredJob } from "../../output/state/stored-job.js";
import type { Job } from "../../output/volume/job.js";
import { findArrivedChunk, findChangedView } from "../sample/fingerprint.js";
import { storedArrayOfView } from "../sample/read.js";
import type { InputView } from "../views/placement.js";
import { differences, NUMERICS_VERSION, optionDifferences } from "./identity.js";
import type { Settings } from "./settings.js";

export interface Draft {
  readonly stored: StoredJob;
  /** The views on the levels that the fingerprint was taken from. */
  readonly views: readonly InputView[];
  /** True if numerics 1 gave some of the views another size or place. */
  readonly wasMisread: boolean;
  /** The corrected rules that would change the voxels of an earlier job. */
  correctedRules(earlier: StoredJob): string[];
}

export interface Continuation {
  /** The job to run. */
  readonly stored: StoredJob;
  /** Whether the output holds tasks of that job. */
  readonly continues: boolean;
  /** Whether it takes the place of an earlier job without --overwrite. */
  readonly replaces?: boolean;
  readonly warnings?: readonly string[];
}

/** Where a job's voxels go and how they are scaled, which for a target its container decides. */
function layoutOf({ arrays, grid, levels, stages, channels }: Job): unknown {
  return JSON.parse(JSON.stringify([arrays, grid, levels, stages, channels.map(({ range }) => range)]));
}

async function findDifference(
  { context: { signal }, target }: Settings,
  earlier: EarlierJob,
  draft: Draft,
): Promise<string | undefined> {
  const changes = differences(earlier.stored, draft.stored);
  if (changes.length > 0) return changes.join("; ");
  if (target && !isDeepStrictEqual(layoutOf(earlier.stored.job), layoutOf(draft.stored.job))) {
    return "its input or layout differed";
  }

  const changed = await findChangedView(earlier.stored.fingerprint ?? [], draft.views, {
    signal,
    passed: draft.stored.fingerprint,
  });
  if (changed) return `it was made from other voxels than ${storedArrayOfView(changed).address.path} holds`;
  const arrived = await findArrivedChunk(await earlier.readMissing(), draft.views, signal);
  return arrived && `it was made from other voxels, when ${nameOfView(arrived)} still lacked chunks that it has now`;
}

export async function chooseContinuation(settings: Settings, draft: Draft): Promise<Continuation> {
  const { output, context, target } = settings;
  const anew = { stored: draft.stored, continues: false };
  const earlier = await findEarlierJob(settings, draft.stored.job);
  if (!earlier) return anew;

  const difference = await findDifference(settings, earlier, draft);
  if (difference && target) {
    context.notice(`Starting over, because the last run did another job: ${difference}.`);
    return anew;
  }
  const startOver = (rules: string): Continuation => {
    context.warn(`All tasks are done again, because an earlier volfuse began ${output}, and ${rules}.`);
    return { ...anew, replaces: true };
  };
  const isOld = earlier.stored.identity.numerics < NUMERICS_VERSION;
  if (difference && isOld && draft.wasMisread && optionDifferences(earlier.stored, draft.stored).length === 0) {
    const rule = "the sizes and positions in the input are now read more exactly";
    if (!(await earlier.isComplete())) return startOver(rule);
    throw new FuseError(
      "JOB_CHANGED",
      `${output}: an earlier volfuse made it, and ${rule}. --overwrite fuses it again.`,
    );
  }
  if (difference) {
    const advice = "Run it as it was to continue it, choose another output with -o, or replace it with --overwrite.";
    throw new FuseError("JOB_CHANGED", `${output}: it holds another job: ${difference}. ${advice}`);
  }

  // A chunk that could not be read the first time may add to the fingerprint.
  const known = earlier.stored.fingerprint ?? [];
  const fingerprint = known.length < (draft.stored.fingerprint?.length ?? 0) ? draft.stored.fingerprint : known;
  const same = { stored: { ...earlier.stored, fingerprint }, continues: earlier.hasTasks };
  const rules = draft.correctedRules(earlier.stored).join(", and ");
  if (!rules) return same;
  if (await earlier.isComplete()) {
    return { ...same, warnings: [`An earlier volfuse made ${output}, and ${rules}. --overwrite fuses it again.`] };
  }
  return startOver(rules);
}
