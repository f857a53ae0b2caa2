import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { hostname } from "node:os";
import { badOption, codeOf, FuseError, messageOf } from "../base/errors.js";
import { quote } from "../base/format.js";
import { createContext, type RunContext } from "../jobs/context.js";
import { probeMachine } from "../jobs/machine.js";
import { leaseFetchers } from "../loader/fetch/fetchers.js";
import { type FuseOptions, LIVE_OPTIONS, OPENING_OPTIONS, parseOptions } from "../options/options.js";
import { wholeNumber } from "../options/parsers.js";
import { collectEverything } from "../runtime/garbage.js";
import { divideViewerMemory, MAX_CONNECTIONS, MAX_WAITING, TILE_BUFFERS } from "./budget.js";
import { Buffers } from "./http/buffers.js";
import { isWildcard, namesOf, parseOrigin, urlHost } from "./http/guard.js";
import { createHttpServer } from "./http/server.js";
import { openLiveSource } from "./live-source.js";
import { pageRoutes } from "./page-routes.js";
import { isOutput, openStoredSource } from "./stored-source.js";
import { prefetchFirstSlice } from "./tiles.js";
import { ZARR_PATHS, zarrRoutes } from "./zarr-routes.js";

const OPTIONS = [...LIVE_OPTIONS, ...OPENING_OPTIONS, "input", "threads", "maxMemory"] as const;
const DEFAULT_PORT = 8080;

export interface ViewerOptions extends Pick<FuseOptions, (typeof OPTIONS)[number]> {
  /** Port 0 takes any free one. */
  readonly port?: number | string;
  readonly host?: string;
  readonly cors?: readonly string[];
  /** The first part of every path. By default it is random, so that other users of the machine cannot guess it. */
  readonly token?: string;
}

export interface Viewer {
  readonly path: string;
  readonly url: string;
  readonly zarrUrl: string;
  /** Whether only this machine can reach it. */
  readonly isLocal: boolean;
  readonly threads: number;
  readonly limitBytes: number;
  close(): Promise<void>;
}

async function listen(server: Server, host: string, port: number | undefined): Promise<AddressInfo> {
  try {
    await once(server.listen(port ?? DEFAULT_PORT, host), "listening");
    return server.address() as AddressInfo;
  } catch (error) {
    const isPortAtFault = codeOf(error) === "EADDRINUSE" || codeOf(error) === "EACCES";
    if (isPortAtFault && port === undefined) return listen(server, host, 0);
    const advice = isPortAtFault
      ? "Choose another --port, or 0 for any free one."
      : "Give --host an address of this machine.";
    throw new FuseError("BAD_OPTION", `cannot listen on ${host} (${messageOf(error)}). ${advice}`, error);
  }
}

/** Serves a dataset or a finished output until it is closed. It sets the process's fetchers for that time. */
export async function startViewer(
  { port, host = "127.0.0.1", cors = [], token = randomBytes(16).toString("hex"), ...typed }: ViewerOptions,
  context: RunContext = createContext(),
): Promise<Viewer> {
  const options = parseOptions(typed, OPTIONS);
  const wantedPort = port === undefined ? undefined : wholeNumber(0, 65535)(port, "port");
  // Node takes an empty host for all interfaces.
  if (!/^[\w.:%-]+$/.test(host)) throw badOption(`--host must be a name or an address, found ${quote(host)}.`);
  if (!/^(?!\.+$)[\w.~-]{1,200}$/.test(token)) throw badOption("--token may hold only letters, digits and . _ ~ -");
  const access = { names: namesOf(host), origins: cors.map(parseOrigin), token };
  const { input = "dataset.xml" } = options;
  const viewerSource = await ((await isOutput(input))
    ? openStoredSource(input, options)
    : openLiveSource(input, options, context));
  // Parsing a large dataset leaves garbage that would be taken for part of the process.
  if (viewerSource.viewCount > 1000) await collectEverything();
  const budget = divideViewerMemory(viewerSource, options, probeMachine(), process.memoryUsage.rss());
  const run = randomBytes(8).toString("hex");
  const page = pageRoutes(viewerSource, new Buffers(TILE_BUFFERS, budget.tileBytes, MAX_WAITING), run);
  const zarr = zarrRoutes(viewerSource, new Buffers(budget.blockBuffers, budget.blockBytes, MAX_WAITING));
  let lastFailure = "";
  const server = createHttpServer((path, exchange) => zarr(path, exchange) ?? page(path, exchange), {
    access,
    run,
    maxConnections: MAX_CONNECTIONS,
    onFailure(message) {
      if (message !== lastFailure) context.warn(message);
      lastFailure = message;
    },
  });
  const bound = await listen(server, host, wantedPort);
  const release = leaseFetchers({ threads: budget.threads, cacheBytes: budget.cacheBytes });
  // Whatever fails here fails again, and is reported, when it is asked for.
  await prefetchFirstSlice(viewerSource).catch(() => {});
  const origin = `http://${urlHost(isWildcard(host) ? hostname() : host)}:${bound.port}/${token}`;
  return {
    path: viewerSource.path,
    url: `${origin}/`,
    zarrUrl: origin + ZARR_PATHS["0.5"],
    isLocal: /^(127\.|::1$)/.test(bound.address),
    threads: budget.threads,
    limitBytes: budget.limit.bytes,
    async close(): Promise<void> {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
      await viewerSource.close();
      release();
    },
  };
}
