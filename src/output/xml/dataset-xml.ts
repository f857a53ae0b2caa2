// The XML of a dataset in another place, or of a dataset that has none. The voxels stay where they are.

import { groupBy } from "../../base/group-by.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import type { Affine } from "../../geometry/affine.js";
import type { Catalog, LevelEntry, NamedAttribute, ViewEntry } from "../../loader/catalog/catalog.js";
import { ARRAYS_LOADER } from "../../loader/formats/spimdata/arrays.js";
import { isPattern } from "../../loader/images/names.js";
import { PyramidOpener } from "../../loader/pyramids.js";
import type { ArrayAddress } from "../../storage/array/chunked-array.js";
import { isLink } from "../../storage/io/file-system.js";
import { kindAt } from "../../storage/io/read.js";
import { folderOf, joinLocation, nameOf } from "../../storage/store/location.js";
import { XmlText } from "./editor.js";
import {
  loaderElement,
  type ProjectView,
  parentElement,
  pathElement,
  projectXml,
  transformElement,
} from "./elements.js";
import { escaped } from "./escape.js";

const [BASE_PATH, IMARIS_DATASET] = ["/BasePath", /ResolutionLevel 0\/TimePoint (\d+)\/Channel (\d+)\/Data$/];

interface StoredView {
  readonly view: ProjectView;
  readonly levels: readonly LevelEntry[];
  readonly files: readonly string[];
}

/** Writes an `<ImageLoader>`, or returns undefined if its kind cannot describe these views. */
type LoaderWriter = (
  stored: readonly StoredView[],
  base: string,
  catalog: Catalog,
) => string | undefined | Promise<string | undefined>;

/** The loader of files that BigStitcher opens with Bio-Formats. */
const fileMapElement: LoaderWriter = (stored, base, { loader }) => {
  const mappings = stored.map(({ view, levels: [{ address }] }) => {
    const [, timepoint, channel] = (loader === "imaris" && IMARIS_DATASET.exec(address.dataset ?? "")) || [];
    return { view, channel: Number(channel ?? 0), timepoint: Number(timepoint ?? 0), ...address };
  });
  const isGrouped = mappings.some(({ grouped }) => grouped);
  // The address of a vendor's file has a series only if Bio-Formats finds the same voxels there.
  const isKnown = ({ format, series, flat, pagesOnly, path, grouped }: ArrayAddress): boolean =>
    (format === "tiff" || (format === "image" && !grouped) || series !== undefined || loader === "imaris") &&
    !flat &&
    !pagesOnly &&
    (grouped || !isGrouped || !isPattern(path));
  // BigStitcher counts time points within the files as soon as one file is named for two of them.
  const holdsTimes = [...groupBy(mappings, ({ path }) => path).values()].some((own) =>
    own.some(({ view }) => view.timepoint !== own[0].view.timepoint),
  );
  if (
    !mappings.every(
      (mapping) => isKnown(mapping) && (mapping.timepoint ?? 0) === (holdsTimes ? mapping.view.timepoint : 0),
    )
  )
    return undefined;
  const elements = mappings.map(({ view, path, series = 0, channel = 0 }) =>
    parentElement(
      `FileMapping view_setup="${view.setup.id}" timepoint="${view.timepoint}" series="${series}" channel="${channel}"`,
      [pathElement("file", path, base)],
    ),
  );
  return parentElement('ImageLoader format="spimreconstruction.filemap2"', [
    `<ZGrouped>${isGrouped}</ZGrouped>`,
    parentElement("files", elements),
  ]);
};

/** The loader of OME-Zarr images that lie in one folder. */
const zarrGroupsElement: LoaderWriter = async (stored, base) => {
  const root = folderOf(stored[0].files[0]);
  const isImage = ({ levels: [{ address }], files: [group] }: StoredView): boolean =>
    address.format === "zarr" &&
    folderOf(address.path) === group &&
    folderOf(group) === root &&
    /^(tc|c?)zyx$/.test(address.axes ?? "");
  if (!stored.every(isImage)) return undefined;
  const places = stored.map(({ view, files: [group], levels: [{ address }] }) => {
    return { view, path: nameOf(group), channel: address.channel ?? 0, timepoint: address.timepoint ?? 0 };
  });
  const isZarr3 = await kindAt(joinLocation(stored[0].files[0], "zarr.json"));
  return loaderElement({ location: root, storage: isZarr3 ? "ZARR" : "ZARR2" }, base, places);
};

function arraysElement(stored: readonly StoredView[], base: string): string {
  const arrayElement = ({ factors, isOffCentre, address: { path, crop, details, ...fields } }: LevelEntry): string => {
    const attributes = Object.entries({ ...fields, isOffCentre }).flatMap(([name, value]) =>
      value === undefined ? [] : [`${name}="${escaped(String(value))}"`],
    );
    return parentElement(`array ${attributes.join(" ")}`, [
      pathElement("file", path, base),
      `<factors>${factors.join(" ")}</factors>`,
      ...(crop ? [`<crop>${crop.join(" ")}</crop>`] : []),
      ...(details ? [`<details>${escaped(JSON.stringify(details))}</details>`] : []),
    ]);
  };
  const views = stored.map(({ view, levels }) =>
    parentElement(`ViewArrays timepoint="${view.timepoint}" setup="${view.setup.id}"`, levels.map(arrayElement)),
  );
  return parentElement(`ImageLoader format="${ARRAYS_LOADER.format}" version="${ARRAYS_LOADER.version}"`, [
    parentElement("arrays", views),
  ]);
}

