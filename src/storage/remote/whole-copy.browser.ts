import type { Copy, Span } from "./download.js";
import { RequestFailure } from "./request.js";

/** A page has no disk on which to keep a whole file for the reads of its parts. */
export async function copyWhole(_span: Span): Promise<Copy> {
  throw new RequestFailure(
    "the server ignores range requests, and only a part of this file is needed",
    "Serve it with a server that answers them with 206 Partial Content, such as nginx or `npx http-server`.",
  );
}
