// The registered dataset: the input's XML with new transforms, the links, and a record of how it was made.

import { type Affine, IDENTITY, shiftOf, transformBounds, transformPoint, translation } from "../../geometry/affine.js";
import { boxOfSize, centresOf } from "../../geometry/box.js";
import { applyMatrix } from "../../geometry/matrix.js";
import { AXES, perAxis, sameVector, subtractVectors, ZERO } from "../../geometry/vector.js";
import {
  type Catalog,
  type InterestPointsEntry,
  keyOfView,
  type ViewEntry,
  viewKey,
} from "../../loader/catalog/catalog.js";
import { viewKeyOf } from "../../loader/formats/spimdata/lists.js";
import { parsePointsEntry, parseRegistration } from "../../loader/formats/spimdata/read.js";
import {
  hashOfTransforms,
  readStitchingResults,
  type StitchingResult,
} from "../../loader/formats/spimdata/stitching-results.js";
import { readXml, type XmlElement } from "../../loader/images/xml.js";
import { addMissingViews, addTransforms, datasetXmlAt, datasetXmlBasedAt } from "../../output/xml/dataset-xml.js";
import type { XmlText } from "../../output/xml/editor.js";
import { stitchingResultsElement } from "../../output/xml/elements.js";
import { escaped } from "../../output/xml/escape.js";
import { markElement, XML_MARK } from "../../output/xml/fused-project.js";
import { parseObject } from "../../storage/io/json.js";
import { readHead } from "../../storage/io/read.js";
import { folderOf } from "../../storage/store/location.js";
import type { Alignment } from "../job/align.js";
import type { RegistrationPlan } from "../job/plan.js";
import { mosaicFrameOf, type Tile } from "../tiles/tiles.js";
import { storePoints } from "./stored-points.js";
import type { RegistrationSummary } from "./summary.js";

const RECORD_VERSION = 1;

/** By this record a later run knows that the registration is done. */
export interface RegistrationRecord extends Pick<RegistrationPlan, "request" | "stamp"> {
  readonly summary: RegistrationSummary;
}

export interface RegisteredXml {
  /** It is absent in an XML that is not a registration of ours. */
  readonly record?: RegistrationRecord;
  /** The key is `viewKey`. */
  readonly transforms: ReadonlyMap<string, Affine>;
  /** It is set if the registration stored points of its own. */
  readonly points?: Pick<Catalog, "basePath" | "interestPoints">;
}

/** The used links as BigStitcher stores them. `catalog` has the transforms against which they were measured. */
export function stitchingResultsOf({ catalog, mosaics }: Pick<Alignment, "catalog" | "mosaics">): StitchingResult[] {
  const transforms = new Map(
    catalog.views.map(({ timepoint, setup, voxelToWorld }) => [viewKey(timepoint, setup.id), voxelToWorld]),
  );
  const transformOf = ({ views: [{ timepoint, setup }] }: Tile): Affine =>
    transforms.get(viewKey(timepoint, setup.id)) as Affine;
  return mosaics.flatMap(({ mosaic, links }) =>
    links.flatMap(({ from, to, isUsed, measured }) => {
      if (!isUsed || !measured) return [];
      const tiles = [mosaic[from], mosaic[to]];
      const [a, b] = tiles.map((tile) => transformBounds(transformOf(tile), centresOf(boxOfSize(tile.views[0].size))));
      const ends = AXES.map((axis) => [Math.max(a.low[axis], b.low[axis]), Math.min(a.high[axis], b.high[axis])]);
      return {
        groups: tiles.map(({ views }) => views.map(({ timepoint, setup }) => [timepoint, setup.id] as const)),
        shift: translation(applyMatrix(mosaicFrameOf(mosaic), measured.shift)),
        correlation: measured.correlation,
        hash: hashOfTransforms(transformOf(tiles[0]), transformOf(tiles[1])),
        overlap: { low: perAxis((axis) => Math.min(...ends[axis])), high: perAxis((axis) => Math.max(...ends[axis])) },
      };
    }),
  );
}

/** Replaces the stored results among these views, and keeps the others. */
export async function storeStitchingResults(
  text: XmlText,
  catalog: Catalog,
  views: Pick<Set<string>, "has">,
  results: readonly StitchingResult[],
): Promise<void> {
  const earlier = catalog.listed ? await readStitchingResults(catalog.path) : [];
  const kept = earlier.filter(
    ({ groups }) => !groups.every((group) => group.some((view) => views.has(viewKey(...view)))),
  );
  text.set("/StitchingResults", stitchingResultsElement([...kept, ...results]));
}

