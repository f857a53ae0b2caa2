// Java names files by URI, and so do the containers and XML files that it shares with us.
import { fileURLToPath, isAbsolute, pathToFileURL, posix, relative, sep } from "../../runtime/paths.js";
import { displayLocation, isRemote } from "./location.js";

/** A `file:` URI as a path. Anything else stays as it is. */
export function fromUri(text: string): string {
  if (!/^file:/i.test(text)) return text;
  try {
    // People leave these unescaped, and a URI would end at them.
    return fileURLToPath(text.replace(/[#?]/g, encodeURIComponent));
  } catch {
    return text.replace(/^file:(\/\/(?=\/))?/i, "");
  }
}

/** Escapes what `java.net.URI` does not take in a path. */
function escapePath(path: string): string {
  return path.replace(/[^\w!$&'()*+,\-./;=@~\u00a1-\uffff]/g, encodeURIComponent);
}

export function toUri(location: string): string {
  if (isRemote(location)) return displayLocation(location);
  return pathToFileURL(location)
    .href.replace(/^file:\/\/\//, "file:/")
    .replace(/[[\]^|]/g, encodeURIComponent);
}

/** The way from a folder to a location, with forward slashes; undefined if they are on different stores. */
export function pathFrom(folder: string, location: string): string | undefined {
  if (!isRemote(folder) && !isRemote(location)) {
    const path = relative(folder, location);
    return isAbsolute(path) ? undefined : path.replaceAll(sep, "/") || ".";
  }
  const [from, to] = [folder, location].map((url) => /^([^/]+\/\/[^/]*)(.*)$/s.exec(url));
  return from && to && from[1] === to[1] ? posix.relative(from[2] || "/", to[2] || "/") || "." : undefined;
}

/** Escapes a path for `java.net.URI`. A URL stays as it is. */
export function asUriText(location: string): string {
  return isRemote(location) ? location : escapePath(location);
}
