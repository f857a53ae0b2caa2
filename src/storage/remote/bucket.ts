// Lists and removes objects in a bucket, where a folder is only a prefix of keys.

import { FuseError } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { requirePackage } from "../../base/packages.js";
import { joinLocation, s3PlaceOf } from "../store/location.js";
import type { StoredFile } from "../store/store.js";
import { send } from "./endpoints.js";
import { bodyOf, type Request, RequestFailure, transient } from "./request.js";
import { element, elements, textIn } from "./s3-xml.js";
import { textOf } from "./transport.js";

const { createHash } = requirePackage<typeof import("node:crypto")>("node:crypto");

const MAX_DOCUMENT_BYTES = 16 * MIB;
/** The most keys that S3 lists or removes at once. */
const BATCH = 1000;
const BATCHES_AT_ONCE = 4;

/** A request that is answered by the document `root`. S3 may report a failure in it, after the status 200. */
export function ask(request: Request, root: string): Promise<string | undefined> {
  return send(request, async (reply) => {
    const xml = await textOf(reply, MAX_DOCUMENT_BYTES);
    const [error] = elements(xml, "Error");
    if (error !== undefined) {
      const code = textIn(error, "Code") ?? "an error";
      throw code === "AccessDenied" ? new RequestFailure(code, "Check your permissions.") : transient(code);
    }
    if (xml.includes(`</${root}>`) || new RegExp(`<${root}[^<>]*/>`).test(xml)) return xml;
    throw new RequestFailure(
      "the reply is not that of an S3 server",
      "Check AWS_ENDPOINT_URL.",
      xml.includes(`<${root}`),
    );
  });
}

function prefixOf(folder: string): string {
  const { key } = s3PlaceOf(joinLocation(folder));
  return key === "" ? "" : `${key}/`;
}

/** The pages of a listing. `next` gives the parameters that continue it. */
async function* pagesOf(
  location: string,
  query: Record<string, string>,
  root: string,
  next: (page: string) => Record<string, string>,
): AsyncGenerator<string> {
  for (let more = {}; ; ) {
    const page = await ask({ method: "GET", location, isOnBucket: true, query: { ...query, ...more } }, root);
    if (page === undefined) return;
    yield page;
    if (textIn(page, "IsTruncated") !== "true") return;
    more = next(page);
  }
}

function listing(folder: string, query: Record<string, string> = {}): AsyncGenerator<string> {
  const next = (page: string): Record<string, string> => {
    const token = textIn(page, "NextContinuationToken");
    if (token) return { "continuation-token": token };
    const advice = "Use a server that knows ListObjectsV2.";
    throw new FuseError("READ_FAILED", `${folder}: the server gives only the start of its listing. ${advice}`);
  };
  return pagesOf(folder, { "list-type": "2", prefix: prefixOf(folder), ...query }, "ListBucketResult", next);
}

/** Also yields the markers that some tools leave for a folder, whose names are empty or end in a slash. */
async function* objectsUnder(folder: string, query?: Record<string, string>): AsyncGenerator<StoredFile> {
  const { length } = prefixOf(folder);
  for await (const page of listing(folder, query)) {
    for (const entry of elements(page, "Contents")) {
      const name = (textIn(entry, "Key") ?? "").slice(length);
      yield { name, bytes: Number(textIn(entry, "Size")), modifiedMs: Date.parse(textIn(entry, "LastModified") ?? "") };
    }
  }
}

export async function* filesUnder(folder: string): AsyncGenerator<StoredFile> {
  for await (const file of objectsUnder(folder)) if (file.name !== "" && !file.name.endsWith("/")) yield file;
}

export async function holdsAnything(folder: string): Promise<boolean> {
  for await (const _ of objectsUnder(folder, { "max-keys": "1" })) return true;
  return false;
}

export async function namesIn(folder: string): Promise<string[]> {
  const { length } = prefixOf(folder);
  const names = new Set<string>();
  for await (const page of listing(folder, { delimiter: "/" })) {
    for (const entry of [...elements(page, "Contents"), ...elements(page, "CommonPrefixes")]) {
      names.add((textIn(entry, "Key") ?? textIn(entry, "Prefix") ?? "").slice(length).replace(/\/$/, ""));
    }
  }
  names.delete("");
  return [...names];
}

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
