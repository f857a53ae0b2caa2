// A command reports on standard error while it runs, and prints its result on standard output.

import type { Progress, RunContext } from "../jobs/context.js";
import type { ParsedCommand } from "./parse.js";
import { ProgressDisplay } from "./progress.js";
import { catchInterrupt } from "./signals.js";

/** Prints what a command was asked for, as JSON or as text. */
export function printResult<T>(
  { flags }: Pick<ParsedCommand, "flags">,
  result: T,
  textOf: (result: T) => string,
): void {
  process.stdout.write(`${flags.json ? JSON.stringify(result) : textOf(result)}\n`);
}

/** The context of a command on a terminal. Under --quiet it shows only warnings. */
export class Reporter implements RunContext {
  readonly signal: AbortSignal;
  readonly #flags: ParsedCommand["flags"];
  readonly #display = new ProgressDisplay(process.stderr);
  readonly #warnings = new Set<string>();

  constructor({ flags }: Pick<ParsedCommand, "flags">, signal: AbortSignal) {
    this.#flags = flags;
    this.signal = signal;
  }

  readonly progress = (progress: Progress): void => {
    catchInterrupt();
    if (!this.#flags.quiet) this.#display.update(progress);
  };

  readonly notice = (message: string): void => {
    if (!this.#flags.quiet) this.#display.say(message);
  };

  /** Each warning is shown once. */
  readonly warn = (message: string): void => {
    if (!this.#warnings.has(message)) this.#display.say(`Warning: ${message}`);
    this.#warnings.add(message);
  };

  /** Runs some work, and clears its progress bar afterwards. */
  follow<T>(work: (context: RunContext) => Promise<T>): Promise<T> {
    return work(this).finally(() => this.#display.clear());
  }

  /** Shows a summary, followed by the warnings of its jobs. */
  summarize(text: string, results: readonly { readonly warnings: readonly string[] }[]): void {
    this.notice(text);
    for (const warning of results.flatMap(({ warnings }) => warnings)) this.warn(warning);
  }

  /** Prints the result if --json asks for it. */
  printJson(result: object): void {
    if (this.#flags.json) process.stdout.write(`${JSON.stringify(result)}\n`);
  }
}
