// The command create-fusion-container writes the metadata of every volume, and no voxel.

import { badOption } from "../../base/errors.js";
import { formatNumber } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { findLiveRun } from "../../jobs/state/heartbeat.js";
import { outputBusy } from "../../jobs/state/lock.js";
import { type JobPaths, jobNameOf, listPartPaths } from "../../jobs/state/paths.js";
import type { Catalog } from "../../loader/catalog/catalog.js";
import { pyramidAttributes } from "../../output/formats/n5.js";
import { guardInputs, guardReplacing, inputsOf, outputExists } from "../../output/state/guard.js";
import { listJobPaths } from "../../output/state/locate.js";
import { readTotals } from "../../output/state/stored-job.js";
import { saveXml } from "../../output/xml/editor.js";
import { loaderElement, projectXml } from "../../output/xml/elements.js";
import { fusedView } from "../../output/xml/fused-project.js";
import { field } from "../../storage/io/json.js";
import { removeTree } from "../../storage/io/write.js";
import { displayLocation, folderOf } from "../../storage/store/location.js";
import type { CommandContext, PreparedCommand } from "../steps/command.js";
import { ATTRIBUTE, datasetsIn, describe } from "../steps/description.js";
import { checkXmlOut } from "../steps/fused-xml.js";
import { chooseShape } from "../steps/grid.js";
import { isVolumeJob } from "../steps/job-names.js";
import {
  allOf,
  chooseVoxels,
  imageNode,
  levelNodes,
  type Pyramid,
  type PyramidNodes,
  viewNodes,
} from "../steps/layout.js";
import { listedIds, readProject } from "../steps/views.js";
import { summaryOf } from "../steps/volume-jobs.js";
import { chooseCompression } from "../store/compression.js";
import { isSameLayout } from "../store/folder.js";
import { firstConflict, firstFilled, type Hierarchy, type Node } from "../store/hierarchy.js";
import { openHierarchyForWriting } from "../store/open.js";
import { isZarr, usesShards } from "../store/storage.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { CREATE_FLAGS } from "../syntax/tables.js";

type Values = ValuesOf<typeof CREATE_FLAGS>;
type Place = readonly [channel: number, timepoint: number];

/** With more entries, the root attribute would pass the size limit for JSON files. */
const MAX_LEVEL_INFOS = 80_000;

/** Only Zarr's arrays lie within the group. The datasets of the other storages have fixed names. */
function volumeNodes(pyramid: Pyramid, group: string, places: readonly Place[], isBdv: boolean): PyramidNodes[] {
  if (isZarr(pyramid.storage)) {
    const levels = levelNodes(pyramid, (level) => (group === "" ? String(level) : `${group}/${level}`));
    return [{ levels, others: [imageNode(pyramid, group, levels)] }];
  }
  if (isBdv) return places.map(([c, t]) => viewNodes(pyramid, t, c));
  const attributes = pyramidAttributes(pyramid.grid, pyramid.factors);
  return places.map(([c, t]) => ({
    levels: levelNodes(pyramid, (level) => `ch${c}tp${t}/s${level}`),
    others: pyramid.storage === "N5" ? [{ key: `ch${c}tp${t}`, attributes }] : [],
  }));
}

function fusedXml(
  xml: string,
  hierarchy: Hierarchy,
  group: string,
  { grid }: Pyramid,
  places: readonly Place[],
  input: Catalog,
): string {
  const groups = places.map(([channel, timepoint]) => ({
    view: fusedView(grid, timepoint, channel),
    path: group,
    channel,
    timepoint,
  }));
  const { channels } = listedIds(input);
  const keepsChannels = places.at(-1)?.[0] === channels.length - 1;
  const nameOf = (index: number): string =>
    (keepsChannels && input.channels.get(channels[index])?.name) || `Channel ${index}`;
  return projectXml(
    loaderElement(hierarchy, folderOf(xml), groups),
    groups.map(({ view }) => view),
    (attribute, index) => (attribute === "channel" ? nameOf(index) : undefined),
  );
}

/**
 * Finds the job states that a new container invalidates. A stopped job stays, so that a whole script can be run again:
 * it continues only if it is still the same job and its files still exist. A job that was begun on another XML is
 * removed.
 */
async function obsoleteStates(hierarchy: Hierarchy, group: string, isAnother: boolean): Promise<JobPaths[]> {
  const allPaths = (await listJobPaths(hierarchy.workFolder)).filter((paths) =>
    isVolumeJob(group, jobNameOf(paths) ?? ""),
  );
  const found = await mapConcurrent(allPaths, async (paths) => {
    const alive = await findLiveRun([paths, ...(await listPartPaths(paths))]);
    if (alive && isAnother) throw outputBusy(hierarchy.location, alive);
    return !alive && (isAnother || (await readTotals(paths))) ? [paths] : [];
  });
  return found.flat();
}

