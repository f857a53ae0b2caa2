// BigDataViewer's and BigStitcher's XML.

import { FuseError } from "../../../base/errors.js";
import { quote } from "../../../base/format.js";
import { type Affine, compose, IDENTITY } from "../../../geometry/affine.js";
import type { Bounds } from "../../../geometry/box.js";
import { PathResolver } from "../../../storage/io/path-resolver.js";
import {
  type Catalog,
  type IntensityAdjustment,
  type InterestPointsEntry,
  type ViewEntry,
  viewKey,
} from "../../catalog/catalog.js";
import { readXml, type XmlElement, type XmlHandlers } from "../../images/xml.js";
import { type ImageMetadata, parseImageMetadata, withImageMetadata } from "./image-metadata.js";
import { addOnce, Lists, vectorOf, viewKeyOf } from "./lists.js";
import { loaderName, openLoader } from "./loaders.js";
import { missingElement, type Sequence, sequenceOf } from "./sequence.js";

export function parsePointsEntry(element: XmlElement): InterestPointsEntry {
  const [label = "", params, base] = ["label", "params", "base"].map((name) => element.attribute(name));
  return {
    timepoint: element.id("timepoint"),
    setup: element.id("setup"),
    label,
    path: element.text,
    ...(params && { params }),
    ...(base && { base }),
  };
}

/** The transforms of a view as they are listed. The last acts first. */
export function parseTransforms(element: XmlElement): Affine[] {
  const stray = element.child("affine");
  if (stray) throw stray.fault("an <affine> must be inside a <ViewTransform>");
  return element.all("ViewTransform").map((step) => {
    const type = step.attribute("type") ?? "affine";
    if (!/^affine$/i.test(type)) throw step.fault(`only affine transforms can be fused, found type=${quote(type)}`);
    return step.required("affine").numbers(12);
  });
}

export function parseRegistration(element: XmlElement): Affine {
  return parseTransforms(element).reduce(compose, IDENTITY);
}

/** Collects the sections of the XML as they stream past. They may come in any order. */
class Sections {
  basePath?: XmlElement;
  sequence?: XmlElement;
  metadata?: ImageMetadata;
  hasStitchingResults = false;
  readonly lists = new Lists();
  readonly boxes = new Map<string, Bounds>();
  readonly transforms = new Map<string, Affine>();
  readonly interestPoints: InterestPointsEntry[] = [];
  readonly intensityAdjustments = new Map<string, IntensityAdjustment>();

  readonly handlers: XmlHandlers = {
    ...this.lists.handlers,
    "SpimData/BasePath": (basePath) => Object.assign(this, { basePath }),
    "SpimData/ImageMetadata": (e) => Object.assign(this, { metadata: parseImageMetadata(e) }),
    "SpimData/SequenceDescription": (sequence) => Object.assign(this, { sequence }),
    "SpimData/ViewRegistrations/ViewRegistration": (e) =>
      addOnce(this.transforms, viewKeyOf(e), parseRegistration(e), e),
    "SpimData/BoundingBoxes/BoundingBoxDefinition": (e) =>
      this.boxes.set(e.attribute("name") ?? e.child("name")?.text ?? "", {
        low: vectorOf(e.required("min")),
        high: vectorOf(e.required("max")),
      }),
    "SpimData/ViewInterestPoints/ViewInterestPointsFile": (e) => this.interestPoints.push(parsePointsEntry(e)),
    "SpimData/StitchingResults/PairwiseResult": () => Object.assign(this, { hasStitchingResults: true }),
    "SpimData/IntensityAdjustments/IntensityAdjustments": (e) => {
      const [scale, offset] = e.required("model").numbers(2);
      addOnce(this.intensityAdjustments, viewKeyOf(e), { scale, offset }, e);
    },
  };
}

function checkRoot(root: XmlElement): void {
  const refuse = (problem: string): never => {
    throw new FuseError("UNSUPPORTED", `${root.file}: its root element is <${root.name}>, ${problem}.`);
  };
  if (root.name === "WarpedSpimData") {
    refuse(
      "a dataset under a thin-plate spline, which is not supported. Give the XML that was warped, or export the warped image from BigWarp",
    );
  }
  if (root.name === "SequenceDescription") {
    refuse("the format that BigDataViewer had before <SpimData>. Define the dataset again in BigStitcher");
  }
  if (!/^SpimData$/i.test(root.name)) {
    throw root.fault(`its root element is <${root.name}>, where a BigStitcher dataset has <SpimData>`);
  }
}

function ascending(ids: Iterable<number>): number[] {
  return [...new Set(ids)].sort((a, b) => a - b);
}

function listViews(path: string, sequence: Sequence, transforms: ReadonlyMap<string, Affine>): ViewEntry[] {
  const setups = [...sequence.setups.values()].sort((a, b) => a.id - b.id);
  const seen = new Set<number>();
  const views: ViewEntry[] = [];
  for (const timepoint of sequence.timepoints()) {
    for (const setup of seen.has(timepoint) ? [] : setups) {
      const key = viewKey(timepoint, setup.id);
      if (sequence.missingViews.has(key)) continue;
      const voxelToWorld = transforms.get(key);
      if (!voxelToWorld) {
        const problem = `time point ${timepoint} of setup ${setup.id} has no <ViewRegistration>`;
        throw new FuseError("BAD_INPUT", `${path}: ${problem}. Add one, or list it under <MissingViews>.`);
      }
      views.push({ setup, timepoint, voxelToWorld });
    }
    seen.add(timepoint);
  }
  return views.sort((a, b) => a.timepoint - b.timepoint);
}

/** BigDataViewer alone needs no `<channel>` to keep the channels of an image apart, but fusion would blend them. */
function withChannels(views: readonly ViewEntry[]): readonly ViewEntry[] {
  if (views.some(({ setup }) => setup.channel + setup.tile + setup.angle + setup.illumination > 0)) return views;
  const setups = new Map(views.map(({ setup }) => [setup, { ...setup, channel: setup.id }]));
  return views.map((view) => ({ ...view, setup: setups.get(view.setup) ?? view.setup }));
}

/** `data` is where the user says that the voxels are. */
export async function readSpimData(path: string, data?: string): Promise<Catalog> {
  const found = new Sections();
  await readXml(path, checkRoot, found.handlers);
  const { lists, boxes, interestPoints, intensityAdjustments } = found;
  const element = found.sequence?.child("ImageLoader");
  if (!found.sequence || !element) throw missingElement(path, "ImageLoader");
  const sequence = sequenceOf(found.sequence, lists);
  const views = listViews(path, sequence, found.transforms);
  const resolver = new PathResolver(path, data);
  await resolver.setBase(found.basePath?.text ?? ".");
  const images = await openLoader({ element, sequence, views, lists, resolver });
  const channelled = images.setupsAreChannels ? withChannels(views) : views;
  const { channel, ...names } = sequence.names;
  const catalog: Catalog = {
    ...{ path, names, boxes, interestPoints, intensityAdjustments, images },
    hasStitchingResults: found.hasStitchingResults,
    loader: loaderName(element),
    basePath: resolver.base,
    views: channelled,
    listed: {
      channels: ascending(
        [...(channelled === views ? sequence.setups.values() : channelled.map(({ setup }) => setup))].map(
          (setup) => setup.channel,
        ),
      ),
      timepoints: ascending(sequence.timepoints()),
    },
    channels: new Map([...channel].map(([id, name]) => [id, { name }])),
    notices: resolver.notices,
    warnings: resolver.warnings,
  };
  return found.metadata ? withImageMetadata(catalog, found.metadata) : catalog;
}
