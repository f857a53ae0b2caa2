// The image loaders of BigDataViewer's XML, and those that wrap others.

import { formatVector, quote } from "../../../base/format.js";
import { perAxis, sameVector } from "../../../geometry/vector.js";
import { joinLocation } from "../../../storage/store/location.js";
import {
  type FlatField,
  type ImageSource,
  keyOfView,
  type LevelEntry,
  type Piece,
  type ViewEntry,
  viewKey,
} from "../../catalog/catalog.js";
import type { XmlElement } from "../../images/xml.js";
import { n5Loader, omeZarrLoader, universeLoader, zarrGroupsLoader } from "./containers.js";
import { type Loader, type LoaderContext, unsupportedSource } from "./context.js";
import type { FieldImage } from "./lists.js";
import { sequenceOf } from "./sequence.js";

async function flatFieldLoader(context: LoaderContext): Promise<ImageSource> {
  const { element, lists, resolver } = context;
  const inner = await openLoader({ ...context, element: element.required("WrappedImgLoader").required("ImageLoader") });
  const active = /^true$/i.test(element.attribute("Active") ?? "");
  const fields = lists.flatFields.in(element.child("FlatFields"));
  const files = await resolver.sideFiles(
    [...fields.values()].flatMap(({ bright, dark }) => [bright?.path ?? [], dark?.path ?? []].flat()),
  );
  const locate = (image: FieldImage | undefined): string | undefined => {
    const file = image && files.get(image.path);
    return file && image.dataset ? joinLocation(file, image.dataset) : file;
  };
  return {
    ...inner,
    paths: [...inner.paths, ...files.values()],
    flatFieldOf(view: ViewEntry): FlatField | undefined {
      const field = fields.get(keyOfView(view));
      if (!field) return inner.flatFieldOf?.(view);
      return { active, bright: locate(field.bright), dark: locate(field.dark) };
    },
  };
}

/** Takes a piece of a view that may itself be a piece. */
function pieceWithin(piece: Piece, outer: Omit<Piece, "size"> | undefined): Piece {
  return outer ? { ...outer, min: perAxis((axis) => outer.min[axis] + piece.min[axis]), size: piece.size } : piece;
}

/**
 * The levels of a piece. One whose voxels do not begin where the piece does would be shifted against level 0, so it is
 * left out, and a finer one is read instead.
 */
function levelsOfPiece(levels: readonly LevelEntry[], piece: Piece): LevelEntry[] {
  return levels
    .map((level) => ({ ...level, piece: pieceWithin(piece, level.piece) }))
    .filter(({ factors, piece: { min, size } }) =>
      factors.every((factor, axis) => min[axis] === 0 || (min[axis] % factor === 0 && size[axis] >= factor)),
    );
}

async function splitLoader(context: LoaderContext): Promise<ImageSource> {
  const { element, lists } = context;
  const described = element.required("SequenceDescription");
  const sequence = sequenceOf(described, lists);
  const splits = lists.splits.in(element.child("SetupIds"));
  const originOf = (view: ViewEntry): { whole: ViewEntry; piece: Piece } => {
    const { id, size: stated } = view.setup;
    const split = splits.get(id);
    const setup = split && sequence.setups.get(split.original);
    if (!split || !setup) throw element.fault(`setup ${id} has no <SetupIdDefinition> that leads to an original setup`);
    const size = perAxis((axis) => split.max[axis] + 1 - split.min[axis]);
    if (stated && !sameVector(stated, size)) {
      throw element.fault(
        `setup ${id} has the size ${formatVector(stated)}, but its <min> and <max> span ${formatVector(size)}`,
      );
    }
    return { whole: { ...view, setup }, piece: { min: split.min, size, wholeSize: setup.size } };
  };
  const wholes = new Map<string, ViewEntry>();
  for (const view of context.views) {
    const { whole } = originOf(view);
    wholes.set(viewKey(whole.timepoint, whole.setup.id), whole);
  }
  const wrapped = element.child("ImageLoader") ?? described.required("ImageLoader");
  const inner = await openLoader({ ...context, element: wrapped, sequence, views: [...wholes.values()] });
  return {
    paths: inner.paths,
    filesOf: (view) => inner.filesOf(originOf(view).whole),
    statedType: async (view) => inner.statedType?.(originOf(view).whole),
    async levelsOf(view: ViewEntry): Promise<LevelEntry[]> {
      const { whole, piece } = originOf(view);
      return levelsOfPiece(await inner.levelsOf(whole), piece);
    },
    flatFieldOf(view: ViewEntry): FlatField | undefined {
      const { whole, piece } = originOf(view);
      const field = inner.flatFieldOf?.(whole);
      return field && { ...field, piece: pieceWithin(piece, field.piece) };
    },
  };
}

const hdf5 = (): Promise<typeof import("./hdf5.js")> => import("./hdf5.js");
const files = (): Promise<typeof import("./files.js")> => import("./files.js");

const vendor = (): Promise<typeof import("./vendor-loaders.js")> => import("./vendor-loaders.js");

/** The loaders by their `format`, or by the Java `class` that early files give instead. */
const LOADERS: readonly (readonly [RegExp, Loader])[] = [
  [/^bdv\.n5(\.cloud|\.s3)?$/i, n5Loader],
  [/^bdv\.multimg\.zarr$/i, zarrGroupsLoader],
  [/^bdv\.n5\.universe$/i, universeLoader],
  [/^(bdv\.)?ome\.zarr(\.s3)?$/i, omeZarrLoader],
  [/^bdv\.hdf5(\.ulong)?$|\.Hdf5ImageLoader$/i, async (context) => (await hdf5()).hdf5Loader(context)],
  [/^(bdv\.imaris|ims)$/i, async (context) => (await hdf5()).imarisLoader(context)],
  [/^spimreconstruction\.(filemap2|filelist)$/i, async (context) => (await files()).fileMapLoader(context)],
  [/^spimreconstruction\.stack\.(ij|loci)$/i, async (context) => (await files()).stackLoader(context)],
  [/^spimreconstruction\.wrapped\.flatfield\.(default|multiresolution|viewer)$/i, flatFieldLoader],
  [/^spimreconstruction\.lightsheetz1$/i, async (context) => (await vendor()).lightsheetLoader(context)],
  [/^spimreconstruction\.micromanager$/i, async (context) => (await vendor()).microManagerLoader(context)],
  [/^spimreconstruction\.openersimageloader$/i, async (context) => (await vendor()).openersLoader(context)],
  [/^bigstitcher\.smartspim$/i, async (context) => (await vendor()).smartSpimLoader(context)],
  [/^volfuse\.arrays$/, async (context) => (await import("./arrays.js")).arraysLoader(context)],
  [/^split\.(viewer|multiresolution)?imgloader$/i, splitLoader],
];

export function loaderName(element: XmlElement): string {
  return element.attribute("format")?.toLowerCase() ?? element.attribute("class") ?? "";
}

export async function openLoader(context: LoaderContext): Promise<ImageSource> {
  const name = loaderName(context.element);
  const loader = LOADERS.find(([names]) => names.test(name))?.[1];
  return loader ? loader(context) : unsupportedSource(context.element, `the image loader ${quote(name)}`);
}
