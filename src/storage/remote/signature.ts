// AWS Signature Version 4, for S3. Loading @smithy/signature-v4 takes each thread 70 ms and 11 MiB, and
// @aws-sdk/client-s3 285 ms and 17 MiB; S3's variety of the scheme is these few lines.
import { requirePackage } from "../../base/packages.js";

const { createHash, createHmac } = requirePackage<typeof import("node:crypto")>("node:crypto");

export interface Credentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
}

export interface Signable {
  readonly method: string;
  /** Escaped with `escapeKey`. */
  readonly path: string;
  /** From `queryText`. */
  readonly query: string;
  /** With names in lower case, `host` among them. */
  readonly headers: Readonly<Record<string, string>>;
  readonly payloadHash: string;
}

function escapeText(text: string): string {
  const percent = (sign: string): string => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`;
  return encodeURIComponent(text).replace(/[!'()*]/g, percent);
}

export function escapeKey(key: string): string {
  return key.split("/").map(escapeText).join("/");
}

export function queryText(query: Readonly<Record<string, string>>): string {
  const names = Object.keys(query).sort();
  return names.map((name) => `${escapeText(name)}=${escapeText(query[name])}`).join("&");
}

export function sha256(pieces: Iterable<Uint8Array | string>): string {
  const hash = createHash("sha256");
  for (const piece of pieces) hash.update(piece);
  return hash.digest("hex");
}

function hmac(key: Uint8Array, text: string): Buffer {
  return createHmac("sha256", key).update(text).digest();
}

/** The request's headers, with those that sign it. */
export function sign(request: Signable, credentials: Credentials, region: string, at: Date): Record<string, string> {
  const { accessKeyId, secretAccessKey, sessionToken } = credentials;
  const time = at.toISOString().replace(/[-:]|\.\d+/g, "");
  const headers: Record<string, string> = {
    ...request.headers,
    "x-amz-content-sha256": request.payloadHash,
    "x-amz-date": time,
    ...(sessionToken && { "x-amz-security-token": sessionToken }),
  };
  const names = Object.keys(headers).sort();
  const lines = names.map((name) => `${name}:${headers[name].trim()}\n`).join("");
  const canonical = [request.method, request.path, request.query, lines, names.join(";"), request.payloadHash];
  const scope = [time.slice(0, 8), region, "s3", "aws4_request"];
  const key = scope.reduce<Uint8Array>(hmac, Buffer.from(`AWS4${secretAccessKey}`));
  const signature = hmac(key, ["AWS4-HMAC-SHA256", time, scope.join("/"), sha256([canonical.join("\n")])].join("\n"));
  const fields = [
    `Credential=${accessKeyId}/${scope.join("/")}`,
    `SignedHeaders=${names.join(";")}`,
    `Signature=${signature.toString("hex")}`,
  ];
  return { ...headers, authorization: `AWS4-HMAC-SHA256 ${fields.join(", ")}` };
}
