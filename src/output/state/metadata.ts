// Writes, checks and removes an output's metadata.

import { isDeepStrictEqual } from "node:util";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { readIfThere } from "../../jobs/state/state-files.js";
import { parseObject } from "../../storage/io/json.js";
import { removeFile, writeWhole } from "../../storage/io/write.js";
import { joinLocation, nameOf } from "../../storage/store/location.js";
import { type ImageDetails, type MetadataFile, textOf } from "../formats/format.js";
import { outputFormat } from "../formats/table.js";
import type { Job } from "../volume/job.js";
import { namesContainer, XML_MARK } from "../xml/fused-project.js";

/** The fields on which the meaning of the stored bytes depends. Users may add or edit any other. */
const ARRAY_FIELDS = [
  ...["shape", "chunks", "dtype", "compressor", "fill_value", "order", "dimension_separator"],
  ...["data_type", "chunk_grid", "chunk_key_encoding", "codecs", "dimensions", "blockSize", "dataType", "compression"],
];

/** Where documents list the levels. One that has lost them no longer opens as the image. */
const LEVEL_LISTS = [
  ["multiscales", "0", "datasets"],
  ["attributes", "ome", "multiscales", "0", "datasets"],
  ["downsamplingFactors"],
  ["scales"],
];

function lengthAt(document: unknown, path: readonly string[]): number {
  const list = path.reduce((value, name) => (value as Record<string, unknown> | null | undefined)?.[name], document);
  return Array.isArray(list) ? list.length : 0;
}

export function imageMetadataOf(output: string, job: Job, details: Partial<ImageDetails> = {}): Iterable<MetadataFile> {
  return outputFormat(job).imageMetadata(job, { output, source: "", ranges: [], ...details });
}

/** The files are written in their order, because the last ones tell a reader that everything is there. */
export async function writeDocuments(
  output: string,
  documents: Iterable<MetadataFile>,
  temporary: () => string,
): Promise<void> {
  for (const document of documents) await writeWhole(joinLocation(output, document.key), temporary(), textOf(document));
}

async function isIntact(output: string, { key, content }: MetadataFile): Promise<boolean> {
  const text = await readIfThere(joinLocation(output, key));
  if (typeof content === "string") {
    // An XML that is no longer ours was saved by BigStitcher. Ours must be whole, and follow a renamed container.
    if (text && !text.includes(XML_MARK)) return text.trimEnd().endsWith("</SpimData>");
    return text !== undefined && namesContainer(text, nameOf(output), "N5") && text.trimEnd().endsWith("</SpimData>");
  }
  const found = parseObject(text);
  const keepsLevels = (path: string[]): boolean => lengthAt(found, path) >= lengthAt(content, path);
  return (
    found !== undefined &&
    LEVEL_LISTS.every(keepsLevels) &&
    ARRAY_FIELDS.every((name) => !(name in content) || isDeepStrictEqual(found[name], content[name]))
  );
}

/** The documents that are missing, cut short, or say something else about the stored bytes. */
export async function faultyDocuments(output: string, documents: Iterable<MetadataFile>): Promise<MetadataFile[]> {
  return (
    await mapConcurrent(documents, async (document) => ((await isIntact(output, document)) ? [] : [document]))
  ).flat();
}

export async function isOurXml(path: string): Promise<boolean> {
  return (await readIfThere(path))?.slice(0, 1024).includes(XML_MARK) ?? false;
}

/** Makes an output unreadable as an image, before any of its blocks changes. */
export async function removePublishedMetadata(output: string, job: Job): Promise<void> {
  for (const { key, content } of [...imageMetadataOf(output, job)].reverse()) {
    if (typeof content !== "string" || (await isOurXml(joinLocation(output, key))))
      await removeFile(joinLocation(output, key));
  }
}

/** The names directly in the output that a job writes. */
export function namesWrittenBy(output: string, job: Job): string[] {
  const names = new Set<string>();
  for (const documents of [outputFormat(job).arrayMetadata(job), imageMetadataOf(output, job)]) {
    for (const { key } of documents) if (!key.startsWith("../")) names.add(key.split("/")[0]);
  }
  return [...names];
}
