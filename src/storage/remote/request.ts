// What all remote stores have in common.

import type { IncomingHttpHeaders } from "node:http";
import { environmentVariable } from "../../runtime/process.js";

/** Bytes that can be gone through more than once: for their hash, and for each attempt. */
export interface Body {
  readonly length: number;
  pieces(): Iterable<Uint8Array>;
}

export interface Request {
  readonly method: "GET" | "HEAD" | "PUT" | "POST" | "DELETE";
  readonly location: string;
  /** Addresses the bucket of the location, which then serves only to name the request in messages. */
  readonly isOnBucket?: boolean;
  readonly query?: Readonly<Record<string, string>>;
  /** The names are in lower case. */
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: Body;
}

/** The reply to a request. Iterating it gives its body. */
export interface Reply extends AsyncIterable<Uint8Array> {
  readonly statusCode?: number;
  readonly statusMessage?: string;
  /** The names are in lower case. */
  readonly headers: IncomingHttpHeaders;
}

/** Takes a reply of status 2xx or 416, or a redirect to a folder. It is called anew for each attempt. */
export type Consumer<T> = (reply: Reply) => Promise<T>;

export interface Endpoint {
  /** Undefined means that the server says that there is no such object. Any other failure is an error. */
  send<T>(request: Request, consume: Consumer<T>): Promise<T | undefined>;
}

export const NETWORK_ADVICE = "Check the network and the server, and run the same command again.";

/** Why one attempt failed. */
export class RequestFailure extends Error {
  readonly advice: string;
  /** Whether another attempt may succeed. */
  readonly isTransient: boolean;
  /** The least pause before it, if the server named one. */
  pauseMs = 0;
  /** True for a 403 that does not blame the credentials. Some servers also answer so for a missing file. */
  isDenial = false;

  constructor(problem: string, advice: string, isTransient = false) {
    super(problem);
    this.advice = advice;
    this.isTransient = isTransient;
  }
}

export function transient(problem: string): RequestFailure {
  return new RequestFailure(problem, NETWORK_ADVICE, true);
}

/** Returns the failure for a status that says "not now", if it is one. */
export function busyFailure({ statusCode = 0, headers }: Reply, problem: string): RequestFailure | undefined {
  if (statusCode !== 408 && statusCode !== 429 && (statusCode < 500 || statusCode === 501)) return undefined;
  const refusal = transient(problem);
  const after = headers["retry-after"] ?? "";
  refusal.pauseMs = (/^\d+$/.test(after) ? 1000 * Number(after) : Date.parse(after) - Date.now()) || 0;
  return refusal;
}

export function bodyOf(bytes: Uint8Array): Body {
  return { length: bytes.length, pieces: () => [bytes] };
}

export interface Target {
  /** Only its protocol, host and port count: a URL would normalise the path, and so change a key. */
  readonly server: URL;
  readonly path: string;
}

const DEFAULT_TIMEOUT_SECONDS = 30;

/** How long a server may stay silent. */
export function timeoutSeconds(): number {
  const seconds = Number(environmentVariable("VOLFUSE_TIMEOUT"));
  return seconds > 0 ? Math.min(seconds, 86400) : DEFAULT_TIMEOUT_SECONDS;
}
