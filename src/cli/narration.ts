// What a command tells while it runs, on standard error, and its answer, on standard output.

import type { FuseResult } from "../fusion/fuse.js";
import type { FuseOptions } from "../fusion/options.js";
import type { Call } from "./parse.js";
import { ProgressDisplay } from "./progress.js";
import { summaryText, volumesText } from "./reports.js";
import { catchInterrupt } from "./signals.js";

export type Listeners = Pick<FuseOptions, "signal" | "onProgress" | "onNotice">;

/** Prints what a command was asked for. */
export function answer<T>({ flags }: Pick<Call, "flags">, result: T, textOf: (result: T) => string): void {
  process.stdout.write(`${flags.json ? JSON.stringify(result) : textOf(result)}\n`);
}

export class Narrator {
  readonly #flags: Call["flags"];
  readonly #signal: AbortSignal;
  readonly #display = new ProgressDisplay(process.stderr);
  readonly #said = new Set<string>();

  constructor({ flags }: Pick<Call, "flags">, signal: AbortSignal) {
    this.#flags = flags;
    this.#signal = signal;
  }

  /** Under --quiet only warnings are told, each once. */
  say(message: string): void {
    if (!this.#flags.quiet || message.startsWith("Warning")) {
      if (!message.startsWith("Warning") || !this.#said.has(message)) this.#display.say(message);
    }
    this.#said.add(message);
  }

  /** Shows the progress and the notices of some work. */
  follow<T>(work: (listeners: Listeners) => Promise<T>): Promise<T> {
    return work({
      signal: this.#signal,
      onProgress: (progress) => {
        catchInterrupt();
        if (!this.#flags.quiet) this.#display.update(progress);
      },
      onNotice: (message) => this.say(message),
    }).finally(() => this.#display.clear());
  }

  summarize(result: FuseResult): void {
    this.say(summaryText(result));
    for (const warning of result.warnings) this.say(`Warning: ${warning}`);
  }

  /** For the jobs that fill one container. */
  summarizeVolumes(results: readonly FuseResult[]): void {
    this.say(volumesText(results));
    for (const warning of new Set(results.flatMap(({ warnings }) => warnings))) this.say(`Warning: ${warning}`);
  }

  /** The answer of a command that has told people all they need. */
  printJson(result: object): void {
    if (this.#flags.json) process.stdout.write(`${JSON.stringify(result)}\n`);
  }
}
