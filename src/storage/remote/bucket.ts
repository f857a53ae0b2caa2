// Lists the objects in a bucket, where a folder is only a prefix of keys.

import { FuseError } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { joinLocation, s3PlaceOf } from "../store/location.js";
import type { StoredFile } from "../store/store.js";
import { textOf } from "./body.js";
import { send } from "./endpoints.js";
import { type Request, RequestFailure, transient } from "./request.js";
import { elements, textIn } from "./s3-xml.js";

const MAX_DOCUMENT_BYTES = 16 * MIB;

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

export function prefixOf(folder: string): string {
  const { key } = s3PlaceOf(joinLocation(folder));
  return key === "" ? "" : `${key}/`;
}

/** The pages of a listing. `next` gives the parameters that continue it. */
export async function* pagesOf(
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
export async function* objectsUnder(folder: string, query?: Record<string, string>): AsyncGenerator<StoredFile> {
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
