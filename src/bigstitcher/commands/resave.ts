// The command resave copies every view into one container, with a pyramid, and only then points the XML at it.

import type { DataType } from "../../base/data-type.js";
import { badOption } from "../../base/errors.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { IDENTITY } from "../../geometry/affine.js";
import { ONE, perAxis, type Vec3 } from "../../geometry/vector.js";
import type { Catalog, ViewEntry } from "../../loader/catalog/catalog.js";
import { PyramidOpener } from "../../loader/pyramids.js";
import { guardInputs, guardReplacing, inputsOf } from "../../output/state/guard.js";
import { fitFactors } from "../../output/volume/given-arrays.js";
import { nameIn } from "../../output/xml/dataset-xml.js";
import { saveXml, XmlText } from "../../output/xml/editor.js";
import { pathElement, projectXml } from "../../output/xml/elements.js";
import type { ArrayAddress } from "../../storage/array/chunked-array.js";
import { isLink, localStats } from "../../storage/io/file-system.js";
import { field } from "../../storage/io/json.js";
import { canList } from "../../storage/io/stores.js";
import { displayLocation, folderOf, joinLocation } from "../../storage/store/location.js";
import { pathFrom } from "../../storage/store/uri.js";
import type { CommandContext, PreparedCommand } from "../steps/command.js";
import { checkXmlPlace, viewLoader } from "../steps/fused-xml.js";
import { ownGrid, proposeFactors } from "../steps/grid.js";
import { stampOf, stampOfChunks } from "../steps/job-names.js";
import { allOf, levelNodes, type Pyramid, viewGroup, viewLevel, viewNodes } from "../steps/layout.js";
import { readProject } from "../steps/views.js";
import { prepareVolumeJobs, summaryOf, targetOf, type VolumeJob } from "../steps/volume-jobs.js";
import { chooseCompression } from "../store/compression.js";
import { isSameLayout } from "../store/folder.js";
import { firstConflict, type Hierarchy } from "../store/hierarchy.js";
import { openHierarchyForWriting } from "../store/open.js";
import { usesShards } from "../store/storage.js";
import { checkPyramid, type ValuesOf } from "../syntax/flag.js";
import type { RESAVE_FLAGS } from "../syntax/tables.js";

type Values = ValuesOf<typeof RESAVE_FLAGS>;
type Layout = Omit<Pyramid, "grid" | "dataType">;

interface Source {
  readonly view: ViewEntry;
  readonly size: Vec3;
  readonly dataType: DataType;
  readonly address: ArrayAddress;
}

const DEFAULT_NAMES = { N5: "dataset.n5", ZARR: "dataset.ome.zarr", ZARR2: "dataset.ome.zarr", HDF5: "dataset.h5" };
const ZARR3_NOTICE =
  "The views are saved as Zarr 3, which BigStitcher opens from version 3 on. " +
  "For BigStitcher 2, and BigStitcher-Spark's main branch, use -s ZARR2 or --N5.";
/** The root attribute that names the dataset whose views a container holds. */
const ORIGIN = "resavedFrom";
const [BASE_PATH, LOADER] = ["/BasePath", "/SequenceDescription/ImageLoader"];

function openSources(catalog: Catalog, signal?: AbortSignal): Promise<Source[]> {
  const pyramids = new PyramidOpener(catalog);
  return mapConcurrent(catalog.views, async (view) => {
    signal?.throwIfAborted();
    const { address, layout } = (await pyramids.openFinest(view)).finest.array;
    return { view, size: layout.size, dataType: layout.dataType, address };
  });
}

/** All views get the longest pyramid that is proposed for any. */
function proposedFor(sources: readonly Source[]): Vec3[] {
  const proposals = sources.map(({ view, size }) => proposeFactors(size, view.setup.voxelSize ?? ONE));
  return proposals.reduce((longest, factors) => (factors.length > longest.length ? factors : longest));
}

/** Returns a text that changes when a view is given another file, or its file is replaced. */
function sourceStamp({ address }: Source): unknown {
  const stats = localStats(address.path);
  return stats?.isFile() ? [address, stats.size, stats.mtimeMs] : address;
}

/**
 * Returns a text that changes when a view that is a folder of chunks is exported again. A web server cannot list those.
 */
async function stampOfFolders(sources: readonly Source[]): Promise<string> {
  const folders = sources.flatMap(({ address: { format, path } }) =>
    (format === "n5" || format === "zarr") && canList(path) ? [path] : [],
  );
  return stampOf(await mapConcurrent(new Set(folders), stampOfChunks));
}

/** One job, and so one pool of workers, takes all the views of a type, whatever their sizes. */
function volumeJobsOf(
  catalog: Catalog,
  sources: readonly Source[],
  layout: Layout,
  filesStamp: string,
  overwrite?: boolean,
): VolumeJob[] {
  const { storage, factors } = layout;
  const groups = new Map<string, Source[]>();
  for (const source of sources) {
    // A view that is thinner than a step of the pyramid takes smaller steps, and cannot share the others' tasks.
    const name = `resave-${source.dataType}-${stampOf(fitFactors(source.size, factors))}`;
    if (!groups.get(name)?.push(source)) groups.set(name, [source]);
  }
  return [...groups].map(([name, members]) => {
    const grid = ownGrid(perAxis((axis) => members.reduce((most, { size }) => Math.max(most, size[axis]), 1)));
    const pyramid = { ...layout, grid, dataType: members[0].dataType, channels: 1 };
    const levels = levelNodes(pyramid, (level) => viewLevel(storage, level));
    const views = members.map(({ view }) => ({ ...view, voxelToWorld: IDENTITY }));
    const volumes = members.map(({ view, size }) => {
      return { prefix: `${viewGroup(storage, view.timepoint, view.setup.id)}/`, channel: 0, timepoint: 0, size };
    });
    const target = targetOf(
      { ...catalog, views },
      grid,
      { factors, levels },
      volumes,
      stampOf(members.map(sourceStamp)),
    );
    return { name, target: { ...target, filesStamp }, options: { overwrite, fusion: "first" } };
  });
}

