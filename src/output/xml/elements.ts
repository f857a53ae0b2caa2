// The elements of a BigDataViewer project.

import { ascending } from "../../base/math.js";
import type { Vec3 } from "../../geometry/vector.js";
import { type Setup, type ViewEntry, viewKey } from "../../loader/catalog/catalog.js";
import { storeOf } from "../../storage/io/stores.js";
import { displayLocation } from "../../storage/store/location.js";
import { asUriText, pathFrom } from "../../storage/store/uri.js";
import { escaped } from "./escape.js";

export interface ProjectView extends ViewEntry {
  readonly setup: Setup & { readonly size: Vec3; readonly name?: string };
}

/** Where in a Zarr container a view is. */
export interface ZarrPlace {
  readonly view: ViewEntry;
  readonly path: string;
  readonly channel: number;
  readonly timepoint: number;
}

function parent(tag: string, children: readonly string[]): string {
  if (children.length === 0) return `<${tag} />`;
  return `<${tag}>${children.map((child) => `\n${child}`.replaceAll("\n", "\n  ")).join("")}\n</${tag.split(" ")[0]}>`;
}

/** The path is relative to `base` where that is possible. Java reads all paths but HDF5's as URIs. */
export function pathElement(tag: string, location: string, base: string): string {
  const path = pathFrom(base, location);
  const text = path ?? displayLocation(location);
  const uri = tag === "hdf5" ? text : asUriText(text);
  return `<${tag} type="${path === undefined ? "absolute" : "relative"}">${escaped(uri)}</${tag}>`;
}

export function loaderElement(
  { location, storage }: { readonly location: string; readonly storage: "N5" | "HDF5" | "ZARR" | "ZARR2" },
  base: string,
  places: readonly ZarrPlace[],
): string {
  if (storage === "HDF5") return parent('ImageLoader format="bdv.hdf5"', [pathElement("hdf5", location, base)]);
  if (storage === "N5") {
    const format = storeOf(location).isFileSystem ? '"bdv.n5" version="1.1"' : '"bdv.n5.cloud" version="0.1"';
    return parent(`ImageLoader format=${format}`, [pathElement("n5", location, base)]);
  }
  const groups = places.map(
    ({ view, path, channel, timepoint }) =>
      `<zgroup setup="${view.setup.id}" tp="${view.timepoint}" path="${escaped(path)}" indicies="${channel} ${timepoint}" />`,
  );
  const version = storage === "ZARR" ? 'version="3.1" zarr.version="ZarrV3"' : 'version="3.0"';
  return parent(`ImageLoader format="bdv.multimg.zarr" ${version}`, [
    pathElement("zarr", location, base),
    parent("zgroups", groups),
  ]);
}

const ATTRIBUTES = { illumination: "Illumination", channel: "Channel", tile: "Tile", angle: "Angle" } as const;
const ATTRIBUTE_NAMES = Object.keys(ATTRIBUTES) as (keyof typeof ATTRIBUTES)[];

export function setupElement(setup: ProjectView["setup"]): string {
  const { id, name = `setup ${id}`, size, voxelSize = [1, 1, 1], unit = "pixel" } = setup;
  return parent("ViewSetup", [
    `<id>${id}</id>`,
    `<name>${escaped(name)}</name>`,
    `<size>${size.join(" ")}</size>`,
    parent("voxelSize", [`<unit>${escaped(unit)}</unit>`, `<size>${voxelSize.join(" ")}</size>`]),
    parent(
      "attributes",
      ATTRIBUTE_NAMES.map((name) => `<${name}>${setup[name]}</${name}>`),
    ),
  ]);
}

export function entityElement(tag: string, id: number, name = String(id)): string {
  return parent(tag, [`<id>${id}</id>`, `<name>${escaped(name)}</name>`]);
}

export function registrationElement({ timepoint, setup, voxelToWorld }: ViewEntry): string {
  return parent(`ViewRegistration timepoint="${timepoint}" setup="${setup.id}"`, [
    parent('ViewTransform type="affine"', [`<affine>${voxelToWorld.join(" ")}</affine>`]),
  ]);
}

export function timepointsElement(views: readonly ViewEntry[]): string {
  const ids = ascending(views.map(({ timepoint }) => timepoint));
  const [first, last] = [ids[0], ids[ids.length - 1]];
  return last - first + 1 === ids.length
    ? parent('Timepoints type="range"', [`<first>${first}</first>`, `<last>${last}</last>`])
    : parent('Timepoints type="pattern"', [`<integerpattern>${ids}</integerpattern>`]);
}

/** Lists each pair of a time point and a setup that is not among the views. */
export function missingViewsElement(views: readonly ViewEntry[]): string {
  const present = new Set(views.map(({ timepoint, setup }) => viewKey(timepoint, setup.id)));
  const setups = ascending(views.map(({ setup }) => setup.id));
  const missing = ascending(views.map(({ timepoint }) => timepoint)).flatMap((timepoint) =>
    setups
      .filter((setup) => !present.has(viewKey(timepoint, setup)))
      .map((setup) => `<MissingView timepoint="${timepoint}" setup="${setup}" />`),
  );
  return parent("MissingViews", missing);
}

export function projectXml(
  loader: string,
  views: readonly ProjectView[],
  channelName: (id: number) => string | undefined,
  leadingElements: readonly string[] = [],
): string {
  const setups = [...new Map(views.map(({ setup }) => [setup.id, setup])).values()];
  const entities = ATTRIBUTE_NAMES.map((name) =>
    parent(
      `Attributes name="${name}"`,
      ascending(setups.map((setup) => setup[name])).map((id) =>
        entityElement(ATTRIBUTES[name], id, name === "channel" ? channelName(id) : undefined),
      ),
    ),
  );
  const root = parent('SpimData version="0.2"', [
    ...leadingElements,
    '<BasePath type="relative">.</BasePath>',
    parent("SequenceDescription", [
      loader,
      parent("ViewSetups", [...setups.map(setupElement), ...entities]),
      timepointsElement(views),
      missingViewsElement(views),
    ]),
    parent("ViewRegistrations", views.map(registrationElement)),
    ...["ViewInterestPoints", "BoundingBoxes", "PointSpreadFunctions", "StitchingResults", "IntensityAdjustments"].map(
      (tag) => parent(tag, []),
    ),
  ]);
  return `<?xml version="1.0" encoding="UTF-8"?>\n${root}\n`;
}
