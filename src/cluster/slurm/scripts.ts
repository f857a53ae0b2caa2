// The batch scripts. Slurm's directives hold only our own numbers and names; every path is quoted for the shell, or
// goes to sbatch as an argument.

import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { badOption } from "../../base/errors.js";
import { formatRanges, MIB, shellWord } from "../../base/format.js";
import { builtFile } from "../../runtime/built-files.js";
import { joinLocation } from "../../storage/store/location.js";
import { formatTimeLimit, parseTime } from "./commands.js";

/** The resources that the user's own sbatch options set. We do not override them, and size the job to fit them. */
export interface SbatchOptions {
  readonly args: readonly string[];
  readonly partition?: string;
  readonly cores?: number;
  /** It is absent for `--time=0`, which means no limit. */
  readonly seconds?: number;
  /** The value of `--export`, which says what a job gets of the environment. */
  readonly exports: string;
  readonly setsTime: boolean;
  readonly setsMemory: boolean;
  /** Where standard error goes, which has all messages, ours and Slurm's. */
  readonly logPattern?: string;
}

export function parseSbatchOptions(args: readonly string[], env: NodeJS.ProcessEnv): SbatchOptions {
  const options = (long: string, short?: string): string | undefined =>
    args
      .map((arg, i) => {
        if (arg === `--${long}` || (short && arg === `-${short}`)) return args[i + 1] ?? "";
        if (arg.startsWith(`--${long}=`)) return arg.slice(long.length + 3);
        return short && arg.startsWith(`-${short}`) ? arg.slice(2) : undefined;
      })
      .findLast((value) => value !== undefined);
  for (const [long, short, advice] of [
    ["array", "a", "use --parts and --max-running"],
    ["wrap", undefined, "fuse writes the script"],
    ["wait", "W", "put --wait before the `--`"],
    ["clusters", "M", "submit on that cluster"],
  ]) {
    if (options(long ?? "", short) !== undefined) throw badOption(`sbatch's --${long} cannot be passed on: ${advice}.`);
  }
  const time = options("time", "t") ?? env.SBATCH_TIMELIMIT;
  const memory = [
    options("mem"),
    options("mem-per-cpu"),
    options("mem-per-gpu"),
    env.SBATCH_MEM_PER_NODE,
    env.SBATCH_MEM_PER_CPU,
  ];
  const log = options("error", "e") ?? env.SBATCH_ERROR ?? options("output", "o");
  return {
    args,
    partition: options("partition", "p") ?? env.SBATCH_PARTITION,
    cores: Number(options("cpus-per-task", "c")) || undefined,
    seconds: parseTime(time ?? "") || undefined,
    exports: options("export") ?? env.SBATCH_EXPORT ?? "ALL",
    setsTime: time !== undefined,
    setsMemory: memory.some((value) => value !== undefined),
    logPattern: log && resolve(options("chdir", "D") ?? "", log),
  };
}

/** The settings without which a part could not reach a server as this process does. */
const SERVER_SETTINGS = /^(AWS_|VOLFUSE_|NODE_EXTRA_CA_CERTS$|(HTTPS?|ALL|NO)_PROXY$)/i;

/** Adds those settings to an `--export` that drops them. It names them only, so no secret is on the command line. */
export function exportArguments({ exports }: SbatchOptions, env: NodeJS.ProcessEnv): string[] {
  const stated = exports.split(",").filter((entry) => !/^(NONE|NIL|)$/i.test(entry));
  const isStated = (name: string): boolean => stated.some((entry) => entry.split("=")[0] === name);
  const names = Object.keys(env).filter((name) => SERVER_SETTINGS.test(name) && !isStated(name));
  const isNeedless = names.length === 0 || stated.some((entry) => /^ALL$/i.test(entry));
  return isNeedless ? [] : [`--export=${[...stated, ...names.sort()].join(",")}`];
}

/** The resources that a job asks Slurm for. A field is absent if the user's options set it. */
export interface Request {
  readonly cores: number;
  readonly memoryBytes?: number;
  readonly seconds?: number;
}

export interface Batch {
  readonly script: string;
  /** These go to sbatch before the user's arguments. */
  readonly args: readonly string[];
}

/** Parts that go into one job array: index i stands for part offset + i. */
export interface PartArray {
  readonly offset: number;
  readonly indices: readonly number[];
}

export function splitIntoArrays(parts: readonly number[], arraySize: number): PartArray[] {
  const arrays = new Map<number, number[]>();
  for (const part of parts) {
    const offset = part - (part % arraySize);
    if (!arrays.get(offset)?.push(part - offset)) arrays.set(offset, [part - offset]);
  }
  return [...arrays].map(([offset, indices]) => ({ offset, indices }));
}

export interface LaunchCommand {
  readonly output: string;
  readonly logFolder: string;
  readonly request: Request;
  /** Further flags of the command. */
  readonly flags: readonly string[];
  /** The working folder, where the flags hold relative paths. */
  readonly folder?: string;
}

export function logName(job: string): string {
  return `slurm-${job}.log`;
}

function batchOf(
  command: string,
  { output, logFolder, request, flags, folder }: LaunchCommand,
  more: { directives: string[]; job: string; shellJob: string; tail: string },
): Batch {
  const { cores, memoryBytes, seconds } = request;
  const directives = [
    `--job-name=fuse-${command}`,
    ...more.directives,
    "--nodes=1",
    "--ntasks=1",
    `--cpus-per-task=${cores}`,
    ...(memoryBytes === undefined ? [] : [`--mem=${Math.ceil(memoryBytes / MIB)}M`]),
    ...(seconds === undefined ? [] : [`--time=${formatTimeLimit(seconds)}`]),
  ];
  const words = [process.execPath, fileURLToPath(builtFile("cli/main.js")), command, output, ...flags];
  // In Slurm's file names a backslash turns off the patterns and is dropped. There the script opens its log itself.
  const isPlain = !logFolder.includes("\\");
  const lines = [
    "#!/bin/sh",
    ...directives.map((directive) => `#SBATCH ${directive}`),
    ...(isPlain ? [] : [`exec >>${shellWord(logFolder)}/"${logName(more.shellJob)}" 2>&1`]),
    ...(folder === undefined ? [] : [`cd ${shellWord(folder)} || exit`]),
    `exec ${words.map(shellWord).join(" ")}${more.tail}`,
  ];
  const log = isPlain ? joinLocation(logFolder.replaceAll("%", "%%"), logName(more.job)) : "/dev/null";
  return { script: `${lines.join("\n")}\n`, args: [`--output=${log}`, "--open-mode=append"] };
}

export function arrayBatch(
  launch: LaunchCommand,
  { offset, indices }: PartArray,
  maxRunning: number | undefined,
  command = "work",
): Batch {
  return batchOf(command, launch, {
    directives: [`--array=${formatRanges(indices)}${maxRunning ? `%${maxRunning}` : ""}`],
    job: "%A_%a",
    shellJob: '$SLURM_ARRAY_JOB_ID"_"$SLURM_ARRAY_TASK_ID',
    tail: offset > 0 ? ` --part "$((SLURM_ARRAY_TASK_ID + ${offset}))"` : ' --part "$SLURM_ARRAY_TASK_ID"',
  });
}

export function finishBatch(launch: LaunchCommand, command = "finish"): Batch {
  return batchOf(command, launch, { directives: [], job: "%j", shellJob: "$SLURM_JOB_ID", tail: "" });
}
