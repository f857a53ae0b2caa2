import { fileURLToPath } from "node:url";
import { FuseError } from "../base/errors.js";
import { formatList } from "../base/format.js";
import { absolute, folderOf, isHttp, isRemote, nameOf, within } from "../storage/location.js";
import { kindAt, namesIn } from "../storage/store.js";
import type { Catalog } from "./catalog.js";
import { imageKindOf, readHead } from "./formats/image-file.js";
import { isPattern, RESAVE_STEP, refuseVendorFile } from "./formats/names.js";
import { refuseUnfinished } from "./formats/own-outputs.js";

export interface CatalogOptions {
  /** Where the voxels of an XML or tile configuration are now: their file or folder, or the folder around that. */
  readonly data?: string;
  /** For a command that adds to a container, and reads only its XML. */
  readonly allowsUnfinished?: boolean;
}

const KINDS =
  "Give a BigStitcher XML, a Fiji TileConfiguration.txt, a TIFF, OME-Zarr, N5 or Imaris image, or a folder of tiles";
/** A folder may stand for a file, and that for the XML beside it. */
const MAX_HOPS = 4;

/** A catalog, or the path of what is to be read instead. */
type Opened = Catalog | string;

const standalone = (): Promise<typeof import("./formats/standalone.js")> => import("./formats/standalone.js");

async function missing(path: string, folder: string, problem: string): Promise<FuseError> {
  const names = isRemote(folder) ? [] : await namesIn(folder).catch(() => []);
  const likely = names.filter((name) => /\.(xml|zarr|n5|ims|ome\.tiff?)$|^tileconfig.*\.txt$/i.test(name));
  const hint = likely.length > 0 ? `, such as ${formatList(likely, 5)}` : "";
  return new FuseError("MISSING_INPUT", `${path}: ${problem}. ${KINDS}${hint}.`);
}

/** Tells the format by the content, because people rename these files. */
async function openFile(path: string, head: Buffer, { data }: CatalogOptions): Promise<Opened> {
  if (/^(zarr\.json|attributes\.json|\.z(attrs|array|group))$/.test(nameOf(path))) return folderOf(path);
  refuseVendorFile(path, `Define a dataset over it. ${RESAVE_STEP}`);
  const kind = imageKindOf(head);
  if (kind) return (await standalone()).openImageFile(path, kind);
  const text = head.toString("latin1").replace(/^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)|\0/g, "");
  const isTiles = /^[ \t]*dim[ \t]*=/im.test(text);
  if (/^\s*</.test(text) || (!isTiles && /\.xml$/i.test(path))) {
    return (await import("./formats/spimdata/read.js")).readSpimData(path, data);
  }
  if (isTiles || /\.txt$/i.test(path)) {
    return (await import("./formats/tile-configuration.js")).readTileConfiguration(path, data);
  }
  throw new FuseError("UNSUPPORTED", `${path}: this kind of file is not a dataset that can be fused. ${KINDS}.`);
}

async function openFolder(path: string): Promise<Opened | undefined> {
  const usual = within(path, "dataset.xml");
  // A server may refuse to say what is absent. If it refuses everything, the next request reports that.
  return (await kindAt(usual).catch(() => undefined)) === "file" ? usual : (await standalone()).openFolder(path);
}

async function open(path: string, options: CatalogOptions): Promise<Opened> {
  // A web server answers for a folder with anything or nothing, so there the name decides what is tried first.
  const isFolder = isHttp(path) ? !/\.(?!zarr$|n5$)[a-z]\w{1,5}$/i.test(nameOf(path)) : undefined;
  const [, hdf5, key] = /^(.+\.(?:h5|hdf5))\/(.+)$/i.exec(path) ?? [];

  if (hdf5 && (await kindAt(hdf5)) === "file") return (await standalone()).openHdf5Input(hdf5, key);
  if (isFolder ?? (await kindAt(path)) === "folder") {
    const opened = await openFolder(path);
    if (opened) return opened;
    if (!isHttp(path)) throw await missing(path, path, "this folder holds no dataset.xml and no other dataset");
  }
  const head = await readHead(path);
  if (head && !(isFolder && /<(!doctype )?html/i.test(head.toString("latin1")))) return openFile(path, head, options);
  if (isPattern(nameOf(path))) return (await standalone()).openPattern(path);
  const problem = isFolder ? "no dataset was found there, and a web server cannot list tiles" : "there is no such file";
  throw await missing(path, folderOf(path), problem);
}

/** Reads the description of a dataset. For an XML no array is opened, so it works where the voxels are absent. */
export async function readCatalog(input: string, options: CatalogOptions = {}): Promise<Catalog> {
  let opened: Opened = absolute(/^file:\/\/\//i.test(input) ? fileURLToPath(input) : input);
  for (let hop = 0; hop < MAX_HOPS && typeof opened === "string"; hop++) opened = await open(opened, options);
  if (typeof opened === "string") throw await missing(input, folderOf(opened), "it leads to no dataset");
  if (options.data !== undefined && opened.gridAnchor !== undefined) {
    throw new FuseError("BAD_OPTION", `${opened.path}: it holds its own voxels, so --data cannot apply. Leave it out.`);
  }
  const containers = opened.listed && !options.allowsUnfinished ? opened.images.paths : [];
  if (containers.length === 1 && !isRemote(containers[0])) await refuseUnfinished(containers[0]);
  return opened;
}
