// The loaders that read the files as the microscope wrote them. BigStitcher opens those with Bio-Formats or ImageJ.

import { FuseError } from "../../../base/errors.js";
import { formatCount, quote } from "../../../base/format.js";
import { groupBy } from "../../../base/group-by.js";
import { lruCache, remember } from "../../../base/lru-cache.js";
import { sumOf } from "../../../base/math.js";
import { sameVector } from "../../../geometry/vector.js";
import { kindAt, namesIn } from "../../../storage/io/read.js";
import { hasLatency } from "../../../storage/io/stores.js";
import { folderOf, joinLocation } from "../../../storage/store/location.js";
import { filesOfPattern } from "../../../storage/tiff/pattern.js";
import { type ImageSource, keyOfView, type LevelEntry, nameOfView, type ViewEntry } from "../../catalog/catalog.js";
import { isPattern, RESAVE_STEP, refuseVendorFile } from "../../images/names.js";
import { patternOf } from "../../images/planes.js";
import { describeExtent, type StoredImage } from "../../images/stored-image.js";
import { tiffImages } from "../../images/tiff.js";
import { planeNamesIn, stackOfFiles } from "../../vendor/plane-files.js";
import { numberingsOfFile } from "../image-formats.js";
import type { LoaderContext } from "./context.js";
import type { FileMapping } from "./lists.js";

/** The descriptions of this many files are kept, because the views in one file are asked for close together. */
const RECENT_FILES = 64;

/** The file, series and channel that hold a view. */
export interface Mapping {
  /** Alternatives, of which the first that exists is read. */
  readonly texts: readonly string[];
  readonly series: number;
  readonly channel: number;
  readonly timepoint: number;
  /** The number of channels that the XML expects of that series, if it says so. */
  readonly channelCount?: number;
}

/** A folder in the place of a stack holds its planes. */
async function imagesInFolder(folder: string): Promise<StoredImage[]> {
  const names = (await namesIn(folder)).filter((name) => !/^\.|^thumbs\.db$/i.test(name));
  // Planes that are named by a number alone may be a SmartSPIM's, whose depths are rounded.
  if (names.length > 1 && names.every((name) => /^\d+\.(tiff|png)$/.test(name)))
    return [await stackOfFiles(folder, await planeNamesIn(folder))];
  const pattern = names.length > 0 ? patternOf(folder, names) : undefined;
  if (pattern) return tiffImages(joinLocation(folder, pattern), names.length > 1);
  const problem = "a folder of planes must hold only TIFF files whose names differ in one number";
  throw new FuseError("UNSUPPORTED", `${folder}: ${problem}. ${RESAVE_STEP}`);
}

interface Habits {
  /** Whether a name may be a pattern, for the planes of a stack. */
  readonly isGrouped?: boolean;
  /** Whether BigStitcher takes all the planes of a file for z, whatever the file says of channels and time points. */
  readonly isFlat?: boolean;
}

/** The files of a view, and what opens them: the one file, or their pattern. */
interface Stack {
  readonly name: string;
  readonly files: readonly string[];
}

/** A pattern is looked for by its first file. */
function stackAt(text: string, firstFile: string, { isGrouped }: Habits): Stack {
  if (!isGrouped || !isPattern(text)) return { name: firstFile, files: [firstFile] };
  const names = text.split(/[\\/]/);
  const varying = names.slice(names.findIndex(isPattern));
  const name = joinLocation(varying.reduce(folderOf, firstFile), ...varying);
  return { name, files: filesOfPattern(name) };
}

async function numberingsOf({ name, files }: Stack): Promise<StoredImage[][]> {
  refuseVendorFile(files[0], RESAVE_STEP);
  if (name !== files[0]) return [await tiffImages(name, true)];
  return (await kindAt(name)) === "folder" ? [await imagesInFolder(name)] : numberingsOfFile(name, RESAVE_STEP);
}

type ImagesBySeries = ReadonlyMap<number, StoredImage>;

