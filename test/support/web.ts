// A web server for a folder, with the habits of real ones.
import { existsSync, readFileSync, statSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { serve } from "./proxy.js";

/** "capped" sends at most 10,000 bytes of a range, and "gzip" ranges of the compressed bytes, as S3 does. */
export const HABITS = ["ranges", "no ranges", "no length", "capped", "gzip"] as const;

export interface WebOptions {
  readonly habit?: (typeof HABITS)[number];
  /** They are sent with every reply. */
  readonly headers?: Record<string, string>;
  /** May hold a request back, or return a status to refuse it with. */
  readonly before?: (request: IncomingMessage) => number | undefined | Promise<number | undefined>;
}

/** Serves until the test ends. `asked` collects the path and the range of each request. */
export async function serveFolder(
  folder: string,
  { habit = "ranges", headers = {}, before }: WebOptions = {},
): Promise<{ url: string; asked: string[] }> {
  const asked: string[] = [];
  const url = await serve(async (request, response) => {
    const path = (request.url ?? "").split("?")[0];
    asked.push(`${path} ${request.headers.range ?? "whole"}`);
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
    const file = join(folder, decodeURIComponent(path));
    const refusal = (await before?.(request)) ?? (existsSync(file) ? undefined : 404);
    if (refusal) return void response.writeHead(refusal).end("refused");
    if (statSync(file).isDirectory()) return void response.writeHead(301, { location: `${path}/` }).end();
    const bytes = habit === "gzip" ? gzipSync(readFileSync(file)) : readFileSync(file);
    if (habit === "gzip") response.setHeader("content-encoding", "gzip");
    if (habit === "no length") return void response.writeHead(200).end(bytes);
    const [, from, to] = /^bytes=(\d*)-(\d+)$/.exec(request.headers.range ?? "") ?? [];
    if (to === undefined || habit === "no ranges")
      return void response.writeHead(200, { "content-length": bytes.length }).end(bytes);
    const start = from === "" ? Math.max(0, bytes.length - Number(to)) : Number(from);
    const end = Math.min(
      bytes.length,
      from === "" ? Infinity : Number(to) + 1,
      habit === "capped" ? start + 1e4 : Infinity,
    );
    if (start >= end) return void response.writeHead(416, { "content-range": `bytes */${bytes.length}` }).end();
    response.writeHead(206, {
      "content-range": `bytes ${start}-${end - 1}/${bytes.length}`,
      "content-length": end - start,
    });
    response.end(bytes.subarray(start, end));
  });
  return { url, asked };
}

/** Holds the requests that match until `count` of them wait together. Without such overlap a test runs out of time. */
export function barrier(count: number, matches: (request: IncomingMessage) => boolean) {
  const waiting: ((nothing: undefined) => void)[] = [];
  return {
    wasPassed: (): boolean => waiting.length >= count,
    hold(request: IncomingMessage): Promise<undefined> | undefined {
      if (waiting.length >= count || !matches(request)) return undefined;
      return new Promise((resolve) => {
        if (waiting.push(resolve) === count) for (const release of waiting) release(undefined);
      });
    },
  };
}