export async function createContainer(values: Values, context: CommandContext): Promise<PreparedCommand> {
  const { storage, output, group, xmlOut, blockSize, bdv = false, shardSizeFactor } = values;
  const shardBlocks = usesShards(storage, values.useSharding) ? (shardSizeFactor ?? ([8, 8, 2] as const)) : undefined;
  if (shardSizeFactor && !shardBlocks)
    context.warn("--shardSizeFactor has no effect without shards, as in BigStitcher-Spark.");
  const { dataType, range } = chooseVoxels(values, context);
  const compression = chooseCompression(storage, values, context.warn);
  const catalog = await readProject(values, context);
  await guardInputs([output], inputsOf(catalog));
  const hierarchy = await openHierarchyForWriting(output, storage, context);
  await checkXmlOut(bdv, xmlOut, hierarchy, catalog);

  const listed = listedIds(catalog);
  const { numChannels: channels = listed.channels.length, numTimepoints: timepoints = listed.timepoints.length } =
    values;
  if (channels !== listed.channels.length || timepoints !== listed.timepoints.length) {
    const counts = `${listed.channels.length} channels and ${listed.timepoints.length} time points`;
    context.warn(
      `the XML has ${counts}, and the container will not. Choose the views of each volume with \`fuse fusion -t -c\`.`,
    );
  }
  const { box, grid, factors } = await chooseShape(catalog, values, context);
  const isListed = bdv || !isZarr(storage);
  if (isListed && channels * timepoints * factors.length > MAX_LEVEL_INFOS) {
    const problem = `${formatNumber(channels * timepoints * factors.length)} datasets are past the limit of 80,000`;
    throw badOption(`${problem}. Use -s ZARR without --bdv, or lower -ch or -tp.`);
  }
  const places = Array.from(
    { length: isListed ? channels * timepoints : 0 },
    (_, i): Place => [i % channels, Math.floor(i / channels)],
  );
  const pyramid = { storage, grid, factors, blockSize, shardBlocks, dataType, compression, channels, timepoints };
  const volumes = volumeNodes(pyramid, group, places, bdv);
  const arrays = volumes.flatMap(({ levels }) => levels);
  const description = describe({
    inputXml: catalog.path,
    outputXml: xmlOut,
    channels,
    timepoints,
    box,
    range,
    pyramid,
    volumes: volumes.map(({ levels }) => levels),
  });
  const described = volumes.flatMap(allOf);
  const top: Node = {
    key: group,
    attributes: { [ATTRIBUTE]: description, ...described.find(({ key }) => key === group)?.attributes },
  };
  const nodes = [top, ...described.filter(({ key }) => key !== group)];
  await hierarchy.check(nodes);

  const earlier = (await hierarchy.attributesOf(group))[ATTRIBUTE];
  const inTheWay = earlier ? undefined : await firstConflict(hierarchy, nodes);
  if (inTheWay !== undefined)
    throw outputExists(
      output,
      `it holds /${inTheWay}, which create-fusion-container did not make for ${group ? `--group ${group}` : "its root"}`,
    );
  const found = await mapConcurrent(arrays, ({ key }) => hierarchy.arrayAt(key).catch(() => null));
  const wanted = new Set(arrays.map(({ key }) => key));
  const obsolete = datasetsIn(earlier).filter((key) => !wanted.has(key));
  const changesArrays =
    obsolete.length > 0 || found.some((old, i) => old === null || (old && !isSameLayout(old, arrays[i].array)));
  const all = [...arrays, ...obsolete.map((key) => ({ key }))];
  const erased = await firstFilled(
    hierarchy,
    all,
    (i, old) => i < arrays.length && old !== undefined && isSameLayout(old, arrays[i].array),
  );
  if (erased !== undefined)
    guardReplacing(output, `it holds a fusion in another layout, whose /${erased} this would erase`, values);
  if (erased !== undefined) await guardInputs([output], inputsOf(catalog), true);
  const changesInput = field(earlier, "InputXML") !== description.InputXML;
  const states = await obsoleteStates(hierarchy, group, changesArrays || changesInput);

  return {
    facts: { ...summaryOf(hierarchy, volumes[0].levels, channels * timepoints), xml: xmlOut },
    async run() {
      for (const { state } of states) await removeTree(state, context.signal);
      await hierarchy.define(nodes, obsolete);
      if (xmlOut) await saveXml(xmlOut, fusedXml(xmlOut, hierarchy, group, pyramid, places, catalog));
      const next = `Fill it with: fuse fusion -o ${displayLocation(output)}${group && ` --group ${group}`}`;
      return { alreadyFinished: false, files: 0, bytes: 0, next };
    },
  };
}
