import { FuseError } from "../../base/errors.js";
import { correctedRulesOfViews } from "../../fusion/plan/corrected-rules.js";
import type { Plan } from "../../fusion/plan/plan.js";
import { guardSideFiles } from "../../fusion/plan/side-files.js";
import { findChangedView } from "../../fusion/sample/fingerprint.js";
import { storedArrayOfView } from "../../fusion/sample/read.js";
import type { InputView } from "../../fusion/views/placement.js";
import { groupByVolume, ViewIndex } from "../../fusion/views/view-index.js";
import type { RunContext } from "../../jobs/context.js";
import type { JobPaths } from "../../jobs/state/paths.js";
import type { Options } from "../../options/options.js";
import { outputOf } from "../../output/state/locate.js";
import type { StoredJob } from "../../output/state/stored-job.js";

/** Makes a plan from a job's stored state instead of its dataset. */
export function planFromState(
  paths: JobPaths,
  options: Options,
  context: RunContext,
  stored: StoredJob,
  source: string,
  views: readonly InputView[],
): Plan {
  const { job } = stored;

  const settings = {
    paths,
    options,
    output: outputOf(paths, job),
    context,
    input: source,
    format: job.format,
    compression: job.compression,
  };
  return { settings, source, stored, continues: true, views, viewIndex: new ViewIndex(groupByVolume(job, views), job) };
}

/** Refuses stored views whose voxels have changed since the job was cut, or that a corrected rule now fuses otherwise. */
export async function checkStoredViews({ settings: { output, options, context }, stored, views }: Plan): Promise<void> {
  await guardSideFiles(options, stored.version);
  const changed = await findChangedView(stored.fingerprint ?? [], views, context);
  if (changed) {
    const problem = `it was begun from other voxels than ${storedArrayOfView(changed).address.path} holds now`;
    throw new FuseError(
      "JOB_CHANGED",
      `${output}: ${problem}. Restore that input, or cut the job again with --overwrite.`,
    );
  }
  const [rule] = await correctedRulesOfViews(stored, views, options);
  if (rule) {
    const advice = "Run the command that cut it again, which starts its tasks over.";
    throw new FuseError("JOB_CHANGED", `${output}: an earlier volfuse began it, and ${rule}. ${advice}`);
  }
}
