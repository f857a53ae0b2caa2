// Removes objects and unfinished uploads from a bucket.

import { createHash } from "node:crypto";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { joinLocation, s3PlaceOf } from "../store/location.js";
import { ask, objectsUnder, pagesOf, prefixOf } from "./bucket.js";
import { send } from "./endpoints.js";
import { bodyOf } from "./request.js";
import { element, elements, textIn } from "./s3-xml.js";

/** The most keys that S3 removes at once. */
const BATCH = 1000;
const BATCHES_AT_ONCE = 4;

export async function removeFile(location: string): Promise<void> {
  await send({ method: "DELETE", location }, async () => {});
}

/** Removes keys of the bucket that `location` lies in. */
export async function removeKeys(location: string, keys: readonly string[]): Promise<void> {
  const starts = Array.from({ length: Math.ceil(keys.length / BATCH) }, (_, i) => i * BATCH);
  const removeBatch = async (start: number): Promise<void> => {
    const objects = keys.slice(start, start + BATCH).map((key) => `<Object>${element("Key", key)}</Object>`);
    const bytes = Buffer.from(`<Delete><Quiet>true</Quiet>${objects.join("")}</Delete>`);
    const headers = { "content-md5": createHash("md5").update(bytes).digest("base64") };
    const query = { delete: "" };
    await ask({ method: "POST", location, isOnBucket: true, query, headers, body: bodyOf(bytes) }, "DeleteResult");
  };
  await mapConcurrent(starts, removeBatch, BATCHES_AT_ONCE);
}

export async function abortUpload(location: string, uploadId: string): Promise<void> {
  await send({ method: "DELETE", location, query: { uploadId } }, async () => {});
}

function nextUploads(page: string): Record<string, string> {
  return {
    "key-marker": textIn(page, "NextKeyMarker") ?? "",
    "upload-id-marker": textIn(page, "NextUploadIdMarker") ?? "",
  };
}

/** MinIO lists uploads only for a whole key or for the whole bucket, so an empty list is not believed. */
async function* uploadsUnder(folder: string): AsyncGenerator<string[]> {
  for (const prefix of new Set([prefixOf(folder), ""])) {
    let count = 0;
    for await (const page of pagesOf(folder, { uploads: "", prefix }, "ListMultipartUploadsResult", nextUploads)) {
      const uploads = [...elements(page, "Upload")];
      count += uploads.length;
      yield uploads;
    }
    if (count > 0) return;
  }
}

export async function abortUploads(folder: string, startedBefore?: Date): Promise<void> {
  const prefix = prefixOf(folder);
  for await (const uploads of uploadsUnder(folder)) {
    await mapConcurrent(uploads, async (upload) => {
      const key = textIn(upload, "Key") ?? "";
      const isOld = !startedBefore || Date.parse(textIn(upload, "Initiated") ?? "") < startedBefore.getTime();
      if (!isOld || !key.startsWith(prefix)) return;
      await abortUpload(joinLocation(folder, key.slice(prefix.length)), textIn(upload, "UploadId") ?? "");
    });
  }
}

/** The unfinished uploads of one object. */
export async function abortUploadsOf(location: string): Promise<void> {
  const { key } = s3PlaceOf(location);
  const query = { uploads: "", prefix: key };
  for await (const page of pagesOf(location, query, "ListMultipartUploadsResult", nextUploads)) {
    const own = [...elements(page, "Upload")].filter((upload) => textIn(upload, "Key") === key);
    await mapConcurrent(own, (upload) => abortUpload(location, textIn(upload, "UploadId") ?? ""));
  }
}

export async function removeTree(location: string, signal?: AbortSignal): Promise<void> {
  const prefix = prefixOf(location);
  const keys: string[] = [];
  const folders = new Set<string>();
  for await (const { name } of objectsUnder(location)) {
    signal?.throwIfAborted();
    for (let end = name.indexOf("/"); end >= 0; end = name.indexOf("/", end + 1)) folders.add(name.slice(0, end + 1));
    if (keys.push(prefix + name) === BATCHES_AT_ONCE * BATCH) await removeKeys(location, keys.splice(0));
  }
  await removeKeys(location, keys);
  // Servers on a file system go on listing a folder that is empty. The deepest must go first.
  const markers = [...folders].map((name) => prefix + name).sort();
  await removeKeys(location, markers.reverse());
  if (prefix !== "") await removeFile(location);
}
