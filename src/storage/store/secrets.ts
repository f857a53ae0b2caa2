// The secret parts of URLs: `user:password@` and the query. They are taken off a URL when it is first seen, kept in
// memory, and put back on requests alone. So no location that is shown or stored can hold one.

import { FuseError } from "../../base/errors.js";
import { environmentVariable, inheritValue } from "../../runtime/process.js";

/** This environment variable holds whole URLs, one on each line. It carries secrets to the parts of a cluster job. */
const VARIABLE = "VOLFUSE_SECRET_URLS";
const PARTS = /^([a-z][a-z\d+.-]+:\/\/)(?:([^/?#]*)@)?([^/?#]*)([^?#]*)(?:\?([^#]*))?/i;
/** Such a query is valid for one object, and spoils the request for any other. */
const SIGNS_ONE_OBJECT = /(?:^|&)(?:x-amz-signature|x-goog-signature|awsaccesskeyid)=/i;
/** Parameters that grant access, and so may be renewed. Any other may choose the content. */
const GRANTS_ACCESS = /^(?:x-amz-|x-goog-|s[a-z]{1,4}=|[^=]*(?:sig|token|key|cred|auth|pass|secret|expir|policy))/i;

export interface Secrets {
  /** `user:password`, with the escapes of a URL. */
  readonly login?: string;
  readonly query?: string;
}

const logins = new Map<string, string>();
/** The queries, by the URL that each came with and by the folders whose files inherit one. */
const queries = new Map<string, string>();
const inherited = new Map<string, string>();
const urls = new Set<string>();
let isLoaded = false;

function contentOf(query: string): string {
  return query
    .split("&")
    .filter((parameter) => !GRANTS_ACCESS.test(parameter))
    .join("&");
}

function keepQuery(bare: string, origin: string, query: string): void {
  const earlier = queries.get(bare);
  if (earlier !== undefined && contentOf(earlier) !== contentOf(query)) {
    const problem = "it is given with two different queries, and files are told apart by their paths alone";
    throw new FuseError("UNSUPPORTED", `${bare}: ${problem}. Download the files, or serve each under its own name.`);
  }
  queries.set(bare, query);
  if (SIGNS_ONE_OBJECT.test(query)) return;
  inherited.set(bare, query);
  if (bare !== origin) inherited.set(bare.slice(0, bare.lastIndexOf("/")), query);
}

function load(): void {
  if (isLoaded) return;
  isLoaded = true;
  learnSecrets([...(environmentVariable(VARIABLE)?.split("\n") ?? []), ...(inheritValue(VARIABLE, urls) ?? [])]);
}

/** Whether a URL has an @ after what looks like its host, and that "host" is more likely a piece of `user:password`. */
function hasUnescapedPassword(url: string): boolean {
  const [, login, host] = /^https?:\/\/([^/?#]*@)?([^/?#@]*)[/?#].*@/is.exec(url) ?? [];
  if (host === undefined) return false;
  const isServer = /^(?:localhost|\[.*\]|[^:]+\.[^:]+)(?::\d{1,5})?$/i.test(host);
  return !isServer && (login !== undefined || host.includes(":"));
}

/** The URL without its secrets, which are kept for the requests to it and to the files beside it. */
export function withoutSecrets(url: string): string {
  if (/^s3:\/\/[^/]*@/i.test(url) || /^s3:\/\/[^/;]*:.*@/i.test(url)) {
    const advice = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, and give s3://BUCKET/KEY.";
    throw new FuseError("BAD_OPTION", `an s3:// location cannot hold keys. ${advice}`);
  }
  if (hasUnescapedPassword(url)) {
    const advice = "Write them as %2F, %3F and %23. An @ in the path is written as %40.";
    throw new FuseError("BAD_OPTION", `the password in a URL seems to hold /, ? or #. ${advice}`);
  }
  const parts = /^https?:.*[@?#]/is.test(url) && PARTS.exec(url);
  if (!parts) return url;
  const [, scheme, login, host, path, query] = parts;
  const origin = scheme + host;
  if (login || query) {
    load();
    if (login) logins.set(origin, login);
    if (query) keepQuery(origin + path.replace(/\/+$/, ""), origin, query);
    urls.add(url);
  }
  return origin + path;
}

/** What a request to a URL without secrets must carry. */
export function secretsFor(bare: string): Secrets {
  load();
  if (urls.size === 0) return {};
  const [, scheme, , host] = PARTS.exec(bare) ?? [];
  const origin = scheme + host;
  let query = queries.get(bare);
  for (let at = bare; query === undefined && at.length >= origin.length; at = at.slice(0, at.lastIndexOf("/"))) {
    query = inherited.get(at);
  }
  return { login: logins.get(origin), query };
}

/** Returns the secrets for a thread that is already running, which passes them to `learnSecrets`. */
export function knownSecrets(): string[] {
  load();
  return [...urls];
}

export function learnSecrets(known: Iterable<string>): void {
  for (const url of known) if (!urls.has(url)) withoutSecrets(url.trim());
}

/** What the environment of another process needs to reach the same URLs. */
export function secretsEnvironment(): Record<string, string> {
  const known = knownSecrets();
  return known.length > 0 ? { [VARIABLE]: known.join("\n") } : {};
}