function holds(image: StoredImage | undefined, { channel, timepoint, channelCount }: Mapping): image is StoredImage {
  return (
    image !== undefined &&
    channel < image.channels.length &&
    timepoint < image.timepoints &&
    (channelCount ?? image.channels.length) === image.channels.length
  );
}

/** An XML does not say how its reader numbered the images of a file. That way is taken which explains most of its views. */
function bestNumbering(
  numberings: readonly StoredImage[][],
  views: () => readonly ViewEntry[],
  mappingOf: (view: ViewEntry) => Mapping,
): ImagesBySeries {
  const choices = numberings.map(
    (images): ImagesBySeries => new Map(images.map((image) => [image.series ?? 0, image])),
  );
  const explains = (images: ImagesBySeries, view: ViewEntry): number => {
    const mapping = mappingOf(view);
    const image = images.get(mapping.series);
    const fits = holds(image, mapping) && sameVector(image.size, view.setup.size ?? image.size);
    return Number(fits && image.hasVolume?.(mapping.channel, mapping.timepoint) !== false);
  };
  const scoreOf = (images: ImagesBySeries): number => sumOf(views(), (view) => explains(images, view));
  return choices.reduce((best, images) => (scoreOf(images) > scoreOf(best) ? images : best));
}

/** ImageJ stacks often call their slices frames. The XML's depth shows where BigStitcher took all planes for z. */
function needsFlattening({ size, channels, timepoints }: StoredImage, view: ViewEntry, { isFlat }: Habits): boolean {
  const depth = view.setup.size?.[2];
  const mayBeFlat = isFlat || size[2] * channels.length === 1;
  return mayBeFlat && depth !== size[2] && depth === size[2] * channels.length * timepoints;
}

export async function fileSource(
  { element, views, resolver }: LoaderContext,
  mappingOf: (view: ViewEntry) => Mapping,
  habits: Habits,
): Promise<ImageSource> {
  const texts = [...new Set(views.flatMap((view) => mappingOf(view).texts))];
  const firstFiles = texts.map((text) => (habits.isGrouped ? filesOfPattern(text)[0] : text));
  const located = await resolver.files(firstFiles);
  const firstFileOf = new Map(texts.map((text, i) => [text, located.get(firstFiles[i]) as string]));
  const stackOf = (text: string): Stack => stackAt(text, firstFileOf.get(text) as string, habits);
  const choose = async ({ texts: choices }: Mapping, mayAskHost: boolean): Promise<Stack> => {
    const stacks = choices.map(stackOf);
    for (const stack of stacks.length > 1 ? stacks : []) {
      if ((mayAskHost || !hasLatency(stack.name)) && (await kindAt(stack.name))) return stack;
    }
    return stacks[0];
  };
  const recent = lruCache<string, Promise<ImagesBySeries>>(RECENT_FILES);
  let viewsByFile: Map<string, ViewEntry[]> | undefined;
  const imagesOf = async (stack: Stack, { texts: [text] }: Mapping): Promise<ImagesBySeries> => {
    const viewsInFile = (): ViewEntry[] => {
      viewsByFile ??= groupBy(views, (view) => mappingOf(view).texts[0]);
      return viewsByFile.get(text) ?? [];
    };
    return bestNumbering(await numberingsOf(stack), viewsInFile, mappingOf);
  };
  return {
    // The list is not kept, because grouped stacks can have millions of files.
    get paths(): string[] {
      return [...new Set(texts.flatMap((text) => stackOf(text).files))];
    },
    filesOf: async (view) => (await choose(mappingOf(view), false)).files,
    async levelsOf(view: ViewEntry): Promise<LevelEntry[]> {
      const mapping = mappingOf(view);
      const { series, channel, timepoint } = mapping;
      const stack = await choose(mapping, true);
      const images = await (recent.get(stack.name) ?? remember(recent, stack.name, imagesOf(stack, mapping)));
      const image = images.get(series);
      const held = image ? describeExtent(image) : formatCount(images.size, "image");
      if (holds(image, mapping)) {
        const levels = await image.levelsOf(channel, timepoint);
        const isFlattened = channel + timepoint === 0 && needsFlattening(image, view, habits);
        return isFlattened ? levels.map((level) => ({ ...level, address: { ...level.address, flat: true } })) : levels;
      }
      const wanted = `${nameOfView(view)} is series ${series}, channel ${channel} and time point ${timepoint} of it`;

      const problem = `it has ${held}, but ${element.file} says that ${wanted}, counting from 0`;
      throw new FuseError(
        "BAD_INPUT",
        `${stack.name}: ${problem}. Correct the XML, or resave the dataset in BigStitcher.`,
      );
    },
  };
}

