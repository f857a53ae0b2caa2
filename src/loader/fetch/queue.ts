import { type Chunk, keyOfChunk } from "../chunks/chunk.js";

/** The priority of chunks that are loaded only when nothing else waits. */
export const PREFETCH = Infinity;
/** The most chunks that wait without a caller waiting for them. Past it, the least urgent are forgotten. */
export const MAX_HINTS = 16384;
/** Chunks that have waited this long get every fourth turn, so that urgent ones cannot starve them. */
const MAX_WAIT_MS = 2000;

export interface Priority {
  /** Priority 0 comes first. */
  readonly priority: number;
  /** The dataset that asks. Clients with the same priority take turns. */
  readonly client: object;
  readonly signal?: AbortSignal;
}

/** A chunk's own copy of its bytes; undefined if it is not stored. */
export interface Delivery {
  readonly stripWidth?: number;
  readonly bytes: Uint8Array | undefined;
}

export type Outcome = { readonly error: unknown } | { readonly delivery?: Delivery };

export interface Request extends Priority {
  /** Asks for a delivery, because the cache may not keep the chunk. A load that is under way may bring none. */
  readonly needsDelivery?: boolean;
}

export interface Hint extends Priority {
  /** It is called if the load fails, since no caller waits for it. */
  readonly onFailure?: (chunk: Chunk, error: unknown) => void;
}

interface Want extends Request, Hint {
  /** Absent for a hint. */
  readonly settle?: (outcome: Outcome) => void;
}

/** A chunk in the queue. It waits in the line of its most urgent request, until a fetcher takes it. */
export interface QueueEntry {
  readonly chunk: Chunk;
  readonly key: string;
  readonly since: number;
  readonly wants: Set<Want>;
  line?: Want;
  isTaken: boolean;
}

function first<T>(items: Iterable<T>): T | undefined {
  for (const item of items) return item;
  return undefined;
}

/** The one queue of chunks that are wanted. Requests for one chunk merge. */
export class BlockQueue {
  readonly #entries = new Map<string, QueueEntry>();
  readonly #lines = new Map<number, Map<object, Set<QueueEntry>>>();
  /** The number of waiting entries that a caller awaits. */
  readonly #awaited = new Set<QueueEntry>();
  readonly #bySignal = new WeakMap<AbortSignal, Map<Want, QueueEntry>>();
  /** The turn in which each client was last served. */
  readonly #served = new WeakMap<object, number>();
  readonly #onWork: () => void;
  readonly #onUnwanted: (entry: QueueEntry) => void;
  #waiting = 0;
  #turn = 0;

  /** `onUnwanted` is called when nobody wants an entry any more that a fetcher has already taken. */
  constructor(onWork: () => void, onUnwanted: (entry: QueueEntry) => void = () => {}) {
    this.#onWork = onWork;
    this.#onUnwanted = onUnwanted;
  }

  /** The chunks that wait for a fetcher. */
  get length(): number {
    return this.#waiting;
  }

  /** Resolves once the chunk has been loaded, and rejects with the cause of a failure or the signal's reason. */
  request(chunk: Chunk, urgency: Request): Promise<Delivery | undefined> {
    return new Promise((resolve, reject) => {
      urgency.signal?.throwIfAborted();
      const settle = (outcome: Outcome): void =>
        "error" in outcome ? reject(outcome.error) : resolve(outcome.delivery);
      this.#add(chunk, { ...urgency, settle });
    });
  }

