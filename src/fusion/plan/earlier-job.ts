// What to do about the job that an output already holds: continue it, start it over, or refuse.

import { isDeepStrictEqual } from "node:util";
import { FuseError } from "../../base/errors.js";
import { nameOfView } from "../../loader/catalog.js";
import type { Job } from "../job.js";
import { isPacked } from "../output/packed.js";
import { findChangedView } from "../sample/fingerprint.js";
import type { MissingChunks } from "../sample/missing-chunks.js";
import { findArrivedChunk } from "../sample/missing-chunks.js";
import { storedArrayOfView } from "../sample/read.js";
import type { Settings } from "../settings.js";
import type { StoredJob } from "../state/folder.js";
import { readStoredJob } from "../state/folder.js";
import { guardNewJob } from "../state/guard.js";
import { differences } from "../state/identity.js";
import { isWhole, readMissingChunks } from "../state/resume.js";
import type { InputView } from "./survey.js";

export interface Draft {
  readonly stored: StoredJob;
  /** The views on the levels that the fingerprint was taken from. */
  readonly views: readonly InputView[];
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

interface Earlier {
  readonly stored: StoredJob;
  /** False for a packed output, which has no tasks left to continue. */
  readonly hasTasks: boolean;
  readMissing(): Promise<MissingChunks | undefined>;
  isWhole(): Promise<boolean>;
}

async function findEarlier({ site, output, format, given, target }: Settings, job: Job): Promise<Earlier | undefined> {
  const stored = given.overwrite
    ? undefined
    : await readStoredJob(site).catch((error: unknown) => {
        // The arrays of a target belong to their container, so a job there that cannot be read just gives way.
        if (target && error instanceof FuseError && error.code === "BAD_STATE") return undefined;
        throw error;
      });
  if (!stored && !target) await guardNewJob(site, job);
  const packs = !target && isPacked(format) ? await import("../pack/packed-output.js") : undefined;
  if (stored || given.overwrite) await packs?.guardPack(output, job, true);
  if (stored) {
    const isFinished = async (): Promise<boolean> => !packs && isWhole(site, stored.job);
    return { stored, hasTasks: true, readMissing: () => readMissingChunks(site), isWhole: isFinished };
  }
  const packed = given.overwrite ? undefined : await packs?.readPackedJob(output, job);
  return (
    packed && {
      ...packed,
      hasTasks: false,
      readMissing: async () => packed.totals.missing,
      isWhole: async () => packed.isWhole,
    }
  );
}

/** Where a job's voxels go and how they are scaled, which for a target its container decides. */
function layoutOf({ arrays, grid, levels, stages, channels }: Job): unknown {
  return JSON.parse(JSON.stringify([arrays, grid, levels, stages, channels.map(({ range }) => range)]));
}

async function findDifference(
  { given, target }: Settings,
  earlier: Earlier,
  draft: Draft,
): Promise<string | undefined> {
  const changes = differences(earlier.stored, draft.stored);
  if (changes.length > 0) return changes.join("; ");
  if (target && !isDeepStrictEqual(layoutOf(earlier.stored.job), layoutOf(draft.stored.job))) {
    return "its input or layout differed";
  }
  const { signal } = given;
  const changed = await findChangedView(earlier.stored.fingerprint ?? [], draft.views, {
    signal,
    passed: draft.stored.fingerprint,
  });
  if (changed) return `it was made from other voxels than ${storedArrayOfView(changed).address.path} holds`;
  const arrived = await findArrivedChunk(await earlier.readMissing(), draft.views, signal);
  return arrived && `it was made from other voxels, when ${nameOfView(arrived)} still lacked chunks that it has now`;
}

export async function chooseContinuation(settings: Settings, draft: Draft): Promise<Continuation> {
  const { output, given, target } = settings;
  const anew = { stored: draft.stored, continues: false };
  const earlier = await findEarlier(settings, draft.stored.job);
  if (!earlier) return anew;

  const difference = await findDifference(settings, earlier, draft);
  if (difference && target) {
    given.onNotice?.(`Starting over, since the last run was another: ${difference}.`);
    return anew;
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
  if (await earlier.isWhole()) {
    return { ...same, warnings: [`An earlier volfuse made ${output}, and ${rules}. --overwrite fuses it again.`] };
  }
  given.onNotice?.(`Warning: All tasks are done again, because an earlier volfuse began ${output}, and ${rules}.`);
  return { ...anew, replaces: true };
}
