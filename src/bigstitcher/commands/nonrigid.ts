// nonrigid-fusion: one volume, warped by its interest points, into a dataset that the command creates.

import { badOption } from "../../fusion/option-values.js";
import { FILES } from "../../fusion/state/folder.js";
import { guardInputs, guardReplacing, inputsOf } from "../../fusion/state/guard.js";
import { siteOf, statePath } from "../../fusion/state/site.js";
import { perAxis, type Vec3 } from "../../geometry/vector.js";
import { sizeOf } from "../../storage/store.js";
import type { Host, Prepared } from "../command.js";
import { factsOf, prepareFillings, targetOf } from "../fill.js";
import { chooseShape } from "../grid.js";
import { jobName } from "../job-names.js";
import { chooseVoxels, imageNode, levelNodes, type Pyramid, type PyramidNodes, viewNodes } from "../layout.js";
import { chooseCompression } from "../store/compression.js";
import { containerFor, firstFilled } from "../store/container.js";
import { isSameLayout } from "../store/folder.js";
import { exclusively } from "../store/lock.js";
import { isZarr, usesShards } from "../store/storage.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { NONRIGID_FLAGS } from "../syntax/tables.js";
import { narrow, readProject, warnOfMixture } from "../views.js";
import { checkXmlOut, withFusedView } from "../xml/fused.js";
import { saveXml } from "../xml/text.js";

type Values = ValuesOf<typeof NONRIGID_FLAGS>;

function chooseShards({ storage, useSharding, shardSize, blockSize }: Values, { warn }: Host): Vec3 | undefined {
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

export async function nonrigidFusion(values: Values, host: Host): Promise<Prepared> {
  const { output, storage, dataset, bdv, xmlOut, blockSize, labels, overwrite } = values;
  if (!dataset === !bdv) throw badOption("give either -d/--n5Dataset, such as -d /ch488/s0, or --bdv t,s with -xo.");
  const { dataType, range = [] } = chooseVoxels(values, host);
  if (dataType !== "float32" && (values.minIntensity === undefined || values.maxIntensity === undefined))
    throw badOption(`-p ${values.dataType} needs --minIntensity and --maxIntensity.`);
  const shardBlocks = chooseShards(values, host);
  const catalog = narrow(await readProject(values, host), values, host);
  warnOfMixture(catalog.views, host, "Choose one of each with --timepointId and --channelId.");
  await guardInputs([output], inputsOf(catalog));
  const container = await containerFor(output, storage, host);
  await checkXmlOut(bdv !== undefined, xmlOut, container, catalog);

  const { box, grid, factors } = await chooseShape(catalog, values, host);
  const compression = chooseCompression(storage, {}, host.warn);
  const pyramid = { storage, grid, factors, blockSize, shardBlocks, dataType, compression };
  const { levels, others } = bdv ? viewNodes(pyramid, bdv[0], bdv[1]) : datasetNodes(pyramid, dataset ?? "");
  const [finest, ...coarser] = levels;
  const nodes = [...others, { ...finest, attributes: { ...finest.attributes, offset: box.low } }, ...coarser];
  const projectText = bdv && xmlOut ? (): Promise<string> => withFusedView(xmlOut, container, pyramid, bdv) : undefined;
  await projectText?.();
  await container.check(nodes);
  const name = jobName("nonrigid", finest.key);
  const isOurs = (await sizeOf(statePath(siteOf(container.workplace, name), FILES.job))) !== undefined;
  const other = await firstFilled(
    container,
    levels,
    (i, old) => isOurs && old !== undefined && isSameLayout(old, levels[i].array),
  );
  if (other !== undefined) {
    guardReplacing(output, `it already holds /${other}`, { overwrite, advice: "Choose another dataset" });
  }
  const filling = {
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
  const fill = await prepareFillings(container, nodes, [filling], host);
  return {
    facts: { ...factsOf(container, levels), xml: xmlOut },
    async run() {
      const outcome = await fill();
      // Runs for other views may be adding theirs.
      if (projectText && xmlOut)
        await exclusively(container.workplace, host.signal, async () => saveXml(xmlOut, await projectText()));
      return outcome;
    },
  };
}
