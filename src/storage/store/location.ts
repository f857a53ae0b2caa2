// A location is a file path or a URL. An s3:// key is plain text, like a path; an http(s) URL keeps its escapes.
import { basename, dirname, join, posix, resolveTyped, sep } from "../../runtime/paths.js";
import { withoutSecrets } from "./secrets.js";

const ORIGIN = /^[a-z][a-z\d+.-]+:\/\/[^/]*/i;

export function isRemote(location: string): boolean {
  return ORIGIN.test(location);
}

export function isS3(location: string): boolean {
  return /^s3:\/\//i.test(location);
}

/** Whether a location lies in a store that a program has passed in. Only the thread that got that store can read it. */
export function isGivenStore(location: string): boolean {
  return location.startsWith("store://");
}

/** The scheme and the host or bucket of a URL. A path has none. */
export function originOf(location: string): string | undefined {
  return ORIGIN.exec(location)?.[0];
}

export function isHttp(location: string): boolean {
  return /^https?:\/\//i.test(location);
}

/** Like `path.join`, which alone would spoil the `//` of a URL. The result holds no password and no query. */
export function joinLocation(folder: string, ...names: string[]): string {
  if (!isRemote(folder)) return join(folder, ...names);
  const url = withoutSecrets(folder);
  const origin = ORIGIN.exec(url)?.[0] ?? url;
  const added = isHttp(url) ? names.map((name) => name.replace(/[%?#\\]/g, encodeURIComponent)) : names;
  return origin + posix.join("/", url.slice(origin.length), ...added).replace(/\/$/, "");
}

/** A location that means the same from any folder, and that may be stored. */
export function absolute(location: string): string {
  const resolved = isRemote(location) ? location : resolveTyped(location);
  return isRemote(resolved) ? joinLocation(resolved) : resolved;
}

export function folderOf(location: string): string {
  return isRemote(location) ? joinLocation(location, "..") : dirname(location);
}

/** Undoes the escapes of a URL, and leaves a `%` that starts none. */
export function unescaped(text: string): string {
  return text.replace(/(?:%[\da-f]{2})+/gi, (run) => Buffer.from(run.replaceAll("%", ""), "hex").toString());
}

export function nameOf(location: string): string {
  if (!isRemote(location)) return basename(location);
  const name = posix.basename(displayLocation(joinLocation(location)));
  return isHttp(location) ? unescaped(name) : name;
}

/** A place in a bucket. What is left out comes from the AWS settings. */
export interface S3Place {
  readonly bucket: string;
  readonly key: string;
  readonly endpoint?: string;
  readonly region?: string;
  /** Sends requests unsigned. */
  readonly anonymous?: boolean;
}

/**
 * Returns a location such as `s3://bucket;region=eu-west-1/key`. The settings lie before the path, so every location
 * made from it keeps them.
 */
export function s3Location({ bucket, key, endpoint, region, anonymous }: S3Place): string {
  const settings = [
    endpoint ? `;endpoint=${encodeURIComponent(withoutSecrets(endpoint))}` : "",
    region ? `;region=${encodeURIComponent(region)}` : "",
    anonymous ? ";anonymous" : "",
  ];
  return joinLocation(`s3://${bucket}${settings.join("")}`, key);
}

export function s3PlaceOf(location: string): S3Place {
  const [authority, ...path] = withoutSecrets(location).slice("s3://".length).split("/");
  const [bucket, ...settings] = authority.split(";");
  const setting = (name: string): string | undefined => {
    const found = settings.find((text) => text.startsWith(`${name}=`));
    return found && unescaped(found.slice(name.length + 1));
  };
  const key = path.join("/").replace(/\/+$/, "");
  const anonymous = settings.includes("anonymous");
  return { bucket, key, endpoint: setting("endpoint"), region: setting("region"), anonymous };
}

/** A location as reports give it: without secrets, and without the settings of its bucket. */
export function displayLocation(location: string): string {
  return isRemote(location) ? withoutSecrets(location).replace(/^(s3:\/\/[^/;]*);[^/]*/i, "$1") : location;
}

/** An endpoint that names only a host is reached by HTTPS. */
export function endpointUrl(endpoint: string): string {
  return isRemote(endpoint) ? endpoint : `https://${endpoint}`;
}

/** Whether a location is `folder` or lies within it. */
export function isWithin(location: string, folder: string): boolean {
  return location === folder || location.startsWith(folder + (isRemote(folder) ? "/" : sep));
}
