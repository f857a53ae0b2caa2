// One exchange over node:http. fetch() would cost each thread a WebAssembly parser, and every body two more copies.

import { readFileSync } from "node:fs";
import type { Agent, ClientRequest, IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { pipeline, type Transform } from "node:stream";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import { FuseError, messageOf } from "../../base/errors.js";
import { KIB, quote } from "../../base/format.js";
import { proxyFor, watchProxy } from "./proxy.js";
import { type Body, type Reply, RequestFailure, type Target, timeoutSeconds, transient } from "./request.js";

/**
 * This is below the 5 s after which common servers close a connection, which would cost the next request an attempt.
 */
const IDLE_MS = 4000;
const MAX_SOCKETS = 64;
/** A longer reply that nobody wants is cut off, at the price of its connection. */
const MAX_DISCARDED_BYTES = 64 * KIB;

const AGENT_OPTIONS = { keepAlive: true, maxSockets: MAX_SOCKETS, timeout: IDLE_MS };

interface Client {
  readonly request: typeof import("node:https").request;
  readonly agent: Agent;
  readonly ca?: Buffer;
}
const clients = new Map<string, Promise<Client>>();

function certificates(): Buffer | undefined {
  const bundle = process.env.AWS_CA_BUNDLE;
  try {
    return bundle ? readFileSync(bundle) : undefined;
  } catch (error) {
    const message = `${bundle}: cannot be read (${messageOf(error)}). Correct AWS_CA_BUNDLE, or unset it.`;
    throw new FuseError("BAD_OPTION", message, error);
  }
}

async function createClient(protocol: string): Promise<Client> {
  if (protocol === "http:") {
    const { request, Agent } = await import("node:http");
    return { request, agent: new Agent(AGENT_OPTIONS) };
  }
  const { request, Agent } = await import("node:https");
  return { request, agent: new Agent(AGENT_OPTIONS), ca: certificates() };
}

/** Writes no faster than the connection takes it, because a piece may have been read from disk. */
function pipeBody(pieces: Iterator<Uint8Array>, request: ClientRequest): void {
  try {
    for (let next = pieces.next(); !next.done; next = pieces.next()) {
      if (!request.write(next.value)) return void request.once("drain", () => pipeBody(pieces, request));
    }
    request.end();
  } catch (error) {
    request.destroy(error as Error);
  }
}

/** Sends a request, and passes the reply to `use`. Whatever that leaves unread is dropped. */
export async function exchange<T>(
  method: string,
  { server, path }: Target,
  headers: OutgoingHttpHeaders,
  body: Body | undefined,
  use: (reply: Reply) => Promise<T>,
): Promise<T> {
  const loading = clients.get(server.protocol) ?? createClient(server.protocol);
  clients.set(server.protocol, loading);
  const { request: start, agent, ca } = await loading;
  const proxy = await proxyFor(server, AGENT_OPTIONS);
  const seconds = timeoutSeconds();
  const request = start({
    method,
    host: server.hostname.replace(/^\[|\]$/g, ""),
    port: server.port,
    path,
    agent: proxy?.agent ?? agent,
    ca,
    timeout: 1000 * seconds,
    headers: { "user-agent": "volfuse", ...headers, ...(body && { "content-length": body.length }) },
  });
  let reply: IncomingMessage | undefined;
  request.on("timeout", () => (reply ?? request).destroy(transient(`${server.host} was silent for ${seconds} s`)));
  try {
    reply = await new Promise<IncomingMessage>((resolve, reject) => {
      if (proxy) watchProxy(request, proxy, seconds, reject);
      request.on("response", resolve).on("error", reject);
      pipeBody((body?.pieces() ?? [])[Symbol.iterator](), request);
    });
    return await use(reply);
  } finally {
    const isShort = reply?.complete || Number(reply?.headers["content-length"]) <= MAX_DISCARDED_BYTES;
    if (isShort && request.writableEnded) reply?.resume();
    else request.destroy();
  }
}

const DECODERS = new Map<string, () => Transform>([
  ["gzip", createUnzip],
  ["x-gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

/** The body of a reply that `exchange` has passed on, without the compression that the server has put on it. */
export function decodedBody(reply: Reply, encoding: string): AsyncIterable<Uint8Array> {
  if (encoding === "") return reply;
  const decoder = DECODERS.get(encoding);
  if (decoder) return pipeline(reply, decoder(), () => {});
  throw new RequestFailure(`it is sent in the encoding ${quote(encoding)}`, "Serve it as it is, or with gzip.");
}