/** `filemap2` and `filelist`: a file, series and channel for each view. */
export async function fileMapLoader(context: LoaderContext): Promise<ImageSource> {
  const { element, lists } = context;
  const mappings: ReadonlyMap<string, FileMapping> = lists.fileMappings.in(element.child("files"));
  // As in BigStitcher, time points count within the files as soon as one file is named for two of them.
  const timeOfFile = new Map<string, string>();
  const holdsTimes = [...mappings].some(([key, { file }]) => {
    const [timepoint] = key.split(",");
    const earlier = timeOfFile.get(file) ?? timepoint;
    timeOfFile.set(file, timepoint);
    return earlier !== timepoint;
  });
  const mappingOf = (view: ViewEntry): Mapping => {
    const found = mappings.get(keyOfView(view));
    if (!found) throw element.fault(`${nameOfView(view)} has no <FileMapping> and is no <MissingView>`);
    const { file, series, channel } = found;
    return { texts: [file], series, channel, timepoint: holdsTimes ? view.timepoint : 0 };
  };
  return fileSource(context, mappingOf, { isGrouped: /^true$/i.test(element.child("ZGrouped")?.text ?? "") });
}

const PLACEHOLDERS = { t: "timepoint", c: "channel", i: "illumination", a: "angle", x: "tile" } as const;
type Attribute = (typeof PLACEHOLDERS)[keyof typeof PLACEHOLDERS];
/** The layout that says "all in one file". */
const IN_ONE_FILE = 2;

/** `stack.ij` and `stack.loci`: file names made from a pattern such as `spim_TL{tt}_Angle{a}.tif`. */
export async function stackLoader(context: LoaderContext): Promise<ImageSource> {
  const { element, sequence } = context;
  const folder = element.child("imagedirectory")?.text || ".";
  const patterns = element.required("filePattern").text.split(";");
  const isInside = (attribute: Attribute): boolean => element.child(`layout${attribute}s`)?.id() === IN_ONE_FILE;
  const stacked = (["angle", "illumination"] as const).find(isInside);
  if (stacked && new Set(context.views.map(({ setup }) => setup[stacked])).size > 1) {
    throw new FuseError(
      "UNSUPPORTED",
      `${element.file}: several ${stacked}s in one file are not supported. ${RESAVE_STEP}`,
    );
  }
  const mappingOf = ({ setup, timepoint }: ViewEntry): Mapping => {
    const nameFor = (attribute: Attribute): string => {
      const id = attribute === "timepoint" ? timepoint : setup[attribute];
      return sequence.names[attribute].get(id) ?? String(id);
    };
    const indexFor = (attribute: Attribute): number => {
      const name = isInside(attribute) ? nameFor(attribute) : "0";
      if (/^\d{1,9}$/.test(name)) return Number(name);
      throw element.fault(
        `a ${attribute} within a file is picked by its name, which must be a number, found ${quote(name)}`,
      );
    };
    const fill = (_: string, letters: string, letter: keyof typeof PLACEHOLDERS): string =>
      nameFor(PLACEHOLDERS[letter]).padStart(letters.length, "0");
    return {
      texts: patterns.map((pattern) => `${folder}/${pattern.trim().replace(/\{(([tciax])\2*)\}/g, fill)}`),
      series: indexFor("tile"),
      channel: indexFor("channel"),
      timepoint: indexFor("timepoint"),
    };
  };
  return fileSource(context, mappingOf, { isFlat: /ij$/i.test(element.attribute("format") ?? "") });
}
