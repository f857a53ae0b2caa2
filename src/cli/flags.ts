// The flags of each command. Those of a job come from the table of options. Their values stay text here, because the
// library parses them, so that both give the same messages.

import type { Options as Flag } from "yargs";
import {
  LIVE_OPTIONS,
  OPENING_OPTIONS,
  OPTION_ENTRIES,
  type OptionName,
  optionsIn,
  REGISTER_OPTIONS,
  type TypedOptions,
} from "../options/options.js";
import { flagOf } from "../options/parsers.js";
import { OPTIONS, type Option } from "../options/table.js";

export type Flags = Readonly<Record<string, Flag>>;

function textFlag(group: string, describe: string, defaultDescription?: string): Flag {
  return { type: "string", group: `${group}:`, describe, defaultDescription };
}

function switchFlag(group: string, describe: string): Flag {
  return { type: "boolean", group: `${group}:`, describe };
}

function flagsFor(names: readonly OptionName[]): Flags {
  const entries = names.map((name): [string, Flag] => {
    const { group, help, byDefault, flag, alias }: Option = OPTIONS[name];
    const type = flag === "switch" ? "boolean" : "string";
    return [flagOf(name).slice(2), { ...textFlag(group, help, byDefault), type, ...(alias && { alias }) }];
  });
  return Object.fromEntries(entries);
}

/** Every command takes --anonymous, and applies it to all that it reads. */
export const ACCESS_FLAGS = flagsFor(["anonymous"]);
const JOB_OPTIONS = OPTION_ENTRIES.flatMap(([name, { flag }]) =>
  flag === "none" || name === "anonymous" ? [] : [name],
);
const PART_TIME = {
  "part-time": textFlag("Parts", "Choose the number of parts so that each fits this time, such as 4h"),
};

export const JOB_FLAGS = flagsFor(JOB_OPTIONS);
export const REGISTER_FLAGS: Flags = {
  ...flagsFor(REGISTER_OPTIONS.filter((name) => name !== "input" && name !== "anonymous")),
  output: { ...textFlag("Output", "The XML to write", "registered.xml"), alias: "o" },
  workers: textFlag("Resources", "Threads that compare tiles", "the granted cores"),
  parts: textFlag("Parts", "Share the pairs among this many runs; a run without it then finishes"),
  part: textFlag("Parts", "The part to do, from 0", "the scheduler's array index"),
};
export const INFO_FLAGS = flagsFor(OPENING_OPTIONS);
export const PLAN_FLAGS: Flags = {
  measure: switchFlag("Parts", "Fuse a few blocks, to estimate core-hours and stored bytes"),
  ...PART_TIME,
  ...JOB_FLAGS,
};
export const INIT_FLAGS: Flags = {
  parts: textFlag("Parts", "How many parts to cut the job into"),
  ...PART_TIME,
  ...flagsFor(JOB_OPTIONS.filter((name) => name !== "preview" && name !== "memoryLog")),
};
export const WORK_FLAGS: Flags = {
  part: textFlag("Parts", "The part to do, from 0", "the scheduler's array index"),
  ...flagsFor(optionsIn("Resources")),
};
export const FINISH_FLAGS = flagsFor(["preview", ...optionsIn("Resources")]);
export const SUBMIT_FLAGS: Flags = {
  ...INIT_FLAGS,
  "max-running": textFlag("Parts", "The most parts that run at once", "no limit"),
  "dry-run": switchFlag("Parts", "Print the scripts; write and submit nothing"),
  "register-here": switchFlag("Parts", "With --register, register in this process and submit only the fusion"),
  wait: switchFlag("Parts", "Follow the progress until the job has ended"),
  ...flagsFor(["preview"]),
  workers: textFlag("Resources", "Cores for each part", "up to 8"),
  "max-memory": textFlag("Resources", "Peak memory of each part, such as 8G", "what the plan needs"),
};
export const VIEW_FLAGS: Flags = {
  port: textFlag("Server", "The port to listen on; 0 takes any free one", "8080, or a free one"),
  host: textFlag("Server", "The address to listen on", "127.0.0.1"),
  token: textFlag("Server", "The secret first part of every path", "random"),
  cors: textFlag("Server", "Let pages of this origin read the data; repeatable"),
  ...flagsFor([...OPENING_OPTIONS, ...LIVE_OPTIONS, "maxMemory"]),
  block: textFlag("Storage", "Chunk of the served OME-Zarr: N or x,y,z", "64; 512,512,1 in 2D"),
  threads: textFlag("Resources", "Fetcher threads, which read, decode and fuse", "the cores, at most 4"),
};
export const REPORT_FLAGS: Flags = {
  json: { type: "boolean", describe: "Print one JSON object to standard output" },
  quiet: { type: "boolean", alias: "q", describe: "Print only warnings and errors" },
};

/** Turns parsed flags into the library's options. */
export function jobOptions(flags: Readonly<Record<string, unknown>>): TypedOptions {
  const entries = JOB_OPTIONS.flatMap((name) => {
    const [value, { flag }]: [unknown, Option] = [flags[flagOf(name).slice(2)], OPTIONS[name]];
    return value === undefined ? [] : [[name, Array.isArray(value) && flag !== "repeatable" ? value.at(-1) : value]];
  });
  return Object.fromEntries(entries);
}
