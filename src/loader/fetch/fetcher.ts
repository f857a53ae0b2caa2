import { packError } from "../../base/errors.js";
import { lruCache } from "../../base/lru-cache.js";
import { hasSharedMemory } from "../../runtime/shared-memory.js";
import { startFetcherThread } from "../../runtime/threads.js";
import { askStore } from "../../storage/given/mounts.js";
import { knownSecrets } from "../../storage/store/secrets.js";
import type { SharedCache } from "../cache/cache.js";
import {
  type Answer,
  type FetchReport,
  type FromFetcher,
  type Question,
  REMEMBERED_ARRAYS,
  type ToFetcher,
} from "./messages.js";
import { CacheRelay } from "./relay.js";
import type { FetchRequest } from "./request.js";

export interface FetcherListeners {
  onReport(report: FetchReport): void;
  onExit(cause: unknown): void;
}

/** The pool's handle on one fetcher thread. It sends the thread its chunks, and answers its questions. */
export class Fetcher {
  readonly thread = startFetcherThread<ToFetcher, FromFetcher>();
  readonly #relay: CacheRelay;
  readonly #sentArrays = lruCache<number, true>(REMEMBERED_ARRAYS);

  constructor(cacheOf: () => SharedCache, { onReport, onExit }: FetcherListeners) {
    this.#relay = new CacheRelay(cacheOf);
    this.thread.listen((message) => {
      if (message.kind === "report") onReport(message);
      else if (message.kind === "settlement") this.#relay.settle(message.settlement);
      else void this.#reply(message.serial, message.question);
    });
    this.thread.onExit((cause) => {
      this.#relay.close();
      onExit(cause);
    });
  }

  fetch({ chunk: { array, ...chunk }, ...request }: FetchRequest, cache: SharedCache): void {
    const isRemembered = this.#sentArrays.get(array.id);
    this.#sentArrays.set(array.id, true);
    this.thread.keepAlive(true);
    this.thread.post({
      kind: "fetch",
      ...request,
      chunk,
      array: isRemembered ? array.id : array,
      cache: hasSharedMemory ? cache.memory : cache.capacityBytes,
      secrets: knownSecrets(),
    });
  }

  /** Says that a request's stop flag has been set. With shared memory the thread sees that by itself. */
  announceStop(key: string): void {
    if (!hasSharedMemory) this.thread.post({ kind: "stop", key });
  }

  async #answer(question: Question): Promise<Answer> {
    if ("claim" in question) return this.#relay.claim(question.claim);
    if ("excerpt" in question) return this.#relay.excerpt(question.excerpt);
    const answer = await askStore(question.store);
    // The store may keep its bytes, and they may be a small part of their buffer.
    return typeof answer === "object" ? { ...answer, bytes: new Uint8Array(answer.bytes) } : answer;
  }

  async #reply(serial: number, question: Question): Promise<void> {
    try {
      const answer = await this.#answer(question);
      const moved = typeof answer === "object" && answer.bytes ? [answer.bytes.buffer as ArrayBuffer] : [];
      this.thread.post({ kind: "answer", serial, answer }, moved);
    } catch (error) {
      this.thread.post({ kind: "answer", serial, error: packError(error) });
    }
  }
}
