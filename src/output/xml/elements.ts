// The elements of a BigDataViewer project.

import { ascending } from "../../base/math.js";
import type { Affine } from "../../geometry/affine.js";
import type { Vec3 } from "../../geometry/vector.js";
import { keyOfView, type Setup, type ViewEntry, viewKey } from "../../loader/catalog/catalog.js";
import type { StitchingResult } from "../../loader/formats/spimdata/stitching-results.js";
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

export function parentElement(tag: string, children: readonly string[]): string {
  if (children.length === 0) return `<${tag} />`;
  return `<${tag}>${children.map((child) => `\n${child}`.replaceAll("\n", "\n  ")).join("")}\n</${tag.split(" ")[0]}>`;
}

/** The path is relative to `base` where that is possible. Java reads the paths of folders as URIs. */
export function pathElement(tag: string, location: string, base: string): string {
  const path = pathFrom(base, location);
  const text = path ?? displayLocation(location);
  const uri = tag === "hdf5" || tag === "file" ? text : asUriText(text);
  return `<${tag} type="${path === undefined ? "absolute" : "relative"}">${escaped(uri)}</${tag}>`;
}

export function loaderElement(
  { location, storage }: { readonly location: string; readonly storage: "N5" | "HDF5" | "ZARR" | "ZARR2" },
  base: string,
  places: readonly ZarrPlace[],
): string {
  if (storage === "HDF5") return parentElement('ImageLoader format="bdv.hdf5"', [pathElement("hdf5", location, base)]);
  if (storage === "N5") {
    const format = storeOf(location).isFileSystem ? '"bdv.n5" version="1.1"' : '"bdv.n5.cloud" version="0.1"';
    return parentElement(`ImageLoader format=${format}`, [pathElement("n5", location, base)]);
  }
  const groups = places.map(
    ({ view, path, channel, timepoint }) =>
      `<zgroup setup="${view.setup.id}" tp="${view.timepoint}" path="${escaped(path)}" indicies="${channel} ${timepoint}" />`,
  );
  const version = storage === "ZARR" ? 'version="3.1" zarr.version="ZarrV3"' : 'version="3.0"';
  return parentElement(`ImageLoader format="bdv.multimg.zarr" ${version}`, [
    pathElement("zarr", location, base),
    parentElement("zgroups", groups),
  ]);
}

const ATTRIBUTES = { illumination: "Illumination", channel: "Channel", tile: "Tile", angle: "Angle" } as const;
const ATTRIBUTE_NAMES = Object.keys(ATTRIBUTES) as (keyof typeof ATTRIBUTES)[];

export function setupElement(setup: ProjectView["setup"]): string {
  const { id, name = `setup ${id}`, size, voxelSize = [1, 1, 1], unit = "pixel" } = setup;
  return parentElement("ViewSetup", [
    `<id>${id}</id>`,
    `<name>${escaped(name)}</name>`,
    `<size>${size.join(" ")}</size>`,
    parentElement("voxelSize", [`<unit>${escaped(unit)}</unit>`, `<size>${voxelSize.join(" ")}</size>`]),
    parentElement(
      "attributes",
      ATTRIBUTE_NAMES.map((name) => `<${name}>${setup[name]}</${name}>`),
    ),
  ]);
}

export function entityElement(tag: string, id: number, name = String(id)): string {
  return parentElement(tag, [`<id>${id}</id>`, `<name>${escaped(name)}</name>`]);
}

export function registrationElement({ timepoint, setup, voxelToWorld }: ViewEntry): string {
  return parentElement(`ViewRegistration timepoint="${timepoint}" setup="${setup.id}"`, [
    parentElement('ViewTransform type="affine"', [`<affine>${voxelToWorld.join(" ")}</affine>`]),
  ]);
}

export function transformElement(name: string, transform: Affine): string {
  return parentElement('ViewTransform type="affine"', [
    `<Name>${escaped(name)}</Name>`,
    `<affine>${transform.join(" ")}</affine>`,
  ]);
}

export function stitchingResultsElement(results: readonly StitchingResult[]): string {
  const elements = results.map(({ groups: [a, b], shift, correlation, hash, overlap }) => {
    const setups = `view_setup_a="${a.map(([, setup]) => setup)}" view_setup_b="${b.map(([, setup]) => setup)}"`;
    return parentElement(
      `PairwiseResult ${setups} tp_a="${a.map(([timepoint]) => timepoint)}" tp_b="${b.map(([timepoint]) => timepoint)}"`,
      [
        `<shift>${shift.join(" ")}</shift>`,
        `<correlation>${correlation}</correlation>`,
        `<hash>${hash}</hash>`,
        ...(overlap
          ? [`<overlap_boundingbox>${[...overlap.low, ...overlap.high].join(" ")}</overlap_boundingbox>`]
          : []),
      ],
    );
  });
  return parentElement("StitchingResults", elements);
}

export function timepointsElement(views: readonly ViewEntry[]): string {
  const ids = ascending(views.map(({ timepoint }) => timepoint));
  const [first, last] = [ids[0], ids[ids.length - 1]];
  return last - first + 1 === ids.length
    ? parentElement('Timepoints type="range"', [`<first>${first}</first>`, `<last>${last}</last>`])
    : parentElement('Timepoints type="pattern"', [`<integerpattern>${ids}</integerpattern>`]);
}

/** Lists each pair of a time point and a setup that is not among the views. */
export function missingViewsElement(views: readonly ViewEntry[]): string {
  const present = new Set(views.map(keyOfView));
  const setups = ascending(views.map(({ setup }) => setup.id));
  const missing = ascending(views.map(({ timepoint }) => timepoint)).flatMap((timepoint) =>
    setups
      .filter((setup) => !present.has(viewKey(timepoint, setup)))
      .map((setup) => `<MissingView timepoint="${timepoint}" setup="${setup}" />`),
  );
  return parentElement("MissingViews", missing);
}

type AttributeNamer = (attribute: keyof typeof ATTRIBUTES, id: number) => string | undefined;

export function setupsElement(views: readonly ProjectView[], nameOf: AttributeNamer): string {
  const setups = [...new Map(views.map(({ setup }) => [setup.id, setup])).values()];
  const entities = ATTRIBUTE_NAMES.map((name) =>
    parentElement(
      `Attributes name="${name}"`,
      ascending(setups.map((setup) => setup[name])).map((id) => entityElement(ATTRIBUTES[name], id, nameOf(name, id))),
    ),
  );
  return parentElement("ViewSetups", [...setups.map(setupElement), ...entities]);
}

export function projectXml(
  loader: string,
  views: readonly ProjectView[],
  nameOf: AttributeNamer,
  leadingElements: readonly string[] = [],
): string {
  const root = parentElement('SpimData version="0.2"', [
    ...leadingElements,
    '<BasePath type="relative">.</BasePath>',
    parentElement("SequenceDescription", [
      loader,
      setupsElement(views, nameOf),
      timepointsElement(views),
      missingViewsElement(views),
    ]),
    parentElement("ViewRegistrations", views.map(registrationElement)),
    ...["ViewInterestPoints", "BoundingBoxes", "PointSpreadFunctions", "StitchingResults", "IntensityAdjustments"].map(
      (tag) => parentElement(tag, []),
    ),
  ]);
  return `<?xml version="1.0" encoding="UTF-8"?>\n${root}\n`;
}
