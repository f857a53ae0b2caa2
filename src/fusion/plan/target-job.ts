// Plans a job whose grid and arrays are given. Only the tasks are derived.
import type { Job, Numerics } from "../../output/volume/job.js";
import { stagesFor } from "../../output/volume/layout.js";
import { describeChannels } from "./channels.js";
import type { Settings, Target } from "./settings.js";

export function targetJob({ options }: Settings, target: Target, numerics: Numerics): Job {
  const { catalog, grid, factors, firstLevel, arrays } = target;
  const { dataType, compression } = arrays.levels[firstLevel].form;
  const levels = arrays.levels.map(({ form: { size, blockSize, shardBlocks } }, level) => ({
    ...{ size, blockSize, shardBlocks },
    factors: factors[level],
  }));
  const [{ range }] = describeChannels(catalog, [0], { ...options, fusion: undefined }, dataType);
  return {
    ...numerics,
    dataType,
    ...{ format: "given", compression, grid, levels, arrays },
    stages: stagesFor(levels, firstLevel, arrays.volumes.length),
    channels: [{ id: 0, name: "0", color: "FFFFFF", range }],
    timepoints: [...arrays.volumes.keys()],
  };
}
