// The BigDataViewer project of a fused output.

import { scaling } from "../../geometry/affine.js";
import { packageVersion } from "../../runtime/version.js";
import { nameOf, unescaped } from "../../storage/store/location.js";
import type { Grid, Job } from "../volume/job.js";
import { loaderElement, type ProjectView, projectXml } from "./elements.js";
import { escaped } from "./escape.js";

/** Marks the XML as ours to replace. BigStitcher drops it when it saves, and the file is then the user's. */
export const XML_MARK = ">volfuse</library>";

export function xmlPathOf(output: string): string {
  return `${output.replace(/\.(n5|h5|hdf5?)$/i, "")}.xml`;
}

/** Whether an XML names this container beside it. */
export function namesContainer(xml: string, name: string, storage: "N5" | "HDF5"): boolean {
  const tag = storage.toLowerCase();
  const paths = [...xml.matchAll(new RegExp(`<${tag} type="relative">([^<]*)<`, "g"))].map(([, path]) => path);
  return paths.some(
    (path) => (storage === "N5" ? escaped(unescaped(path.replaceAll("&amp;", "&"))) : path) === escaped(name),
  );
}

/** A fused volume as a view, placed where its views were in the input's world. */
export function fusedView(grid: Grid, timepoint: number, id: number, channel = id, name?: string): ProjectView {
  const { size, voxelSize, unit, step, origin } = grid;
  const setup = { id, name, channel, tile: 0, angle: 0, illumination: 0, size, voxelSize, unit };
  return { setup, timepoint, voxelToWorld: scaling(step, origin) };
}

/** The project has a setup for each channel. */
export function fusedProjectXml({ grid, channels, timepoints }: Job, output: string, storage: "N5" | "HDF5"): string {
  const views = timepoints.flatMap((_, timepoint) =>
    channels.map(({ id, name }, setup) => fusedView(grid, timepoint, setup, id, name)),
  );
  // The loader is written as for files, so that the pair opens wherever it is copied to.
  const loader = loaderElement({ location: nameOf(output), storage }, ".", []);
  const nameOfChannel = (attribute: string, channel: number): string | undefined =>
    attribute === "channel" ? channels.find(({ id }) => id === channel)?.name : undefined;
  return projectXml(loader, views, nameOfChannel, [markElement()]);
}

/** The element by which an XML is known for a result of ours. It must come first. */
export function markElement(): string {
  return `<generatedBy><library version="${packageVersion()}"${XML_MARK}</generatedBy>`;
}
