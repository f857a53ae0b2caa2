import { FuseError, messageOf, toFuseError, unpackError } from "../../base/errors.js";
import { allocateShared } from "../../runtime/shared-memory.js";
import { nextTurn } from "../../runtime/turns.js";
import { LEAN_TRANSFER_LIMITS } from "../../storage/remote/transfer-limits.js";
import type { SharedCache } from "../cache/cache.js";
import { reportAbsentChunks } from "./absent.js";
import { Fetcher } from "./fetcher.js";
import { isFetchedRemotely, lanesFor, MAX_LANES } from "./lanes.js";
import { BlockQueue, type Outcome, type QueueEntry } from "./queue.js";
import { type FetchRequest, serveFetchRequest } from "./request.js";

/** A queue entry that is being served. */
interface Job {
  readonly entry: QueueEntry;
  readonly cache: SharedCache;
  readonly request: FetchRequest;
  /** Called when it has ended, in whatever way. */
  readonly watchers: (() => void)[];
}

/** What one thread is serving, by chunk. */
type Jobs = Map<string, Job>;

interface Member {
  readonly fetcher: Fetcher;
  readonly stop: Int32Array;
  heldBytes: number;
  readonly jobs: Jobs;
}

function stopFlag(): Int32Array {
  return new Int32Array(allocateShared(4));
}

/** A thread takes on another chunk only while it merely waits for remote ones. So it computes one at most. */
function hasRoom(jobs: Jobs, allowedBytes?: number): boolean {
  return [...jobs.values()].every(({ entry }) => jobs.size < lanesFor(entry.chunk.array, allowedBytes));
}

/** Serves the block queue: with its threads, or on the main thread when it has none. Idle, it keeps nothing alive. */
export class FetcherPool {
  readonly queue = new BlockQueue(
    () => this.#dispatch(),
    (entry) => this.#stop(entry),
  );
  readonly #cacheOf: () => SharedCache;
  readonly #fetchers = new Set<Member>();
  readonly #jobs = new Map<QueueEntry, Job>();
  /** The entries during whose load a thread has died. If a second thread dies on one, it fails. */
  readonly #suspects = new WeakSet<QueueEntry>();
  readonly #ownJobs: Jobs = new Map();
  readonly #ownStop = stopFlag();
  #size = 0;
  #isServingHere = false;

  constructor(cacheOf: () => SharedCache) {
    this.#cacheOf = cacheOf;
  }

  get threads(): number {
    return this.#size;
  }

  /** The heaps and buffers of the threads, as they last reported them. */
  get heldBytes(): number {
    return [...this.#fetchers].reduce((sum, { heldBytes }) => sum + heldBytes, 0);
  }

  /** Busy threads that are no longer needed finish their chunk first. */
  resize(threads: number): void {
    this.#size = threads;
    this.#dispatch();
  }

  /** Resolves once the chunks that are under way for the arrays with ids in [from, to) have arrived or failed. */
  async settled(from: number, to: number): Promise<void> {
    const jobs = [...this.#jobs.values()].filter(
      ({ entry: { chunk } }) => chunk.array.id >= from && chunk.array.id < to,
    );
    await Promise.all(jobs.map(({ watchers }) => new Promise<void>((resolve) => watchers.push(resolve))));
  }

  #begin(entry: QueueEntry, jobs: Jobs, threadStop: Int32Array): Job {
    const stop = isFetchedRemotely(entry.chunk.array) ? stopFlag() : threadStop;
    Atomics.store(stop, 0, 0);
    const cache = this.#cacheOf();
    const delivers = [...entry.wants].some((want) => want.needsDelivery);
    const request = { chunk: entry.chunk, delivers, stop };
    const job = { entry, cache, request, watchers: [] };
    jobs.set(entry.key, job);
    this.#jobs.set(entry, job);
    return job;
  }

