// Decides which requests are answered. Any page that the user opens can send requests to a local port: from its own
// origin, or from a name of its own that it has pointed at this machine.
import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { isIPv6 } from "node:net";
import { hostname, networkInterfaces } from "node:os";
import { badOption } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import { HttpError } from "./exchange.js";

const LOOPBACK_NAMES = ["localhost", "127.0.0.1", "[::1]"];

export function isWildcard(host: string): boolean {
  return /^(0\.0\.0\.0|[0:]+)$/.test(host);
}

/** A host as it stands in a URL. */
export function urlHost(host: string): string {
  return (isIPv6(host) ? `[${host}]` : host).toLowerCase();
}

/** The names under which a server that listens on `host` is meant to be reached. */
export function namesOf(host: string): Set<string> {
  const addresses = (): string[] =>
    Object.values(networkInterfaces()).flatMap((all = []) => all.map((one) => one.address));
  const own = isWildcard(host) ? [hostname(), hostname().split(".")[0], ...addresses()] : [];
  return new Set([...LOOPBACK_NAMES, ...[host, ...own].map(urlHost)]);
}

export function parseOrigin(text: unknown): string {
  const url = typeof text === "string" && URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/`) return url.origin;
  throw badOption(`--cors must be an origin such as https://viewer.example.org, with no path, found ${quote(text)}.`);
}

export interface Access {
  readonly names: ReadonlySet<string>;
  readonly origins: readonly string[];
  readonly token: string;
}

/** The rest of a path after the token. The comparison takes the same time however much of the token is right. */
export function pathAfterToken(path: string, { token }: Access): string {
  const [, first = "", rest = ""] = /^\/([^/]*)(.*)$/s.exec(path) ?? [];
  const digest = (text: string): Buffer => createHash("sha256").update(text).digest();
  if (timingSafeEqual(digest(first), digest(token))) return rest;
  throw new HttpError(404, "There is nothing here. Use the whole URL that fuse view printed.");
}

/** Refuses a request, or returns the headers that let its origin read the answer. Any port passes, for SSH tunnels. */
export function admit({ host = "", origin }: IncomingHttpHeaders, { names, origins }: Access): Record<string, string> {
  if (!names.has(host.toLowerCase().replace(/:\d{1,5}$/, ""))) {
    throw new HttpError(
      403,
      "This server is not known by that name. Use the URL that it printed, or start it with --host NAME.",
    );
  }
  if (origin === undefined || origin === `http://${host.toLowerCase()}`) return {};
  if (!origins.includes(origin))
    throw new HttpError(403, "This origin is not allowed. Start the server with --cors ORIGIN.");
  return {
    "Access-Control-Allow-Origin": origin,
    "Access-Control-Allow-Methods": "GET, HEAD",
    "Access-Control-Allow-Headers": "Range",
    "Access-Control-Allow-Private-Network": "true",
    "Access-Control-Max-Age": "600",
  };
}
