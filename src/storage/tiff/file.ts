// Opens a TIFF or a companion file, and caches its description, so that n views in one file do not each parse all n.

import { formatBytes, KIB, MIB } from "../../base/format.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { versionOf } from "../io/read.js";
import { readText } from "../io/text.js";
import { corrupt } from "../store/read-errors.js";
import { isTiff, TiffHeader } from "./directory.js";
import type { TiffFile } from "./image.js";
import { planeMetadataOf, readIndexedStack, stageToCameraOf, withCameraAxes } from "./micro-manager.js";
import { readDialectFile, readPlainFile } from "./plain.js";
import { missingTile, unsupported, withTile } from "./tile-image.js";

const MAX_DESCRIPTION_BYTES = 64 * MIB;
const START_BYTES = 64 * KIB;
const OME_ROOT = /<(\w{1,16}:)?OME[\s>]/;

/** A file that holds only planes, and names the one that describes them. */
interface Referral {
  readonly describedBy: string;
  readonly bytes: number;
}

/** How much of a file's description counts: all, all that concerns the file alone, or none. */
export type Reading = "whole" | "alone" | "pages";

const remembered = lruCache<string, TiffFile | Referral>(2 * MIB, ({ bytes }) => bytes);

async function readOme(path: string, xml: string, isCompanion: boolean): Promise<TiffFile | Referral> {
  const [{ parseOme }, { omeFile }] = [await import("./ome-xml.js"), await import("./ome.js")];
  const document = parseOme(path, xml, isCompanion);
  return document.describedBy ? { describedBy: document.describedBy, bytes: KIB } : omeFile(path, document);
}

function readFile(path: string, reading: Reading): Promise<TiffFile | Referral> {
  const alone = reading !== "whole";
  return withTile(path, async (reader) => {
    const start = Buffer.from(await reader.read(0, new Uint8Array(Math.min(8, reader.size))));
    if (!isTiff(start) && /\.(ome|xml)$/i.test(path)) {
      return readOme(path, (await readText(path, MAX_DESCRIPTION_BYTES)) ?? "", true);
    }
    const file = await TiffHeader.open(path, reader);
    const first = await file.directory(file.firstDirectoryAt);
    if (reading === "pages") return readPlainFile(first, "");
    const opening = await first.text("ImageDescription", START_BYTES);
    const indexed = alone || OME_ROOT.test(opening) ? undefined : await readIndexedStack(first);
    const special = OME_ROOT.test(opening) ? undefined : (indexed ?? (await readDialectFile(first, opening)));
    if (special) return special;
    const length = first.count("ImageDescription");
    // Some microscopes put the description of all their thousands of planes into the file of each.
    if (!OME_ROOT.test(opening) || (alone && first.next === 0 && length > START_BYTES))
      return readPlainFile(first, opening);
    if (length > MAX_DESCRIPTION_BYTES) {
      throw unsupported(path, `its OME description is longer than ${formatBytes(MAX_DESCRIPTION_BYTES)}`);
    }
    const ome = await readOme(path, await first.text("ImageDescription", MAX_DESCRIPTION_BYTES), false);
    const isOneOfMany = "describedBy" in ome || ome.spansFiles;
    if (alone && isOneOfMany) return readPlainFile(first, "");
    return "describedBy" in ome ? ome : withCameraAxes(ome, stageToCameraOf(await planeMetadataOf(first)));
  });
}

async function recall(path: string, reading: Reading): Promise<TiffFile | Referral | undefined> {
  const version = await versionOf(path);
  const key = `${reading} ${version}`;
  return version === undefined
    ? undefined
    : (remembered.get(key) ?? remember(remembered, key, await readFile(path, reading)));
}

/** Reads only metadata. Read "alone", a file that is one of many in an OME-TIFF counts as no more than its own pages. */
export async function openTiff(path: string, reading: Reading = "whole"): Promise<TiffFile> {
  const own = await recall(path, reading);
  if (!own) throw missingTile(path);
  if (!("describedBy" in own)) return own;
  const described = await recall(own.describedBy, "whole");
  if (!described) throw missingTile(own.describedBy, `this file, which describes the multi-file OME-TIFF of ${path},`);
  if ("describedBy" in described)
    throw corrupt(own.describedBy, `it should describe ${path}, but names another file for that`);
  return described;
}
