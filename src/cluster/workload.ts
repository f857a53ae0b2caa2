import { FuseError } from "../base/errors.js";
import { correctedRulesOfViews } from "../fusion/plan/corrected-rules.js";
import type { Workload } from "../fusion/plan/plan.js";
import type { InputView } from "../fusion/plan/survey.js";
import { findChangedView } from "../fusion/sample/fingerprint.js";
import { storedArrayOfView } from "../fusion/sample/read.js";
import { groupByVolume, Scene } from "../fusion/scene.js";
import type { Given } from "../fusion/settings.js";
import type { StoredJob } from "../fusion/state/folder.js";
import { guardSideFiles } from "../fusion/state/side-files.js";
import { outputOf, type Site } from "../fusion/state/site.js";

/** A workload from a job's state instead of its dataset. */
export function workloadOf(
  site: Site,
  given: Given,
  stored: StoredJob,
  source: string,
  views: readonly InputView[],
): Workload {
  const { job } = stored;
  // The format of the settings only steers planning, which given arrays need none of.
  const format = job.format === "given" ? "n5" : job.format;
  const settings = {
    site,
    given,
    output: outputOf(site, job),
    input: source,
    format,
    compression: job.compression,
  };
  return { settings, source, stored, continues: true, views, scene: new Scene(groupByVolume(job, views), job) };
}

/** Refuses stored views whose voxels have changed since the job was cut, or that a corrected rule now fuses otherwise. */
export async function checkStoredViews({ settings: { output, given }, stored, views }: Workload): Promise<void> {
  await guardSideFiles(given, stored.version);
  const changed = await findChangedView(stored.fingerprint ?? [], views, given);
  if (changed) {
    const problem = `it was begun from other voxels than ${storedArrayOfView(changed).address.path} holds now`;
    throw new FuseError(
      "JOB_CHANGED",
      `${output}: ${problem}. Restore that input, or cut the job again with --overwrite.`,
    );
  }
  const [rule] = await correctedRulesOfViews(stored, views, given);
  if (rule) {
    const advice = "Run the command that cut it again, which starts its tasks over.";
    throw new FuseError("JOB_CHANGED", `${output}: an earlier volfuse began it, and ${rule}. ${advice}`);
  }
}
