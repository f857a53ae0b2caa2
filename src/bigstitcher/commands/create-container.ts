// create-fusion-container: the metadata of every volume, and no voxel.

import { formatNumber } from "../../base/format.js";
import { overlapped } from "../../base/overlap.js";
import { badOption } from "../../fusion/option-values.js";
import { readTotals } from "../../fusion/state/folder.js";
import { guardInputs, guardReplacing, inputsOf, taken } from "../../fusion/state/guard.js";
import { readRunNotes, seemsAlive } from "../../fusion/state/notes.js";
import { busy } from "../../fusion/state/runs.js";
import { jobNameOf, partSitesOf, type Site, sitesIn } from "../../fusion/state/site.js";
import type { Catalog } from "../../loader/catalog.js";
import { field } from "../../storage/json.js";
import { folderOf, shown } from "../../storage/location.js";
import { removeTree } from "../../storage/writes.js";
import type { Host, Prepared } from "../command.js";
import { ATTRIBUTE, datasetsIn, describe } from "../description.js";
import { factsOf } from "../fill.js";
import { chooseShape } from "../grid.js";
import { isVolumeJob } from "../job-names.js";
import { allOf, chooseVoxels, imageNode, levelNodes, type Pyramid, type PyramidNodes, viewNodes } from "../layout.js";
import { chooseCompression } from "../store/compression.js";
import { type Container, containerFor, firstFilled, firstInTheWay, type Node } from "../store/container.js";
import { isSameLayout } from "../store/folder.js";
import { isZarr, usesShards } from "../store/storage.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { CREATE_FLAGS } from "../syntax/tables.js";
import { listedIds, readProject } from "../views.js";
import { loaderElement, projectXml } from "../xml/elements.js";
import { checkXmlOut, fusedView } from "../xml/fused.js";
import { saveXml } from "../xml/text.js";

type Values = ValuesOf<typeof CREATE_FLAGS>;
type Place = readonly [channel: number, timepoint: number];

/** More would make a root attribute past the size of JSON that is read. */
const MAX_LEVEL_INFOS = 80_000;

/** Only Zarr's arrays lie within the group. The datasets of the other storages have fixed names. */
function volumeNodes(pyramid: Pyramid, group: string, places: readonly Place[], isBdv: boolean): PyramidNodes[] {
  if (isZarr(pyramid.storage)) {
    const levels = levelNodes(pyramid, (level) => (group === "" ? String(level) : `${group}/${level}`));
    return [{ levels, others: [imageNode(pyramid, group, levels)] }];
  }
  return places.map(([c, t]) =>
    isBdv ? viewNodes(pyramid, t, c) : { levels: levelNodes(pyramid, (level) => `ch${c}tp${t}/s${level}`), others: [] },
  );
}

function fusedXml(
  xml: string,
  container: Container,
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
    loaderElement(container, folderOf(xml), groups),
    groups.map(({ view }) => view),
    nameOf,
  );
}

/**
 * The states that a new container makes void. A job that was stopped stays, so that a whole script can be run again:
 * it is continued only if it is still the same job, and its files are still there. One that was begun on another
 * XML must go.
 */
async function voidStates(container: Container, group: string, isAnother: boolean): Promise<Site[]> {
  const sites = (await sitesIn(container.workplace)).filter((site) => isVolumeJob(group, jobNameOf(site) ?? ""));
  const found = await overlapped(sites, async (site) => {
    const alive = (await overlapped([site, ...(await partSitesOf(site))], readRunNotes)).flat().find(seemsAlive);
    if (alive && isAnother) throw busy(container.location, alive);
    return !alive && (isAnother || (await readTotals(site))) ? [site] : [];
  });
  return found.flat();
}

export async function createContainer(values: Values, host: Host): Promise<Prepared> {
  const { storage, output, group, xmlOut, blockSize, bdv = false, shardSizeFactor } = values;
  const shardBlocks = usesShards(storage, values.useSharding) ? (shardSizeFactor ?? ([8, 8, 2] as const)) : undefined;
  if (shardSizeFactor && !shardBlocks)
    host.warn("--shardSizeFactor has no effect without shards, as in BigStitcher-Spark.");
  const { dataType, range } = chooseVoxels(values, host);
  const compression = chooseCompression(storage, values, host.warn);
  const catalog = await readProject(values, host);
  await guardInputs([output], inputsOf(catalog));
  const container = await containerFor(output, storage, host);
  await checkXmlOut(bdv, xmlOut, container, catalog);

  const listed = listedIds(catalog);
  const { numChannels: channels = listed.channels.length, numTimepoints: timepoints = listed.timepoints.length } =
    values;
  if (channels !== listed.channels.length || timepoints !== listed.timepoints.length) {
    const counts = `${listed.channels.length} channels and ${listed.timepoints.length} time points`;
    host.warn(
      `the XML has ${counts}, and the container will not. Choose the views of each volume with \`fuse fusion -t -c\`.`,
    );
  }
  const { box, grid, factors } = await chooseShape(catalog, values, host);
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
  await container.check(nodes);

  const earlier = (await container.attributesOf(group))[ATTRIBUTE];
  const inTheWay = earlier ? undefined : await firstInTheWay(container, nodes);
  if (inTheWay !== undefined)
    throw taken(
      output,
      `it holds /${inTheWay}, which create-fusion-container did not make for ${group ? `--group ${group}` : "its root"}`,
    );
  const found = await overlapped(arrays, ({ key }) => container.arrayAt(key).catch(() => null));
  const wanted = new Set(arrays.map(({ key }) => key));
  const obsolete = datasetsIn(earlier).filter((key) => !wanted.has(key));
  const changesArrays =
    obsolete.length > 0 || found.some((old, i) => old === null || (old && !isSameLayout(old, arrays[i].array)));
  const all = [...arrays, ...obsolete.map((key) => ({ key }))];
  const erased = await firstFilled(
    container,
    all,
    (i, old) => i < arrays.length && old !== undefined && isSameLayout(old, arrays[i].array),
  );
  if (erased !== undefined)
    guardReplacing(output, `it holds a fusion in another layout, whose /${erased} this would erase`, values);
  if (erased !== undefined) await guardInputs([output], inputsOf(catalog), true);
  const changesInput = field(earlier, "InputXML") !== description.InputXML;
  const states = await voidStates(container, group, changesArrays || changesInput);

  return {
    facts: { ...factsOf(container, volumes[0].levels, channels * timepoints), xml: xmlOut },
    async run() {
      for (const { state } of states) await removeTree(state, host.signal);
      await container.define(nodes, obsolete);
      if (xmlOut) await saveXml(xmlOut, fusedXml(xmlOut, container, group, pyramid, places, catalog));
      const next = `Fill it with: fuse fusion -o ${shown(output)}${group && ` --group ${group}`}`;
      return { alreadyFinished: false, files: 0, bytes: 0, next };
    },
  };
}