  /** Asks for a chunk without waiting for it. */
  hint(chunk: Chunk, urgency: Hint): void {
    if (urgency.signal?.aborted) return;
    // A viewer repeats its hints in every frame; the most urgent stands for all that end together.
    const entry = this.#entries.get(keyOfChunk(chunk));
    const isRepeated = ({ settle, client, signal }: Want): boolean =>
      !settle && client === urgency.client && signal === urgency.signal;
    const earlier = entry && [...entry.wants].find(isRepeated);
    if (earlier && earlier.priority <= urgency.priority) return;
    this.#add(chunk, { ...urgency });
    if (entry && earlier) this.#removeWant(entry, earlier);
    if (this.#waiting - this.#awaited.size > MAX_HINTS) this.#forgetOneHint();
  }

  /** The next chunk to load. The caller must `finish` or `putBack` it. */
  take(): QueueEntry | undefined {
    if (this.#waiting === 0) return undefined;
    const entry = (++this.#turn % 4 === 0 && this.#overdue()) || this.#nextInLine();
    if (!entry?.line) return undefined;
    this.#served.set(entry.line.client, this.#turn);
    entry.isTaken = true;
    this.#requeue(entry);
    return entry;
  }

  putBack(entry: QueueEntry): void {
    entry.isTaken = false;
    this.#requeue(entry);
  }

  finish(entry: QueueEntry, outcome: Outcome = {}): void {
    const wants = [...entry.wants];
    entry.wants.clear();
    entry.isTaken = false;
    for (const want of wants) {
      if (want.signal) this.#bySignal.get(want.signal)?.delete(want);
      want.settle?.(outcome);
      if ("error" in outcome) want.onFailure?.(entry.chunk, outcome.error);
    }
    this.#requeue(entry);
  }

  /** Drops all that a client wants, and rejects its requests. */
  dismiss(client: object, error: unknown): void {
    for (const entry of this.#entries.values()) {
      for (const want of entry.wants) {
        if (want.client !== client) continue;
        this.#removeWant(entry, want);
        want.settle?.({ error });
      }
    }
  }

  #add(chunk: Chunk, want: Want): void {
    const key = keyOfChunk(chunk);
    const entry = this.#entries.get(key) ?? { chunk, key, since: performance.now(), wants: new Set(), isTaken: false };
    this.#entries.set(key, entry);
    entry.wants.add(want);
    if (want.signal) this.#wantsOf(want.signal).set(want, entry);
    this.#requeue(entry);
    this.#onWork();
  }

  /** One listener for each signal, however many chunks hang on it. */
  #wantsOf(signal: AbortSignal): Map<Want, QueueEntry> {
    const known = this.#bySignal.get(signal);
    if (known) return known;
    const wants = new Map<Want, QueueEntry>();
    this.#bySignal.set(signal, wants);
    const abort = (): void => {
      for (const [want, entry] of wants) {
        this.#removeWant(entry, want);
        want.settle?.({ error: signal.reason });
      }
    };
    signal.addEventListener("abort", abort, { once: true });
    return wants;
  }

  #removeWant(entry: QueueEntry, want: Want): void {
    entry.wants.delete(want);
    if (want.signal) this.#bySignal.get(want.signal)?.delete(want);
    if (want === entry.line || want.settle) this.#requeue(entry);
    if (entry.isTaken && entry.wants.size === 0) this.#onUnwanted(entry);
  }

  /** Moves an entry to the line where its requests and its state say that it belongs. */
  #requeue(entry: QueueEntry): void {
    let line: Want | undefined;
    let isAwaited = false;
    for (const want of entry.isTaken ? [] : entry.wants) {
      if (!line || want.priority < line.priority) line = want;
      isAwaited ||= want.settle !== undefined;
    }
    if (isAwaited) this.#awaited.add(entry);
    else this.#awaited.delete(entry);
    if (line?.priority !== entry.line?.priority || line?.client !== entry.line?.client) {
      if (entry.line) this.#leaveLine(entry, entry.line);
      if (line) this.#joinLine(entry, line);
    }
    entry.line = line;
    if (!line && !entry.isTaken && this.#entries.get(entry.key) === entry) this.#entries.delete(entry.key);
  }

  #joinLine(entry: QueueEntry, { priority, client }: Priority): void {
    const clients = this.#lines.get(priority) ?? new Map<object, Set<QueueEntry>>();
    this.#lines.set(priority, clients.set(client, (clients.get(client) ?? new Set<QueueEntry>()).add(entry)));
    this.#waiting++;
  }

  #leaveLine(entry: QueueEntry, { priority, client }: Priority): void {
    const clients = this.#lines.get(priority);
    clients?.get(client)?.delete(entry);
    if (clients?.get(client)?.size === 0) clients.delete(client);
    if (clients?.size === 0) this.#lines.delete(priority);
    this.#waiting--;
  }

  #nextInLine(): QueueEntry | undefined {
    const clients = this.#lines.get(Math.min(...this.#lines.keys()));
    const next = clients && first(clients);
    if (!next) return undefined;
    clients.delete(next[0]);
    clients.set(...next);
    return first(next[1]);
  }

  /**
   * Among the lines whose first chunk has waited too long, finds that of the client served longest ago. Prefetches
   * never count.
   */
  #overdue(): QueueEntry | undefined {
    const limit = performance.now() - MAX_WAIT_MS;
    let best: { entry: QueueEntry; served: number } | undefined;
    for (const [priority, clients] of this.#lines) {
      for (const [client, line] of priority === PREFETCH ? [] : clients) {
        const [entry, served] = [first(line), this.#served.get(client) ?? 0];
        if (!entry || entry.since > limit) continue;
        if (!best || (served - best.served || entry.since - best.entry.since) < 0) best = { entry, served };
      }
    }
    return best?.entry;
  }

  /**
   * Drops a hint of the client with the longest line, at its lowest priority, so that no client can push out another's
   * hints.
   */
  #forgetOneHint(): void {
    const totals = new Map<object, number>();
    for (const clients of this.#lines.values()) {
      for (const [client, line] of clients) totals.set(client, (totals.get(client) ?? 0) + line.size);
    }
    const priorities = [...this.#lines.keys()].sort((a, b) => (a < b ? 1 : -1));
    for (const [client] of [...totals].sort((a, b) => b[1] - a[1])) {
      for (const priority of priorities) {
        for (const entry of this.#lines.get(priority)?.get(client) ?? []) {
          if (this.#awaited.has(entry)) continue;
          for (const want of entry.wants) this.#removeWant(entry, want);
          return;
        }
      }
    }
  }
}