  /** Without an outcome the chunk waits again, if anybody still wants it. */
  #end({ entry, request, watchers }: Job, outcome?: Outcome): void {
    this.#jobs.delete(entry);
    const wasStopped = outcome && "error" in outcome && Atomics.load(request.stop, 0) !== 0;
    if (outcome && !wasStopped) this.queue.finish(entry, outcome);
    else this.queue.putBack(entry);
    for (const watcher of watchers) watcher();
  }

  #stop(entry: QueueEntry): void {
    const job = this.#jobs.get(entry);
    if (job) Atomics.store(job.request.stop, 0, 1);
    for (const { fetcher, jobs } of this.#fetchers) if (jobs.has(entry.key)) fetcher.announceStop(entry.key);
  }

  #dispatch(): void {
    while (this.#fetchers.size < this.#size) this.#start();
    for (const member of this.#fetchers) {
      if (member.jobs.size > 0 || this.#fetchers.size <= this.#size) continue;
      this.#fetchers.delete(member);
      member.fetcher.thread.terminate();
    }
    // Each fetcher gets one chunk before any gets a second.
    for (let round = 0; this.queue.length > 0 && round < MAX_LANES; round++) {
      for (const { jobs, fetcher, stop } of this.#fetchers) {
        const mayTake = jobs.size === round && this.#fetchers.size <= this.#size;
        const entry = mayTake && hasRoom(jobs, LEAN_TRANSFER_LIMITS.loadBytes) && this.queue.take();
        if (!entry) continue;
        const { request, cache } = this.#begin(entry, jobs, stop);
        fetcher.fetch(request, cache);
      }
    }
    for (const { jobs, fetcher } of this.#fetchers) if (jobs.size === 0) fetcher.thread.keepAlive(false);
    if (this.#size === 0 && this.queue.length > 0 && !this.#isServingHere) void this.#serveHere();
  }

  async #serveHere(): Promise<void> {
    this.#isServingHere = true;
    for (;;) {
      // The turn lets the caller finish asking, use what has arrived, and handle its own events.
      await nextTurn();
      const entry = this.#size === 0 && hasRoom(this.#ownJobs) && this.queue.take();
      if (!entry) break;
      void this.#serveOnThisThread(this.#begin(entry, this.#ownJobs, this.#ownStop));
    }
    this.#isServingHere = false;
  }

  async #serveOnThisThread(job: Job): Promise<void> {
    const outcome = await serveFetchRequest({ cache: job.cache }, job.request).then(
      (delivery) => ({ delivery }),
      (error: unknown) => ({ error: toFuseError(error) }),
    );
    this.#ownJobs.delete(job.entry.key);
    this.#end(job, outcome);
    this.#dispatch();
  }

  #start(): void {
    const fetcher = new Fetcher(this.#cacheOf, {
      onReport: ({ key, error, delivery, absent = [], heldBytes }) => {
        reportAbsentChunks(absent);
        member.heldBytes = heldBytes;
        const job = member.jobs.get(key);
        member.jobs.delete(key);
        if (job) this.#end(job, error ? { error: unpackError(error) } : { delivery });
        this.#dispatch();
      },
      onExit: (cause) => {
        if (!this.#fetchers.delete(member)) return;
        for (const job of member.jobs.values()) this.#recover(job, fetcher.thread.id, cause);
        // Only work brings a replacement, or a thread that cannot start would be restarted for ever.
        if (this.queue.length > 0) this.#dispatch();
      },
    });
    const member: Member = { fetcher, stop: stopFlag(), heldBytes: 0, jobs: new Map() };
    this.#fetchers.add(member);
  }

  #recover(job: Job, threadId: number, cause: unknown): void {
    const { entry, cache } = job;
    cache.reclaim(threadId);
    if (this.#suspects.has(entry)) {
      const problem = `two fetcher threads died while reading it (${messageOf(cause ?? "no cause was given")})`;
      const message = `${entry.chunk.array.address.path}: ${problem}. Try --threads 0, or more memory.`;
      this.#end(job, { error: new FuseError("THREAD_DIED", message, cause) });
    } else {
      this.#suspects.add(entry);
      this.#end(job);
    }
  }
}
