// The requests that create an object in a bucket.

import { FuseError } from "../../base/errors.js";
import { ask } from "./bucket.js";
import { abortUpload } from "./bucket-removal.js";
import { describe } from "./download.js";
import { send } from "./endpoints.js";
import { type Body, bodyOf, transient } from "./request.js";
import { element, textIn } from "./s3-xml.js";

export interface Multipart {
  /** Sends one part. Parts may come in any order. */
  send(number: number, body: Body): Promise<void>;
  complete(bytes: number): Promise<void>;
  abort(): Promise<void>;
}

const TYPES: Readonly<Record<string, string | undefined>> = {
  json: "application/json",
  xml: "application/xml",
  png: "image/png",
};

function headersFor(location: string): Record<string, string> {
  return { "content-type": TYPES[/\.(json|xml|png)$/.exec(location)?.[1] ?? ""] ?? "application/octet-stream" };
}

function lost(location: string): FuseError {
  const message = `${location}: its upload was aborted on the server. Run the same command again.`;
  return new FuseError("WRITE_FAILED", message);
}

export async function put(location: string, body: Body): Promise<void> {
  const isStored = await send({ method: "PUT", location, headers: headersFor(location), body }, async () => true);
  if (!isStored) throw lost(location);
}

export async function startMultipart(location: string): Promise<Multipart> {
  const started = await ask(
    { method: "POST", location, query: { uploads: "" }, headers: headersFor(location), body: bodyOf(new Uint8Array()) },
    "InitiateMultipartUploadResult",
  );
  const uploadId = textIn(started ?? "", "UploadId");
  if (!uploadId) throw lost(location);
  const tags: string[] = [];
  return {
    async send(number: number, body: Body): Promise<void> {
      const query = { partNumber: String(number), uploadId };
      const tag = await send({ method: "PUT", location, query, body }, async ({ headers }) => {
        if (!headers.etag) throw transient("the server confirmed a part without an ETag");
        return headers.etag;
      });
      if (!tag) throw lost(location);
      tags[number - 1] = tag;
    },

    async complete(bytes: number): Promise<void> {
      const parts = tags.map((tag, i) => `<Part>${element("PartNumber", i + 1)}${element("ETag", tag)}</Part>`);
      const body = bodyOf(Buffer.from(`<CompleteMultipartUpload>${parts.join("")}</CompleteMultipartUpload>`));
      if (await ask({ method: "POST", location, query: { uploadId }, body }, "CompleteMultipartUploadResult")) return;
      // The upload is also gone if an earlier attempt completed it, and only the reply was lost.
      if ((await describe(location))?.size !== bytes) throw lost(location);
    },

    abort: () => abortUpload(location, uploadId),
  };
}
