// The command nonrigid-fusion warps one volume by its interest points, and writes it into a new dataset.

import { badOption } from "../../base/errors.js";
import { perAxis, type Vec3 } from "../../geometry/vector.js";
import { jobPathsOf, statePath } from "../../jobs/state/paths.js";
import { FILES } from "../../jobs/state/state-files.js";
import { guardInputs, guardReplacing, inputsOf } from "../../output/state/guard.js";
import { saveXml } from "../../output/xml/editor.js";
import { sizeOf } from "../../storage/io/read.js";
import type { CommandContext, PreparedCommand } from "../steps/command.js";
import { checkXmlOut, withFusedView } from "../steps/fused-xml.js";
import { chooseShape } from "../steps/grid.js";
import { jobName } from "../steps/job-names.js";
import { chooseVoxels, imageNode, levelNodes, type Pyramid, type PyramidNodes, viewNodes } from "../steps/layout.js";
import { narrow, readProject, warnOfMixture } from "../steps/views.js";
import { prepareVolumeJobs, summaryOf, targetOf } from "../steps/volume-jobs.js";
import { chooseCompression } from "../store/compression.js";
import { isSameLayout } from "../store/folder.js";
import { firstFilled } from "../store/hierarchy.js";
import { withLock } from "../store/lock.js";
import { openHierarchyForWriting } from "../store/open.js";
import { isZarr, usesShards } from "../store/storage.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { NONRIGID_FLAGS } from "../syntax/tables.js";

type Values = ValuesOf<typeof NONRIGID_FLAGS>;

function chooseShards(
  { storage, useSharding, shardSize, blockSize }: Values,
  { warn }: CommandContext,
): Vec3 | undefined {
  if (!usesShards(storage, useSharding)) {
    if (shardSize) warn("--shardSize has no effect without shards, as in BigStitcher-Spark.");
    return undefined;
  }
  const size = shardSize ?? [1024, 1024, 128];
  const blocks = perAxis((axis) => size[axis] / blockSize[axis]);
  if (blocks.every(Number.isInteger)) return blocks;
  throw badOption(`--shardSize ${size} is not a multiple of --blockSize ${blockSize}. Change one of them.`);
}

/** The levels after `a/s0` are `a/s1` and so on; after any other name they lie within the first. */
function datasetNodes(pyramid: Pyramid, dataset: string): PyramidNodes {
  const stem = dataset.replace(/(^|\/)s0$/, "$1");
  const keyOf = (level: number): string => (level === 0 ? dataset : `${stem === dataset ? `${stem}/` : stem}s${level}`);
  if (stem === dataset && pyramid.factors.length > 1 && pyramid.storage !== "N5") {
    const problem = `in ${pyramid.storage}, the dataset ${dataset} cannot hold its coarser levels`;
    throw badOption(`${problem}. Give -d /${dataset}/s0.`);
  }
  const levels = levelNodes(pyramid, keyOf);
  const group = dataset.slice(0, Math.max(0, dataset.lastIndexOf("/")));
  return { levels, others: isZarr(pyramid.storage) ? [imageNode(pyramid, group, levels)] : [] };
}

export async function nonrigidFusion(values: Values, context: CommandContext): Promise<PreparedCommand> {
  const { output, storage, dataset, bdv, xmlOut, blockSize, labels, overwrite } = values;
  if (!dataset === !bdv) throw badOption("give either -d/--n5Dataset, such as -d /ch488/s0, or --bdv t,s with -xo.");
  const { dataType, range = [] } = chooseVoxels(values, context);
  if (dataType !== "float32" && (values.minIntensity === undefined || values.maxIntensity === undefined))
    throw badOption(`-p ${values.dataType} needs --minIntensity and --maxIntensity.`);
  const shardBlocks = chooseShards(values, context);
  const catalog = narrow(await readProject(values, context), values, context);
  warnOfMixture(catalog.views, context, "Choose one of each with --timepointId and --channelId.");
  await guardInputs([output], inputsOf(catalog));
  const hierarchy = await openHierarchyForWriting(output, storage, context);
  await checkXmlOut(bdv !== undefined, xmlOut, hierarchy, catalog);

  const { box, grid, factors } = await chooseShape(catalog, values, context);
  const compression = chooseCompression(storage, {}, context.warn);
  const pyramid = { storage, grid, factors, blockSize, shardBlocks, dataType, compression };
  const { levels, others } = bdv ? viewNodes(pyramid, bdv[0], bdv[1]) : datasetNodes(pyramid, dataset ?? "");
  const [finest, ...coarser] = levels;
  const nodes = [...others, { ...finest, attributes: { ...finest.attributes, offset: box.low } }, ...coarser];
  const projectText = bdv && xmlOut ? (): Promise<string> => withFusedView(xmlOut, hierarchy, pyramid, bdv) : undefined;
  await projectText?.();
  await hierarchy.check(nodes);
  const name = jobName("nonrigid", finest.key);
  const isOurs = (await sizeOf(statePath(jobPathsOf(hierarchy.workFolder, name), FILES.job))) !== undefined;
  const other = await firstFilled(
    hierarchy,
    levels,
    (i, old) => isOurs && old !== undefined && isSameLayout(old, levels[i].array),
  );
  if (other !== undefined) {
    guardReplacing(output, `it already holds /${other}`, { overwrite, advice: "Choose another dataset" });
  }
  const volumeJob = {
    name,
    target: targetOf(catalog, grid, { factors, levels }),
    options: {
      ignoreZeros: values.keepZeros ? false : undefined,
      nonRigid: labels,
      minIntensity: range[0],
      maxIntensity: range[1],
      overwrite,
    },
  };
  const fill = await prepareVolumeJobs(hierarchy, nodes, [volumeJob], context);
  return {
    facts: { ...summaryOf(hierarchy, levels), xml: xmlOut },
    async run() {
      const outcome = await fill();
      // Runs for other views may be editing the same XML.
      if (projectText && xmlOut)
        await withLock(hierarchy.workFolder, context.signal, async () => saveXml(xmlOut, await projectText()));
      return outcome;
    },
  };
}
