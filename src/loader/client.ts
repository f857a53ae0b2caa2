import { FuseError } from "../base/errors.js";
import { reserveArrayIds } from "./chunks/chunk.js";
import { forgetArrays, pool } from "./fetch/fetchers.js";

/** This is more ids than a dataset and all its fused sources will ever use, and 2^25 clients can each have as many. */
const IDS = 2 ** 28;

/** An open dataset, as the queue and the cache know it. Its arrays have adjacent ids, so they are dropped together. */
export class Client {
  readonly path: string;
  readonly #firstId = reserveArrayIds(IDS);
  #usedIds = 0;
  #isClosed = false;

  constructor(path: string) {
    this.path = path;
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  nextArrayId(): number {
    return this.#usedIds < IDS ? this.#firstId + this.#usedIds++ : reserveArrayIds(1);
  }

  checkOpen(): void {
    if (this.#isClosed) throw this.#closedError();
  }

  async close(): Promise<void> {
    const ids = [this.#firstId, this.#firstId + IDS] as const;
    this.#isClosed = true;
    pool.queue.dismiss(this, this.#closedError());
    forgetArrays(...ids);
    await pool.settled(...ids);
    forgetArrays(...ids);
  }

  #closedError(): FuseError {
    return new FuseError("CLOSED", `${this.path}: the dataset was closed. Open it again to read from it.`);
  }
}
