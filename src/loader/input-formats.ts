// The table of everything that can be given as the input. The first format that detects and opens an input wins.

import { kindAt } from "../storage/io/read.js";
import { folderOf, joinLocation, nameOf } from "../storage/store/location.js";
import { corrupt } from "../storage/store/read-errors.js";
import { unsupported } from "../storage/tiff/tile-image.js";
import type { InputFormat } from "./catalog/input.js";
import { IMAGE_FORMATS, isHdf5 } from "./formats/image-formats.js";
import type { ImageFormat } from "./images/image-format.js";
import { hasTableHeader, isPattern, RESAVE_STEP, refuseVendorFile, textOf, vendorFormatOf } from "./images/names.js";
import { VENDOR_FILE_FORMATS } from "./vendor/formats.js";

const standalone = (): Promise<typeof import("./formats/standalone.js")> => import("./formats/standalone.js");

function listsTiles(head: Buffer): boolean {
  return /^[ \t]*dim\w*[ \t]*=/im.test(textOf(head));
}

function imageFile(format: ImageFormat): InputFormat {
  return {
    name: format.name,
    detect: ({ head }) => head !== undefined && format.detect(head),
    async open(input) {
      if (format.openAsInput) return format.openAsInput(input);
      const { path } = input;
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
    open: async (input) => (await standalone()).openFolder(input),
  },
  {
    name: "metadata file of N5 or Zarr",
    detect: ({ path, head }) =>
      head !== undefined && /^(zarr\.json|attributes\.json|\.z(attrs|array|group))$/.test(nameOf(path)),
    open: async ({ path }) => folderOf(path),
  },
  ...VENDOR_FILE_FORMATS,
  ...IMAGE_FORMATS.map(imageFile),
  {
    name: "damaged CZI, ND2 or LIF",
    detect: ({ path, head }) => head !== undefined && /\.(czi|nd2|lif)$/i.test(path),
    async open({ path, head }) {
      if (head?.toString("latin1", 4, 6) === "jP")
        throw unsupported(
          path,
          "it is an ND2 of the old kind, made of JPEG 2000 boxes, which is not read",
          "Save it again in NIS-Elements.",
        );
      throw corrupt(path, "it does not begin as a file with this suffix does");
    },
  },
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
    open: async ({ path, data, inputVoxelSize }) =>
      (await import("./formats/tile-table.js")).readTileTable(path, data, inputVoxelSize),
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
