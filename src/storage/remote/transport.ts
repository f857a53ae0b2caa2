// One exchange over node:http. fetch() would cost each thread a WebAssembly parser, and every body two more copies.

import { readFileSync } from "node:fs";
import type { Agent, ClientRequest, IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { FuseError, messageOf } from "../../base/errors.js";
import { KIB } from "../../base/format.js";
import { collectGarbage, noteGarbage } from "../../base/garbage.js";
import { proxyFor, watchProxy } from "./proxy.js";
import { type Body, transient } from "./request.js";

const DEFAULT_TIMEOUT_SECONDS = 30;
/**
 * This is below the 5 s after which common servers close a connection, which would cost the next request an attempt.
 */
const IDLE_MS = 4000;
const MAX_SOCKETS = 64;
/** A longer reply that nobody wants is cut off, at the price of its connection. */
const MAX_DISCARDED_BYTES = 64 * KIB;

export interface Target {
  /** Only its protocol, host and port count: a URL would normalise the path, and so change a key. */
  readonly server: URL;
  readonly path: string;
}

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

/** How long a server may stay silent. */
export function timeoutSeconds(): number {
  const seconds = Number(process.env.VOLFUSE_TIMEOUT);
  return seconds > 0 ? Math.min(seconds, 86400) : DEFAULT_TIMEOUT_SECONDS;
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
  use: (reply: IncomingMessage) => Promise<T>,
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

/** Passes a body to `take` piece by piece, until it ends or `take` returns false. A body that is cut off is an error. */
export async function receive(body: AsyncIterable<Buffer>, take: (piece: Buffer) => unknown): Promise<void> {
  for await (const piece of body) {
    if (take(piece) === false) return;
    // The socket's buffer, and the parser's copy of it.
    noteGarbage(2 * piece.length);
    await collectGarbage();
  }
}

/** The start of a reply, as text. */
export async function textOf(reply: IncomingMessage, maxBytes: number): Promise<string> {
  const pieces: Buffer[] = [];
  let length = 0;
  await receive(reply, (piece) => {
    pieces.push(piece);
    length += piece.length;
    return length <= maxBytes;
  });
  return Buffer.concat(pieces).toString();
}
