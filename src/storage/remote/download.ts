// GET requests, from servers that honour a range, ignore it, or compress what they send.

import { FuseError } from "../../base/errors.js";
import { receive } from "./body.js";
import { missingIfHidden } from "./denials.js";
import { send } from "./endpoints.js";
import { type Reply, RequestFailure, transient } from "./request.js";
import { decodedBody } from "./transport.js";

/** What a reply holds. */
export interface Span {
  /** The size of the whole object. It is undefined if a range leaves it open, or only the end of the body will tell. */
  readonly size: number | undefined;
  /** Where in the object the body starts, and how long it is. */
  readonly start: number;
  readonly length: number | undefined;
  /** False if the body is the whole object although less was asked for. */
  readonly isRanged: boolean;
  /** A tag that changes with the content. */
  readonly version: string | undefined;
  /** A tag that changes with the content, but perhaps also without it. */
  readonly stamp: string;
  readonly isFolder: boolean;
  /** Passes on the body with each piece's position in the object, until `take` returns false. Returns where it ended. */
  pipeBody(take: (piece: Uint8Array, position: number) => unknown): Promise<number>;
}

/** Some uploaders leave `aws-chunked` on an object, where it means nothing. */
function encodingOf({ headers }: Reply): string {
  const names = (headers["content-encoding"] ?? "").toLowerCase().split(/[\s,]+/);
  return names.filter((name) => !["", "identity", "aws-chunked", "utf-8"].includes(name)).join(", ");
}

/** The whole of an object, kept for the reads of its parts. */
export interface Copy {
  readonly size: number;
  read(position: number, into: Uint8Array): Uint8Array;
  close(): void;
}

function spanOf(reply: Reply): Span {
  const { statusCode = 0, headers } = reply;
  const isFolder = statusCode >= 300 && statusCode < 400;
  const stated = encodingOf(reply) === "" ? headers["content-length"] : undefined;
  let [start, length] = [0, stated === undefined ? undefined : Number(stated)];
  let size = length;
  if (statusCode === 206) {
    const range = /^bytes[ =](\d+)-(\d+)\/(\d+|\*)$/.exec(headers["content-range"] ?? "")?.map(Number);
    if (!range) throw new RequestFailure("the server sends a range without its place", "Serve it with another server.");
    [start, length, size] = [range[1], range[2] + 1 - range[1], range[3] || undefined];
  } else if (statusCode === 416 || isFolder) {
    [length, size] = [0, Number(/\/(\d+)$/.exec(headers["content-range"] ?? "")?.[1] ?? 0)];
  }
  const pipeBody: Span["pipeBody"] = async (take) => {
    let [position, isStopped] = [start, false];
    if (length === 0) return start;
    await receive(decodedBody(reply, encodingOf(reply)), (piece) => {
      if (position + piece.length > start + (length ?? Infinity)) throw transient("the body is longer than stated");
      isStopped = take(piece, position) === false;
      position += piece.length;
      return !isStopped;
    });
    if (!isStopped && position < start + (length ?? 0)) throw transient("the body is cut off");
    return position;
  };
  // Servers behind one name make up different weak or time-based tags for the same file; a digest is the same on all.
  const version = /^"[\da-f]{32}(?:-\d+)?"$/.test(headers.etag ?? "") ? headers.etag : undefined;
  const stamp = `${headers.etag} ${headers["last-modified"]}`;
  return { size, start, length, isRanged: statusCode !== 200, version, stamp, isFolder, pipeBody };
}

/** `range` is as in the header: `0-99`, or `-100` for the end. Undefined means that there is no such object. */
export async function download<T>(
  location: string,
  range: string | undefined,
  use: (span: Span) => Promise<T>,
): Promise<T | undefined> {
  const headers = { "accept-encoding": "identity", ...(range && { range: `bytes=${range}` }) };
  const outcome = await send({ method: "GET", location, headers }, async (reply) => {
    // A range of the compressed bytes is of no use, and some servers know no range that counts from the end.
    const isUseless = reply.statusCode === 206 ? encodingOf(reply) !== "" : reply.statusCode === 416;
    return range && isUseless ? "whole" : { result: await use(spanOf(reply)) };
  }).catch((error: unknown) => missingIfHidden(location, error));
  return outcome === "whole" ? download(location, undefined, use) : outcome?.result;
}

/** Asks for the size of an object whose ranges do not state it. */
export async function askForSize(location: string): Promise<number> {
  const request = { method: "HEAD", location, headers: { "accept-encoding": "identity" } } as const;
  const size = await send(request, async (reply) => spanOf(reply).size);
  if (size !== undefined) return size;
  const advice = "Let it answer HEAD requests with a Content-Length, or send and expose Content-Range.";
  throw new FuseError("READ_FAILED", `${location}: the server does not state its size. ${advice}`);
}

/** Asks with GET, because the reply to HEAD cannot tell a missing key from a missing bucket. */
export async function describe(
  location: string,
): Promise<{ size: number; stamp: string; isFolder: boolean } | undefined> {
  const found = await download(location, "0-0", async ({ size, stamp, isRanged, isFolder, pipeBody }) => ({
    size: size ?? (isRanged ? undefined : await pipeBody(() => true)),
    stamp,
    isFolder,
  }));
  return found && { ...found, size: found.size ?? (await askForSize(location)) };
}
