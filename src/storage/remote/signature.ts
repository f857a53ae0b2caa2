// Signing requests to S3.
import { requirePackage } from "../../runtime/packages.js";

export interface Credentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
}

export interface Signable {
  readonly method: string;
  /** The path, escaped with `escapeKey`. */
  readonly path: string;
  /** The query, as `queryText` returns it. */
  readonly query: string;
  /** The names are in lower case, and `host` is among them. */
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

/** Returns the request's headers together with those of AWS Signature Version 4. */
export function sign(request: Signable, credentials: Credentials, region: string, at: Date): Record<string, string> {
  const { method, path, query, payloadHash } = request;
  const time = at.toISOString().replace(/[-:]|\.\d+/g, "");
  const headers = { ...request.headers, "x-amz-content-sha256": payloadHash, "x-amz-date": time };
  const signable = {
    service: "s3",
    region,
    method,
    path: `${path}?${query}`,
    headers,
    extraHeadersToInclude: { range: true },
    // The front ends of Google and Cloudflare rewrite this header before the signature is checked.
    extraHeadersToIgnore: { "accept-encoding": true },
  };
  const signed = requirePackage<typeof import("aws4")>("aws4").sign(signable, credentials).headers ?? {};
  return Object.fromEntries(Object.entries(signed).map(([name, value]) => [name.toLowerCase(), String(value)]));
}
