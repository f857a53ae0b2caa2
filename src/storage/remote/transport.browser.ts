// One exchange over fetch(). A browser hides some of a reply from a page of another origin, which is made up for here.

import { MIB } from "../../base/format.js";
import { type Body, type Reply, RequestFailure, type Target, timeoutSeconds, transient } from "./request.js";

type Headers = Readonly<Record<string, string>>;

/** A development server sends its index.html for a missing file, unless the request rules out HTML. */
const ACCEPT = "application/*, image/*, text/plain, text/xml";
/** A body of unstated length is read ahead this far, to learn its length. */
const MAX_MEASURED_BYTES = 128 * MIB;

/** fetch() fails in the same way for every cause. A request whose reply stays hidden tells them apart. */
async function explainFailure(url: URL, signal: AbortSignal): Promise<unknown> {
  if (signal.aborted) return signal.reason;
  const probe = { method: "HEAD", mode: "no-cors", cache: "no-store", signal } as const;
  const isBlocked = url.origin !== origin && (await fetch(url, probe).then(Boolean, () => false));
  if (isBlocked) {
    return new RequestFailure(
      `the browser blocks this cross-origin request from ${origin}`,
      "Let the server allow it (CORS): it must send Access-Control-Allow-Origin, also for a missing file, and allow GET, HEAD and the header Range.",
    );
  }
  if (origin.startsWith("https:") && url.protocol === "http:")
    return new RequestFailure("a page from https: may not read from http:", "Serve the data with https.");
  return Object.assign(new Error(`${url.host} cannot be reached`), { code: "ECONNREFUSED" });
}

/** A request that ends when its server has been silent for too long. */
class Connection {
  readonly #url: URL;
  readonly #controller = new AbortController();

  constructor(url: URL) {
    this.#url = url;
  }

  fetch(method: string, headers: Headers): Promise<Response> {
    const { signal } = this.#controller;
    // Chunks have their own cache. The browser's would make the requests to one file wait for each other.
    const options = { method, headers: { ...headers, accept: ACCEPT }, cache: "no-store", signal } as const;
    return this.#inTime(
      fetch(this.#url, options).catch(async () => Promise.reject(await explainFailure(this.#url, signal))),
    );
  }

  async *piecesOf({ body }: Response): AsyncGenerator<Uint8Array> {
    const { signal } = this.#controller;
    const broke = (): Promise<never> =>
      Promise.reject(signal.aborted ? signal.reason : transient("the connection broke"));
    for (const reader = body?.getReader(); reader; ) {
      const { value } = await this.#inTime(reader.read().catch(broke));
      if (!value) return;
      yield value;
    }
  }

  /** Drops whatever has not been read. */
  close(): void {
    this.#controller.abort();
  }

  #inTime<T>(step: Promise<T>): Promise<T> {
    const seconds = timeoutSeconds();
    const giveUp = (): void => this.#controller.abort(transient(`${this.#url.host} was silent for ${seconds} s`));
    const timer = setTimeout(giveUp, 1000 * seconds);
    return step.finally(() => clearTimeout(timer));
  }
}

/** Reads a body to its end, so that its length can be stated. One that is too long for that keeps none. */
async function measured(reply: Reply): Promise<Reply> {
  const pieces: Uint8Array[] = [];
  let length = 0;
  for await (const piece of reply) {
    pieces.push(piece);
    length += piece.length;
    if (length > MAX_MEASURED_BYTES) return reply;
  }
  return {
    ...reply,
    headers: { ...reply.headers, "content-length": String(length) },
    async *[Symbol.asyncIterator]() {
      yield* pieces;
    },
  };
}

async function ask(connection: Connection, url: URL, method: string, sent: Headers, size = "*"): Promise<Reply> {
  const response = await connection.fetch(method, sent);
  const { "content-encoding": encoding, ...headers }: Reply["headers"] = Object.fromEntries(response.headers);
  const [statusCode, pieces] = [response.status, connection.piecesOf(response)];
  const reply = { statusCode, statusMessage: response.statusText, headers, [Symbol.asyncIterator]: () => pieces };
  if (response.redirected && new URL(response.url).pathname === `${url.pathname}/`)
    return { ...reply, statusCode: 301, headers: { location: response.url } };
  // The browser decodes a compressed body, and may hide that it has. It asks for a range without compression.
  if (encoding || (method === "GET" && !sent.range)) headers["content-length"] = undefined;
  const hasPlace = statusCode === 206 && headers["content-range"] !== undefined;
  const isMeasured = method === "GET" && sent.range && response.ok && !hasPlace && !headers["content-length"];
  const whole: Reply = isMeasured ? await measured(reply) : reply;
  if (statusCode !== 206 || hasPlace) return whole;
  const start = Number(/\d+/.exec(sent.range));
  const end = start + Number(whole.headers["content-length"]) - 1;
  return { ...whole, headers: { ...whole.headers, "content-range": `bytes ${start}-${end}/${size}` } };
}

/** Sends a request, and passes the reply to `use`. Whatever that leaves unread is dropped. */
export async function exchange<T>(
  method: string,
  { server, path }: Target,
  { host: _host, "accept-encoding": _encoding, ...headers }: Headers,
  _body: Body | undefined,
  use: (reply: Reply) => Promise<T>,
): Promise<T> {
  const url = new URL(server.origin + path);
  const connection = new Connection(url);
  try {
    // A range that counts from the end needs a preflight request, which plain servers do not answer.
    const suffix = Number(/^bytes=-(\d+)$/.exec(headers.range ?? "")?.[1]);
    if (!suffix) return await use(await ask(connection, url, method, headers));
    const { range: _range, ...others } = headers;
    const size = Number((await ask(connection, url, "HEAD", others)).headers["content-length"]) || 0;
    const range = `bytes=${Math.max(0, size - suffix)}-${Math.max(size, suffix) - 1}`;
    return await use(await ask(connection, url, method, { ...others, range }, size ? String(size) : "*"));
  } finally {
    connection.close();
  }
}

export function decodedBody(reply: Reply, _encoding: string): AsyncIterable<Uint8Array> {
  return reply;
}