/** Stores the points, if there are any, and returns the text of the XML. */
export async function registeredXmlText(
  plan: RegistrationPlan,
  alignment: Alignment,
  summary: RegistrationSummary,
  xml: string,
): Promise<string> {
  const { catalog, corrections, byPoints } = alignment;
  const groups = new Map(
    byPoints?.groups.flatMap((group) =>
      group.views.map(({ timepoint, setup }) => [viewKey(timepoint, setup.id), group]),
    ),
  );
  const correctionOf = ({ timepoint, setup }: ViewEntry): Affine | undefined =>
    corrections.get(viewKey(timepoint, setup.id));
  const [first] = catalog.views;
  const gridAnchor = catalog.gridAnchor && transformPoint(correctionOf(first) ?? IDENTITY, shiftOf(first.voxelToWorld));
  const text = await (byPoints ? datasetXmlBasedAt : datasetXmlAt)({ ...catalog, gridAnchor }, xml);
  for (const [i, view] of catalog.views.entries()) {
    // The XML of other inputs is written in the arrangement.
    const arranged = catalog.listed
      ? subtractVectors(shiftOf(view.voxelToWorld), shiftOf(plan.catalog.views[i].voxelToWorld))
      : ZERO;
    const [correction, group] = [correctionOf(view), groups.get(keyOfView(view))];
    addTransforms(text, view, [
      ...(sameVector(arranged, ZERO) ? [] : [["Translation to Regular Grid", translation(arranged)] as const]),
      ...(correction && !(group && sameVector(correction, IDENTITY))
        ? [["Stitching Transform", correction] as const]
        : []),
      ...(group?.isPlaced ? [["Interest Point Transform", group.correction] as const] : []),
    ]);
  }
  if (byPoints) {
    addMissingViews(
      text,
      byPoints.groups.flatMap(({ isPlaced, views }) => (isPlaced ? [] : views)),
    );
    await storePoints(text, plan.catalog, xml, byPoints.lists);
  }
  await storeStitchingResults(text, catalog, corrections, stitchingResultsOf(alignment));
  for (const name of ["generatedBy", "Registration"]) text.removeChildren("", name);
  const record = `<Registration version="${RECORD_VERSION}" request="${plan.request}" stamp="${plan.stamp}">${escaped(JSON.stringify(summary))}</Registration>`;
  text.prepend("", `${markElement()}\n${record}`);
  return text.toString();
}

/** Returns undefined for the record of another version. */
export function parseRecord(element: XmlElement): RegistrationRecord | undefined {
  const [request = "", stamp = ""] = [element.attribute("request"), element.attribute("stamp")];
  const summary = element.id("version") === RECORD_VERSION ? parseObject(element.text) : undefined;
  return summary && { request, stamp, summary: summary as unknown as RegistrationSummary };
}

/** Returns undefined if there is no such file. */
export async function readRegisteredXml(xml: string): Promise<RegisteredXml | undefined> {
  const head = await readHead(xml);
  if (!head) return undefined;
  const found: { record?: RegistrationRecord; transforms: Map<string, Affine> } = { transforms: new Map() };
  if (!head.includes(XML_MARK)) return found;
  const interestPoints: InterestPointsEntry[] = [];
  await readXml(xml, () => {}, {
    "SpimData/ViewRegistrations/ViewRegistration": (element) =>
      found.transforms.set(viewKeyOf(element), parseRegistration(element)),
    "SpimData/ViewInterestPoints/ViewInterestPointsFile": (element) => interestPoints.push(parsePointsEntry(element)),
    "SpimData/Registration": (element) => {
      found.record = parseRecord(element);
    },
  });
  return found.record?.summary.method === "points"
    ? { ...found, points: { basePath: folderOf(xml), interestPoints } }
    : found;
}

/** The input with the transforms and points of its registered XML, and without the views that it leaves out. */
export function registeredCatalog(catalog: Catalog, { transforms, points, record }: RegisteredXml): Catalog {
  const leftOut = new Set(
    record?.summary.unplaced.flatMap(({ isLeftOut, timepoint, setups }) =>
      isLeftOut ? setups.map((setup) => viewKey(timepoint, setup)) : [],
    ),
  );
  const views = catalog.views
    .filter(({ timepoint, setup }) => !leftOut.has(viewKey(timepoint, setup.id)))
    .map((view) => ({
      ...view,
      voxelToWorld: transforms.get(keyOfView(view)) ?? view.voxelToWorld,
    }));
  return {
    ...catalog,
    ...points,
    views,
    gridAnchor: catalog.gridAnchor && shiftOf(views[0].voxelToWorld),
    conflictAmong: undefined,
    notices: [],
  };
}
