// A job that was begun under numerics 1 continues as it is, unless a rule that has been corrected since changes its
// voxels. Then all its tasks are done again, so that no output mixes the two.

import { DATA_TYPES } from "../../base/data-type.js";
import { ONE, sameVector } from "../../geometry/vector.js";
import { weighsContent } from "../../kernels/codes.js";
import type { Options } from "../../options/options.js";
import type { StoredJob } from "../../output/state/stored-job.js";
import type { Grid, Job } from "../../output/volume/job.js";
import { storedArrayOfView } from "../sample/read.js";
import type { InputView } from "../views/placement.js";
import { chooseDefaults, hasSeveralViews, withAveragedLevels } from "./decisions.js";
import { NUMERICS_VERSION } from "./identity.js";
import { numericsOf, raisesValues } from "./numerics.js";

interface RuleFacts {
  /** The job as it would be planned today. */
  readonly job: Pick<Job, "interpolation" | "ignoreZeros" | "ignoreNaN" | "dataType" | "grid">;
  readonly views: readonly InputView[];
  readonly hasNaN: boolean;
  readonly isAveraged: boolean;
  /** Whether it read an input's coarser level although the voxels are labels. */
  readonly readsCoarseLabels: boolean;
}

function textOfGrid({ origin, step, size, voxelSize }: Grid): string {
  return String([origin, step, size, voxelSize]);
}

/** Each rule that would change the voxels of a stored job, as a clause for a message. */
export function correctedRules({ identity, job: old }: StoredJob, { job, ...found }: RuleFacts): string[] {
  const isOld = identity.numerics < NUMERICS_VERSION;
  const hasContent = !old.masks && old.channels.some(({ fusion = old.fusion }) => weighsContent(fusion));
  const rules = {
    "a coarser grid now takes the mean of the voxels": found.isAveraged,
    "NaN now covers nothing": found.hasNaN && job.ignoreNaN && !old.ignoreNaN,
    "zero padding is now left out": job.ignoreZeros && !old.ignoreZeros,
    "these voxels are now fused as labels":
      job.interpolation === "nearest" && (old.interpolation !== "nearest" || found.readsCoarseLabels),
    "corrected values now get a wider type": DATA_TYPES[job.dataType].bytes > DATA_TYPES[old.dataType].bytes,
    "content weights are now more exact": hasContent,
    "the grid is now chosen for each axis alone": textOfGrid(old.grid) !== textOfGrid(job.grid),
    "the input's chunks are now decoded as their metadata says": found.views.some(
      (view) => storedArrayOfView(view).layout.wasMisread,
    ),
  };
  return isOld ? Object.entries(rules).flatMap(([rule, applies]) => (applies ? [rule] : [])) : [];
}

/** Does the same for one part of a job, which has only its stored views to judge by. */
export async function correctedRulesOfViews(
  stored: StoredJob,
  views: readonly InputView[],
  options: Options,
): Promise<string[]> {
  const { identity, job: old } = stored;
  if (identity.numerics >= NUMERICS_VERSION) return [];
  const asked = { ...options, ...identity.asked } as Options;
  const combinesViews = old.arrays ? old.arrays.volumes.length === 1 && views.length > 1 : hasSeveralViews(views);
  const { options: decided, samples } = await chooseDefaults({
    ...{ path: "", views: [...views], options: asked, combinesViews, checksType: false, needsSample: true },
    openFinest: async () => [...views],
  });
  const job = { ...old, ...numericsOf(decided, views, { combinesViews, isCorrected: raisesValues(old.brightness) }) };
  const averaged = withAveragedLevels(views, job, asked, () => 0);
  return correctedRules(stored, {
    job: old.arrays ? { ...job, dataType: old.dataType } : job,
    views,
    hasNaN: samples.some(({ hasNaN }) => hasNaN),
    isAveraged: averaged.some((view, i) => view !== views[i]),
    readsCoarseLabels: views.some(({ level }) => !sameVector(level.factors, ONE)),
  });
}
