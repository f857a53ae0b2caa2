import { formatDuration } from "../base/format.js";
import type { Progress } from "../jobs/context.js";

const BAR_WIDTH = 24;
/** In a log, progress lines come at the first interval, and then ever more rarely up to the second. */
const [FIRST_LINE_MS, RAREST_LINE_MS] = [2000, 60_000];

export interface Terminal {
  readonly isTTY?: boolean;
  readonly columns?: number;
  write(text: string): unknown;
}

export function formatRate(voxelsPerSecond: number): string {
  const millions = voxelsPerSecond / 1e6;
  return `${millions.toFixed(millions < 10 ? 1 : 0)} Mvoxel/s`;
}

function describe({ fraction, voxelsPerSecond, secondsLeft }: Progress): string {
  const percent = `${Math.floor(100 * fraction)}%`;
  return secondsLeft === undefined
    ? percent
    : `${percent}, ${formatRate(voxelsPerSecond)}, ${formatDuration(secondsLeft)} left`;
}

/** A bar on a terminal, and occasional plain lines anywhere else. */
export class ProgressDisplay {
  readonly #stream: Terminal;
  readonly #isTerminal: boolean;
  readonly #now: () => number;
  #isDrawn = false;
  #interval = FIRST_LINE_MS;
  #lastLine: number;

  constructor(stream: Terminal, now: () => number = Date.now) {
    this.#stream = stream;
    this.#isTerminal = stream.isTTY === true && process.env.TERM !== "dumb";
    this.#now = now;
    this.#lastLine = now();
  }

  update(progress: Progress): void {
    if (this.#isTerminal) {
      const filled = Math.floor(BAR_WIDTH * progress.fraction);
      const line = `${progress.stage} ${"█".repeat(filled)}${"░".repeat(BAR_WIDTH - filled)} ${describe(progress)}`;
      this.#stream.write(`\r${line.slice(0, (this.#stream.columns || 80) - 1)}\x1b[K`);
      this.#isDrawn = true;
    } else if (this.#now() - this.#lastLine >= this.#interval) {
      this.#stream.write(`${progress.stage}: ${describe(progress)}\n`);
      this.#lastLine = this.#now();
      this.#interval = Math.min(2 * this.#interval, RAREST_LINE_MS);
    }
  }

  /** Prints a message on a line of its own. */
  say(message: string): void {
    this.clear();
    this.#stream.write(`${message}\n`);
  }

  clear(): void {
    if (this.#isDrawn) this.#stream.write("\r\x1b[K");
    this.#isDrawn = false;
  }
}