function metadataElement({ channels, timeStep, gridAnchor, views }: Catalog): string {
  const element = (tag: string, value: string | number | undefined): string[] =>
    value === undefined ? [] : [`<${tag}>${escaped(String(value))}</${tag}>`];
  return parentElement('ImageMetadata version="1"', [
    ...Array.from(channels, ([id, { color, emissionWavelength }]) =>
      parentElement(`Channel id="${id}"`, [
        ...element("color", color),
        ...element("emissionWavelength", emissionWavelength),
      ]),
    ),
    ...element("timeStep", timeStep),
    ...element("gridAnchor", gridAnchor?.join(" ")),
    ...(views.every(({ setup }) => setup.holdsLabels) ? ["<holdsLabels />"] : []),
  ]);
}

/** Describes a dataset that has no XML, with one of BigStitcher's loaders where one fits. */
async function describeAsXml(catalog: Catalog, xml: string): Promise<string> {
  const [base, pyramids] = [folderOf(xml), new PyramidOpener(catalog)];
  const stored = await mapConcurrent(catalog.views, async (view): Promise<StoredView> => {
    const size = view.setup.size ?? (await pyramids.openFinest(view)).finest.array.layout.size;
    return {
      view: { ...view, setup: { ...view.setup, size } },
      levels: await catalog.images.levelsOf(view),
      files: await catalog.images.filesOf(view),
    };
  });
  const loader =
    (await fileMapElement(stored, base, catalog)) ??
    (await zarrGroupsElement(stored, base, catalog)) ??
    arraysElement(stored, base);
  return projectXml(
    loader,
    stored.map(({ view }) => view),
    (attribute, id) => nameIn(catalog, attribute, id),
    [metadataElement(catalog)],
  );
}

export function nameIn(
  { channels, names }: Catalog,
  attribute: NamedAttribute | "channel",
  id: number,
): string | undefined {
  return attribute === "channel" ? channels.get(id)?.name : names[attribute].get(id);
}

/** The text of a dataset, for editing and saving at `xml`. Its paths keep leading to the same files. */
export async function datasetXmlAt(catalog: Catalog, xml: string): Promise<XmlText> {
  if (!catalog.listed) return new XmlText(xml, await describeAsXml(catalog, xml));
  const text = await XmlText.read(catalog.path);
  // An XML that is a link is replaced by a file, which then lies elsewhere than its target.
  if (folderOf(xml) !== folderOf(catalog.path) || isLink(catalog.path))
    text.set(BASE_PATH, pathElement("BasePath", catalog.basePath, folderOf(xml)));
  return new XmlText(xml, text.toString());
}

/** Like `datasetXmlAt`, but with the folder of `xml` as the base path, which is where interest points are kept. */
export async function datasetXmlBasedAt(catalog: Catalog, xml: string): Promise<XmlText> {
  const folder = folderOf(xml);
  if (!catalog.listed || catalog.basePath === folder) return datasetXmlAt(catalog, xml);
  const relativePath = /<([\w.]+)([^<>]*?)\stype\s*=\s*["']relative["']([^<>]*)(?<!\/)>\s*(?![\s/]|\w+:\/)/g;
  const moved = (await XmlText.read(catalog.path))
    .toString()
    .replace(relativePath, (_, tag: string, before: string, after: string) => {
      const [, type, prefix] = /type="(\w+)">(.*)</s.exec(pathElement(tag, catalog.basePath, folder)) ?? [];
      return `<${tag}${before} type="${type}"${after}>${prefix}/`;
    });
  const text = new XmlText(xml, moved);
  text.set(BASE_PATH, '<BasePath type="relative">.</BasePath>');
  return new XmlText(xml, text.toString());
}

/** Lists views as missing, so that no program fuses them. */
export function addMissingViews(text: XmlText, views: readonly Pick<ViewEntry, "timepoint" | "setup">[]): void {
  const [path, elements] = [
    "/SequenceDescription/MissingViews",
    views.map(({ timepoint, setup }) => `<MissingView timepoint="${timepoint}" setup="${setup.id}" />`),
  ];
  if (elements.length === 0) return;
  if (text.has(path)) text.append(path, elements.join("\n"));
  else text.set(path, parentElement("MissingViews", elements));
}

/** Adds transforms that are applied after all that a view has, in this order. */
export function addTransforms(
  text: XmlText,
  { timepoint, setup }: ViewEntry,
  transforms: readonly (readonly [name: string, Affine])[],
): void {
  const elements = transforms.map(([name, transform]) => transformElement(name, transform)).reverse();
  if (elements.length > 0) text.prepend(registrationPath(timepoint, setup.id), elements.join("\n"));
}

export function registrationPath(timepoint: number, setup: number): string {
  return `/ViewRegistrations/ViewRegistration[${timepoint},${setup}]`;
}
