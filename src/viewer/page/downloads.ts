// Fetches what the picture needs, most urgent first, and caches it.

import type { Server } from "./server.js";

/** A browser opens no more connections to one server. Further requests would wait where they cannot be reordered. */
const AT_ONCE = 6;
const CAPACITY_BYTES = 192 * 2 ** 20;
/** What an answer takes besides its body. */
const ENTRY_BYTES = 1024;

export class Downloads {
  /** The one used longest ago comes first. */
  readonly #arrived = new Map<string, ArrayBuffer>();
  readonly #running = new Map<string, AbortController>();
  /** Failed requests are repeated only when the user asks for it, or after they have been out of sight. */
  readonly #failed = new Map<string, string>();
  readonly #server: Server;
  readonly #onChange: () => void;
  #wanted = new Set<string>();
  #heldBytes = 0;

  constructor(server: Server, onChange: () => void) {
    this.#server = server;
    this.#onChange = onChange;
  }

  /** How many of the wanted answers are still to come. */
  get pending(): number {
    return [...this.#wanted].filter((url) => !this.#arrived.has(url) && !this.#failed.has(url)).length;
  }

  /** Why something that is wanted is missing. */
  get problem(): string | undefined {
    return this.#failed.values().next().value;
  }

  get(url: string): ArrayBuffer | undefined {
    return this.#arrived.get(url);
  }

  /** Replaces what is wanted. Requests for anything else are cancelled, which stops the server's work on them. */
  want(urls: readonly string[]): void {
    this.#wanted = new Set(urls);
    for (const [url, request] of this.#running) {
      if (this.#wanted.has(url)) continue;
      request.abort();
      this.#running.delete(url);
    }
    for (const url of this.#failed.keys()) if (!this.#wanted.has(url)) this.#failed.delete(url);
    for (const url of urls) {
      const body = this.#arrived.get(url);
      if (body && this.#arrived.delete(url)) this.#arrived.set(url, body);
    }
    this.#startMore();
  }

  retry(): void {
    this.#failed.clear();
    this.#onChange();
  }

  #startMore(): void {
    for (const url of this.#wanted) {
      if (this.#running.size >= AT_ONCE) return;
      if (!this.#arrived.has(url) && !this.#running.has(url) && !this.#failed.has(url)) void this.#fetch(url);
    }
  }

  async #fetch(url: string): Promise<void> {
    const request = new AbortController();
    this.#running.set(url, request);
    const result = await this.#server
      .download(url, request.signal)
      .catch((error: unknown) => (error instanceof Error ? error.message : String(error)));
    if (request.signal.aborted) return;
    this.#running.delete(url);
    if (typeof result === "string") this.#failed.set(url, result);
    else this.#keep(url, result);
    this.#startMore();
    this.#onChange();
  }

  #keep(url: string, body: ArrayBuffer): void {
    this.#arrived.set(url, body);
    this.#heldBytes += body.byteLength + ENTRY_BYTES;
    for (const [oldest, { byteLength }] of this.#arrived) {
      if (this.#heldBytes <= CAPACITY_BYTES) return;
      if (!this.#wanted.has(oldest) && this.#arrived.delete(oldest)) this.#heldBytes -= byteLength + ENTRY_BYTES;
    }
  }
}
