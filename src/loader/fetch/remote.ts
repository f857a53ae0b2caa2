// The block queue, as a worker reaches it through a message port. Only misses travel this way.
import type { MessagePort } from "node:worker_threads";
import { type PackedError, packError, unpackError } from "../../base/errors.js";
import type { Chunk } from "../chunks/chunk.js";
import type { BlockQueue } from "./queue.js";

type Question = { readonly serial: number; readonly chunk: Chunk } | { readonly soon: readonly Chunk[] };

interface Answer {
  readonly serial: number;
  readonly error?: PackedError;
}

/** Serves the main thread's end of the port. Whatever is still wanted is dropped when the port closes. */
export function serveQueue(queue: BlockQueue, port: MessagePort): void {
  port.on("message", (question: Question) => {
    if ("soon" in question) {
      for (const chunk of question.soon) queue.hint(chunk, { priority: 1, client: port });
      return;
    }
    const { serial, chunk } = question;
    queue.request(chunk, { priority: 0, client: port }).then(
      () => port.postMessage({ serial } satisfies Answer),
      (error: unknown) => port.postMessage({ serial, error: packError(error) } satisfies Answer),
    );
  });
  port.on("close", () => queue.dismiss(port, new Error("the task has ended")));
}

/** The worker's end of the port. */
export class RemoteQueue {
  readonly #port: MessagePort;
  readonly #pending = new Map<number, (error?: PackedError) => void>();
  #serial = 0;

  constructor(port: MessagePort) {
    this.#port = port;
    port.on("message", ({ serial, error }: Answer) => {
      this.#pending.get(serial)?.(error);
      this.#pending.delete(serial);
    });
  }

  request(chunk: Chunk): Promise<void> {
    return new Promise((resolve, reject) => {
      const serial = this.#serial++;
      this.#pending.set(serial, (error) => (error ? reject(unpackError(error)) : resolve()));
      this.#port.postMessage({ serial, chunk } satisfies Question);
    });
  }

  /** Requests chunks that will be needed soon. */
  announce(soon: readonly Chunk[]): void {
    if (soon.length > 0) this.#port.postMessage({ soon } satisfies Question);
  }

  close(): void {
    this.#port.close();
  }
}
