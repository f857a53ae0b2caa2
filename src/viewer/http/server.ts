// The rules that hold for every request, whatever it asks for.

import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { toFuseError } from "../../base/errors.js";
import { KIB } from "../../base/format.js";
import { collectGarbage, noteGarbage } from "../../runtime/garbage.js";
import { type Exchange, exchangeOf, HttpError } from "./exchange.js";
import { type Access, admit, pathAfterToken } from "./guard.js";

/** `path` is as the client wrote it: not decoded, and with any `..` still in it. */
export type Route = (path: string, exchange: Exchange) => Promise<void>;

export interface ServerRules {
  readonly access: Access;
  /** It names this start of the server, so that a page notices another. */
  readonly run: string;
  readonly maxConnections: number;
  /** It is called if a request fails through no fault of the client. */
  readonly onFailure: (message: string) => void;
}

const HEADERS = {
  // The next server on this port may show other data at the same addresses.
  "Cache-Control": "no-store",
  "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "Cross-Origin-Resource-Policy": "same-origin",
  "Referrer-Policy": "no-referrer",
  "X-Content-Type-Options": "nosniff",
  Vary: "Origin",
};
/** About what handling a request leaves behind. */
const REQUEST_BYTES = 32 * KIB;
/** No browser or Zarr reader pipelines. The limit keeps the requests that are held in proportion to the connections. */
const MOST_PIPELINED = 4;

async function answer(
  request: IncomingMessage,
  response: ServerResponse,
  route: Route,
  rules: ServerRules,
): Promise<void> {
  const [, path, query] = /^([^?]*)\??(.*)$/s.exec(request.url ?? "") ?? [];
  const exchange = exchangeOf(response, new URLSearchParams(query));
  const setHeaders = (headers: Record<string, string>): void => {
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
  };
  try {
    setHeaders(HEADERS);
    setHeaders(admit(request.headers, rules.access));
    const rest = pathAfterToken(path, rules.access);
    setHeaders({ "Volfuse-Run": rules.run });
    if (rest === "") {
      // The page names its files relative to the final slash.
      setHeaders({ Location: `${path}/` });
      return await exchange.send("text/plain", "", 308);
    }
    if (request.method === "GET" || request.method === "HEAD") return await route(rest, exchange);
    setHeaders({ Allow: "GET, HEAD, OPTIONS" });
    if (request.method !== "OPTIONS") throw new HttpError(405, "This server only reads.");
    await exchange.send("text/plain", "");
  } catch (error) {
    if (exchange.signal.aborted) return;
    const { status, message } =
      error instanceof HttpError ? error : { status: 500, message: toFuseError(error).message };
    if (status === 500) rules.onFailure(message);
    if (status === 503) setHeaders({ "Retry-After": "1" });
    await exchange.send("text/plain; charset=utf-8", `${message}\n`, status);
  }
}

export function createHttpServer(route: Route, rules: ServerRules): Server {
  const lines = new WeakMap<Socket, { length: number; last: Promise<void> }>();
  const server = createServer((request, response) => {
    const { socket } = request;
    const line = lines.get(socket) ?? { length: 0, last: Promise.resolve() };
    lines.set(socket, line);
    if (++line.length > MOST_PIPELINED) return void socket.destroy();
    // Requests are answered in order, or a later answer could hold the last buffer while it waits for an earlier one to
    // be sent.
    line.last = line.last
      .then(() => (socket.destroyed ? undefined : answer(request, response, route, rules)))
      .catch(() => void socket.destroy())
      .then(() => {
        line.length--;
        noteGarbage(REQUEST_BYTES);
        void collectGarbage();
      });
  });
  server.maxConnections = rules.maxConnections;
  return server;
}
