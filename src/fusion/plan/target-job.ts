// Planning for a target (../target.ts): nothing is derived but the tasks.
import type { Job, Numerics } from "../job.js";
import type { Settings } from "../settings.js";
import type { Target } from "../target.js";
import { describeChannels } from "./channels.js";
import { stagesFor } from "./layout.js";

export function targetJob({ given }: Settings, target: Target, numerics: Numerics): Job {
  const { catalog, grid, factors, firstLevel, arrays } = target;
  const { dataType, compression } = arrays.levels[firstLevel].form;
  const levels = arrays.levels.map(({ form: { size, blockSize, shardBlocks } }, level) => ({
    ...{ size, blockSize, shardBlocks },
    factors: factors[level],
  }));
  const [{ range }] = describeChannels(catalog, [0], { ...given, fusion: undefined }, dataType);
  return {
    ...numerics,
    dataType,
    ...{ format: "given", compression, grid, levels, arrays },
    stages: stagesFor(levels, firstLevel, arrays.volumes.length),
    channels: [{ id: 0, name: "0", color: "FFFFFF", range }],
    timepoints: [...arrays.volumes.keys()],
  };
}
