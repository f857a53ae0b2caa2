import type { Job } from "../../output/volume/job.js";
import type { Task } from "../../output/volume/tasks.js";
import { discard, makeTemporaryFolder } from "../../storage/local/temporary-files.js";
import { joinLocation } from "../../storage/store/location.js";
import type { FileLifetime } from "../views/rechunked.js";
import { fileLifetimes, rechunkedViews } from "../views/rechunked.js";
import type { ViewIndex } from "../views/view-index.js";

/** Holds the temporary files of a run that rechunks its input, and removes each after the last task that reads it. */
export class RechunkFolder {
  /** The views that read through this folder. */
  readonly viewIndex: ViewIndex;
  readonly #folder: string;
  readonly #job: Job;
  readonly #running = new Set<number>();
  #files: FileLifetime[] = [];
  #volume: number | undefined;

  /** The files lie in `temporaryFolder`, or among the system's if that is in a bucket. */
  constructor(viewIndex: ViewIndex, job: Job, temporaryFolder: string) {
    this.#folder = makeTemporaryFolder(temporaryFolder);
    this.#job = job;
    this.viewIndex = rechunkedViews(viewIndex, job, this.#folder) ?? viewIndex;
  }

  /** Runs a task. Tasks must start in ascending order. */
  async during<T>({ index, volume }: Task, work: () => Promise<T>): Promise<T> {
    if (volume !== this.#volume) {
      this.#files = fileLifetimes(this.viewIndex, this.#job, volume).reverse().concat(this.#files);
      this.#volume = volume;
    }
    this.#running.add(index);
    const result = await work();
    const earliest = Math.min(...this.#running);
    this.#running.delete(index);
    while ((this.#files.at(-1)?.last ?? earliest) < earliest) {
      discard(joinLocation(this.#folder, this.#files.pop()?.name ?? ""));
    }
    return result;
  }

  remove(): void {
    discard(this.#folder);
  }
}
