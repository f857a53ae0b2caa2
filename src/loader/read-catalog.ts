import { badOption, FuseError } from "../base/errors.js";
import { formatList } from "../base/format.js";
import type { Vec3 } from "../geometry/vector.js";
import { fileURLToPath } from "../runtime/paths.js";
import { kindAt, namesIn, readHead } from "../storage/io/read.js";
import { canList, hasLatency } from "../storage/io/stores.js";
import { searching } from "../storage/store/access.js";
import { absolute, folderOf, nameOf } from "../storage/store/location.js";
import { type Arrangement, arrangeCatalog, arrangementFor } from "./catalog/arrangement.js";
import type { Catalog, ImageSource, Setup } from "./catalog/catalog.js";
import type { Input, SceneChoice } from "./catalog/input.js";
import { refuseUnfinished } from "./formats/own-outputs.js";
import { INPUT_FORMATS } from "./input-formats.js";

export interface CatalogOptions extends Arrangement, SceneChoice, Pick<Input, "inputVoxelSize"> {
  /** Where the voxels of an XML or tile configuration are now: their file or folder, or the folder around that. */
  readonly data?: string;
  /** For a command that adds to a container, and reads only its XML. */
  readonly allowsUnfinished?: boolean;
}

const KINDS =
  "Give a BigStitcher XML, a Fiji TileConfiguration.txt, a table of tiles, a CZI, ND2 or LIF, a TIFF, OME-Zarr, N5 or Imaris image, or a folder of tiles";
/** A folder may stand for a file, and that for the XML beside it. */
const MAX_HOPS = 5;

/** A catalog, or the path of what is to be read instead. */
type Opened = Catalog | string;

async function missing(path: string, folder: string, problem: string): Promise<FuseError> {
  const names = hasLatency(folder) ? [] : await namesIn(folder).catch(() => []);
  const likely = names.filter((name) => /\.(xml|zarr|n5|ims|czi|nd2|lif|ome\.tiff?)$|^tileconfig.*\.txt$/i.test(name));
  const hint = likely.length > 0 ? `, such as ${formatList(likely, 5)}` : "";
  return new FuseError("MISSING_INPUT", `${path}: ${problem}. ${KINDS}${hint}.`);
}

async function tryFormats(input: Input): Promise<Opened | undefined> {
  for (const format of INPUT_FORMATS) {
    const opened = (await format.detect(input)) && (await format.open(input));
    if (opened) return opened;
  }
  return undefined;
}

async function open(
  path: string,
  { data, grid, scene, takesFirstScene, inputVoxelSize }: CatalogOptions,
): Promise<Opened> {
  const input: Input = { path, data, scene, takesFirstScene, inputVoxelSize };
  const [, hdf5, key] = /^(.+\.(?:h5|hdf5))\/(.+)$/i.exec(path) ?? [];

  if (hdf5 && (await kindAt(hdf5)) === "file")
    return (await import("./formats/standalone.js")).openHdf5Input(hdf5, key);
  // A web server answers for a folder with anything or nothing, so there the name decides what is tried first.
  const kind = canList(path) ? await kindAt(path) : undefined;
  // Asking may have shown that a bucket cannot be listed after all.
  const isFolder = canList(path) ? kind === "folder" : !/\.(?!zarr$|n5$)[a-z]\w{1,5}$/i.test(nameOf(path));
  const asFolder = isFolder && (await tryFormats({ ...input, isFolder, holdsTiles: grid !== undefined }));
  if (asFolder) return asFolder;
  if (isFolder && canList(path))
    throw await missing(path, path, "this folder holds no dataset.xml and no other dataset");

  const start = await readHead(path);
  const head = isFolder && /<(!doctype )?html/i.test(start?.toString("latin1") ?? "") ? undefined : start;
  const asFile = await tryFormats({ ...input, head });
  if (asFile) return asFile;
  if (head)
    throw new FuseError("UNSUPPORTED", `${path}: this kind of file is not a dataset that can be fused. ${KINDS}.`);
  const problem = isFolder ? "no dataset was found there, and the server does not list tiles" : "there is no such file";
  throw await missing(path, folderOf(path), problem);
}

/** The pyramids of views are looked for later than the catalog is read. */
function searchingLater(images: ImageSource): ImageSource {
  const [root = ""] = images.paths;
  const { levelsOf, statedType } = images;
  return {
    ...images,
    levelsOf: (view) => searching(root, () => levelsOf(view)),
    statedType: statedType && ((view) => searching(root, () => statedType(view))),
  };
}

/** Where the places of the views do not depend on the voxel size, that only describes them. */
function withInputVoxelSize(catalog: Catalog, voxelSize: Vec3): Catalog {
  if (catalog.withVoxelSize) return catalog.withVoxelSize(voxelSize);
  const setups = new Map(catalog.views.map(({ setup }) => [setup, { ...setup, voxelSize, unit: "micrometer" }]));
  return { ...catalog, views: catalog.views.map((view) => ({ ...view, setup: setups.get(view.setup) as Setup })) };
}

/** Like `readCatalog`, but the views lie where the input states, whatever the options say. */
export async function readStatedCatalog(input: string, options: CatalogOptions = {}): Promise<Catalog> {
  let opened: Opened = absolute(/^file:\/\/\//i.test(input) ? fileURLToPath(input) : input);
  for (let hop = 0; hop < MAX_HOPS && typeof opened === "string"; hop++) {
    const path: string = opened;
    opened = await searching(path, () => open(path, options));
  }
  if (typeof opened === "string") throw await missing(input, folderOf(opened), "it leads to no dataset");
  if (
    options.data !== undefined &&
    opened.gridAnchor !== undefined &&
    !opened.listed &&
    opened.loader !== "terastitcher"
  ) {
    throw new FuseError("BAD_OPTION", `${opened.path}: it holds its own voxels, so --data cannot apply. Leave it out.`);
  }
  if (options.scene !== undefined && options.scene !== 0 && !opened.scenes)
    throw badOption(
      `${opened.path}: it has no scenes to choose from. Leave --scene out, or choose images with --tile.`,
    );
  if (options.inputVoxelSize) opened = withInputVoxelSize(opened, options.inputVoxelSize);
  const containers = opened.listed && !options.allowsUnfinished ? opened.images.paths : [];
  if (containers.length === 1 && !hasLatency(containers[0])) await refuseUnfinished(containers[0]);
  return { ...opened, images: searchingLater(opened.images) };
}

/** Reads the description of a dataset. For an XML no array is opened, so it works where the voxels are absent. */
export async function readCatalog(input: string, options: CatalogOptions = {}): Promise<Catalog> {
  const stated = await readStatedCatalog(input, options);
  // Tiles that only lack their overlap can still be described. The catalog refuses to have them fused.
  const catalog =
    stated.gridCells && !options.overlap ? stated : arrangeCatalog(stated, arrangementFor(stated, options));
  return { ...catalog, notices: catalog.notices.concat(catalog.placementNotice ?? []) };
}
