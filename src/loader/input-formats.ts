// The table of everything that can be given as the input. The first format that detects and opens an input wins.

import { kindAt } from "../storage/io/read.js";
import { folderOf, joinLocation, nameOf } from "../storage/store/location.js";
import type { Catalog } from "./catalog/catalog.js";
import { IMAGE_FORMATS, type ImageFormat, isHdf5 } from "./formats/image-formats.js";
import { hasTableHeader, isPattern, RESAVE_STEP, refuseVendorFile, textOf, vendorFormatOf } from "./formats/names.js";

/** What is known of an input before its format is. */
export interface Input {
  readonly path: string;
  /** Where the voxels of an XML or tile configuration are now. */
  readonly data?: string;
  /** The first 4 KiB, if the input is a file. */
  readonly head?: Buffer;
  readonly isFolder?: boolean;
  /** True if the user says that the images in a folder are tiles, whatever their names suggest. */
  readonly holdsTiles?: boolean;
}

export interface InputFormat {
  readonly name: string;
  detect(input: Input): boolean | Promise<boolean>;
  /** Returns the catalog, or the path of what is to be read instead, or undefined to let the next format try. */
  open(input: Input): Promise<Catalog | string | undefined>;
}

const standalone = (): Promise<typeof import("./formats/standalone.js")> => import("./formats/standalone.js");

function listsTiles(head: Buffer): boolean {
  return /^[ \t]*dim\w*[ \t]*=/im.test(textOf(head));
}

function imageFile(format: ImageFormat): InputFormat {
  return {
    name: format.name,
    detect: ({ head }) => head !== undefined && format.detect(head),
    async open({ path }) {
      const images = await format.open(path);
      return images && (await standalone()).catalogOfSeries(path, format.name, images);
    },
  };
}

export const INPUT_FORMATS: readonly InputFormat[] = [
  {
    name: "pattern with named parts",
    detect: async ({ path, head }) => !head && /\{\w+\}/.test(path) && !(await kindAt(path)),
    open: async ({ path }) => (await import("./formats/named-pattern.js")).openNamedPattern(path),
  },
  {
    name: "folder with a dataset.xml",
    // A server may refuse to say what is absent. If it refuses everything, the next request reports that.
    detect: async ({ path, isFolder }) =>
      isFolder === true && (await kindAt(joinLocation(path, "dataset.xml")).catch(() => undefined)) === "file",
    open: async ({ path }) => joinLocation(path, "dataset.xml"),
  },
  {
    name: "N5, Zarr or folder of tiles",
    detect: ({ isFolder }) => isFolder === true,
    open: async ({ path, holdsTiles }) => (await standalone()).openFolder(path, holdsTiles),
  },
  {
    name: "metadata file of N5 or Zarr",
    detect: ({ path, head }) =>
      head !== undefined && /^(zarr\.json|attributes\.json|\.z(attrs|array|group))$/.test(nameOf(path)),
    open: async ({ path }) => folderOf(path),
  },
  ...IMAGE_FORMATS.map(imageFile),
  {
    name: "vendor file without a reader",
    detect: ({ path, head }) => head !== undefined && vendorFormatOf(path) !== undefined,
    open: async ({ path }) => void refuseVendorFile(path, `Define a dataset over it. ${RESAVE_STEP}`),
  },
  {
    name: "HDF5",
    detect: ({ head }) => head !== undefined && isHdf5(head),
    open: async ({ path }) => (await standalone()).openHdf5Input(path),
  },
  {
    name: "BigStitcher XML",
    detect: ({ path, head }) =>
      head !== undefined && (/^\s*</.test(textOf(head)) || (!listsTiles(head) && /\.xml$/i.test(path))),
    open: async ({ path, data }) => (await import("./formats/spimdata/read.js")).readSpimData(path, data),
  },
  {
    name: "table of tiles",
    detect: ({ path, head }) =>
      head !== undefined && !listsTiles(head) && (hasTableHeader(head) || /\.[ct]sv$/i.test(path)),
    open: async ({ path, data }) => (await import("./formats/tile-table.js")).readTileTable(path, data),
  },
  {
    name: "tile configuration",
    detect: ({ path, head }) => head !== undefined && (listsTiles(head) || /\.txt$/i.test(path)),
    open: async ({ path, data }) => (await import("./formats/tile-configuration.js")).readTileConfiguration(path, data),
  },
  {
    name: "pattern of TIFF files",
    detect: ({ path, head, isFolder }) => !head && !isFolder && isPattern(nameOf(path)),
    open: async ({ path }) => (await standalone()).openPattern(path),
  },
];