/** Returns the old XML with another image loader. A dataset that has no XML gets one. */
async function resavedXml(
  catalog: Catalog,
  sources: readonly Source[],
  hierarchy: Hierarchy,
  xml: string,
): Promise<string> {
  const folder = folderOf(xml);
  if (!catalog.listed) {
    const views = sources.map(({ view, size }) => ({ ...view, setup: { ...view.setup, size } }));
    return projectXml(viewLoader(hierarchy, folder, views), views, (attribute, id) => nameIn(catalog, attribute, id));
  }
  const text = await XmlText.read(catalog.path);
  // An XML that is a link is replaced by a file, which then lies elsewhere than its target.
  const hasMoved = folder !== folderOf(catalog.path) || isLink(catalog.path);
  // Interest points and point spread functions stay where they are, and are found through the base path.
  const usesBase = /<(ViewInterestPointsFile|ViewPSF)\b|<PointSpreadFunctions\b[^>/]*>\s*<\w|type\s*=\s*["']relative/i;
  const base = !hasMoved || usesBase.test(text.textWithout(BASE_PATH, LOADER)) ? catalog.basePath : folder;
  if (hasMoved) text.set(BASE_PATH, pathElement("BasePath", base, folder));
  text.set(LOADER, viewLoader(hierarchy, base, catalog.views));
  return text.toString();
}

export async function resave(values: Values, context: CommandContext): Promise<PreparedCommand> {
  const { blockSize, blockScale, downsampling, overwrite } = values;
  if (values.n5 && (values.storage ?? "N5") !== "N5")
    throw badOption(`--N5 contradicts -s ${values.storage}. Give only one.`);
  const storage = values.storage ?? (values.n5 ? "N5" : "ZARR");
  const shardBlocks = usesShards(storage, values.useSharding) ? (blockScale ?? ([16, 16, 1] as const)) : undefined;
  const compression = chooseCompression(storage, values, context.warn);
  const catalog = await readProject(values, context);
  if (!catalog.listed && !values.xmlOut)
    throw badOption(`${catalog.path}: it is no XML. Name the XML to write with -xo.`);
  const xml = values.xmlOut ?? catalog.path;
  const output = values.output ?? joinLocation(folderOf(xml), DEFAULT_NAMES[storage]);
  const hierarchy = await openHierarchyForWriting(output, storage, context);
  await checkXmlPlace(xml, hierarchy);
  if (xml !== catalog.path || !catalog.listed) await guardInputs([xml], inputsOf(catalog));

  const sources = await openSources(catalog, context.signal);
  const factors = downsampling.length > 0 ? checkPyramid(downsampling) : proposedFor(sources);
  const layout = { storage, factors, blockSize, shardBlocks, compression };
  const pyramids = sources.map(({ view: { timepoint, setup }, size, dataType }) =>
    viewNodes({ ...layout, dataType, grid: ownGrid(size, setup.voxelSize, setup.unit) }, timepoint, setup.id),
  );
  const facts = { ...summaryOf(hierarchy, pyramids[0].levels, sources.length), xml };
  const origin = pathFrom(output, catalog.path) ?? displayLocation(catalog.path);
  const isOwn = field(await hierarchy.attributesOf(""), ORIGIN) === origin;
  if (isOwn && xml === catalog.path && catalog.images.paths.includes(output) && !overwrite) {
    // The same command may be run again after it has replaced the XML.
    const isSame = await mapConcurrent(pyramids[0].levels, async ({ key, array }) => {
      const found = await hierarchy.arrayAt(key);
      return found !== undefined && isSameLayout(found, array);
    });
    if (!isSame.includes(false)) return { facts, run: async () => ({ alreadyFinished: true, files: 0, bytes: 0 }) };
  }
  await guardInputs([output], inputsOf(catalog), true);
  if (!isOwn && (await firstConflict(hierarchy, pyramids.flatMap(allOf))) !== undefined) {
    guardReplacing(
      output,
      `it holds views that were not resaved from ${catalog.path}, and that another XML may use`,
      values,
    );
  }

  const nodes = [{ key: "", attributes: { [ORIGIN]: origin } }, ...pyramids.flatMap(allOf)];
  await resavedXml(catalog, sources, hierarchy, xml);
  const fill = await prepareVolumeJobs(
    hierarchy,
    nodes,
    volumeJobsOf(catalog, sources, layout, await stampOfFolders(sources), overwrite),
    context,
  );
  return {
    facts,
    async run() {
      if (storage === "ZARR") context.notice(ZARR3_NOTICE);
      const outcome = await fill();
      // The XML is read again, so that what was saved into it meanwhile is kept.
      await saveXml(xml, await resavedXml(catalog, sources, hierarchy, xml), catalog.listed && catalog.path);
      return outcome;
    },
  };
}
