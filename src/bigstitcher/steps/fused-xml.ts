// Checks and extends the XML that describes fused volumes.

import { access, constants } from "node:fs/promises";
import { sep } from "node:path";
import { badOption } from "../../base/errors.js";
import { formatVector } from "../../base/format.js";
import { sameVector } from "../../geometry/vector.js";
import type { Catalog, ViewEntry } from "../../loader/catalog/catalog.js";
import { PyramidOpener } from "../../loader/pyramids.js";
import { readCatalog } from "../../loader/read-catalog.js";
import { guardInputs, inputsOf, outputExists } from "../../output/state/guard.js";
import { XmlText } from "../../output/xml/editor.js";
import * as elements from "../../output/xml/elements.js";
import { fusedView } from "../../output/xml/fused-project.js";
import { existingPart, isLink } from "../../storage/io/file-system.js";
import { kindAt } from "../../storage/io/read.js";
import { folderOf } from "../../storage/store/location.js";
import type { Hierarchy } from "../store/hierarchy.js";
import { checkWritable } from "../store/storage.js";
import { type Pyramid, viewGroup } from "./layout.js";

export async function checkXmlPlace(xml: string, hierarchy: Hierarchy): Promise<void> {
  checkWritable(xml, "N5");
  if (xml === hierarchy.location || (await kindAt(xml)) === "folder")
    throw outputExists(xml, "it is a folder or the container", "Give -xo the name of an XML file");

  // The XML is written last, which may be hours from now.
  const folder = existingPart(folderOf(xml));
  if (folder === undefined) return;
  await access(`${folder}${sep}.`, constants.W_OK).catch(() => {
    throw outputExists(xml, `${folder} is no folder that can be written to`, "Give -xo another place");
  });
}

/** Refuses `--bdv` and `-xo` unless both are given or neither, and an XML that would replace the input. */
export async function checkXmlOut(
  isBdv: boolean,
  xml: string | undefined,
  hierarchy: Hierarchy,
  input: Catalog,
): Promise<void> {
  if (isBdv && !xml) throw badOption("--bdv needs -xo, the XML to write.");
  if (!xml) return;
  if (!isBdv) throw badOption("-xo cannot be honoured: only a container for BigDataViewer has an XML. Add --bdv.");
  await guardInputs([xml], inputsOf(input));
  await checkXmlPlace(xml, hierarchy);
}

export function viewLoader(hierarchy: Hierarchy, base: string, views: readonly ViewEntry[]): string {
  const places = views.map((view) => {
    return { view, path: viewGroup(hierarchy.storage, view.timepoint, view.setup.id), channel: 0, timepoint: 0 };
  });
  return elements.loaderElement(hierarchy, base, places);
}

/** BigDataViewer takes the type and the levels of all time points from their setup. */
async function checkAlike(project: Catalog, sibling: ViewEntry, { dataType, factors }: Pyramid): Promise<void> {
  const levels = await project.images.levelsOf(sibling);
  const { layout } = (await new PyramidOpener(project).openFinest(sibling)).finest.array;
  const theirs = `${layout.dataType} with the levels ${levels.map((level) => level.factors).join("; ")}`;
  const ours = `${dataType} with the levels ${factors.join("; ")}`;
  if (theirs === ours) return;
  const problem = `its setup ${sibling.setup.id} is ${theirs} at time point ${sibling.timepoint}, and this volume ${ours}`;
  throw outputExists(project.path, problem, "Give --bdv another setup, or all time points the same -p and -ds");
}

/** The text of the project at `xml`, which may not exist yet, with one more view. A new setup gets a new channel. */
export async function withFusedView(
  xml: string,
  hierarchy: Hierarchy,
  pyramid: Pyramid,
  [timepoint, id]: readonly number[],
): Promise<string> {
  const { grid } = pyramid;
  if (!(await kindAt(xml))) {
    const views = [fusedView(grid, timepoint, id, 0)];
    return elements.projectXml(viewLoader(hierarchy, folderOf(xml), views), views, () => undefined);
  }
  const project = await readCatalog(xml, { allowsUnfinished: true });
  const advice = "Choose another XML with -xo";
  if (!project.images.paths.includes(hierarchy.location))
    throw outputExists(xml, `it is the project of another container than ${hierarchy.location}`, advice);
  const known = project.views.find(({ setup }) => setup.id === id)?.setup;
  if (known?.size && !sameVector(known.size, grid.size)) {
    const problem = `its setup ${id} has ${formatVector(known.size)} voxels, and this volume ${formatVector(grid.size)}`;
    throw outputExists(xml, problem, "Give --bdv another setup, or all time points one box with -b");
  }
  const sibling = project.views.find((view) => view.setup.id === id && view.timepoint !== timepoint);
  if (sibling) await checkAlike(project, sibling, pyramid);
  const channel = known?.channel ?? 1 + project.views.reduce((most, { setup }) => Math.max(most, setup.channel), -1);
  const view = fusedView(grid, timepoint, id, channel);
  const views = [...project.views.filter((other) => other.timepoint !== timepoint || other.setup.id !== id), view];
  const text = await XmlText.read(xml);
  // A link is replaced by a file, which then lies elsewhere than its target.
  if (isLink(xml)) text.set("/BasePath", elements.pathElement("BasePath", project.basePath, folderOf(xml)));
  text.set("/SequenceDescription/ImageLoader", viewLoader(hierarchy, project.basePath, views));
  if (!known) {
    text.append("/SequenceDescription/ViewSetups", elements.setupElement(view.setup));
    text.append("/SequenceDescription/ViewSetups/Attributes[channel]", elements.entityElement("Channel", channel));
  }
  text.set("/SequenceDescription/Timepoints", elements.timepointsElement(views));
  text.set("/SequenceDescription/MissingViews", elements.missingViewsElement(views));
  text.set(`/ViewRegistrations/ViewRegistration[${timepoint},${id}]`, elements.registrationElement(view));
  return text.toString();
}
