// Submits a registration to Slurm: an array whose parts share the pairs, and after it one job that goes on.

import { setTimeout as sleep } from "node:timers/promises";
import { KIB, MIB } from "../base/format.js";
import { clamp, sumOf } from "../base/math.js";
import type { Settings } from "../fusion/plan/settings.js";
import { markNothingWritten } from "../jobs/failures.js";
import { statePath } from "../jobs/state/paths.js";
import { readState } from "../jobs/state/state-files.js";
import { inputsOf } from "../output/state/guard.js";
import type { PreparedRegistration } from "../registration/register.js";
import { hasLatency } from "../storage/io/stores.js";
import { makeFolder, replaceFile } from "../storage/io/write.js";
import { displayLocation } from "../storage/store/location.js";
import { secretsEnvironment } from "../storage/store/secrets.js";
import { USABLE_MEMORY, USUAL_CORES } from "./parts/sizing.js";
import { hasEnded, hasSlurm, noSlurm, readBounds, readJobStates, sbatch } from "./slurm/commands.js";
import {
  arrayBatch,
  type Batch,
  exportArguments,
  finishBatch,
  type LaunchCommand,
  parseSbatchOptions,
  type Request,
} from "./slurm/scripts.js";
import { logFolderOf } from "./slurm/submissions.js";
import type { Step, SubmitOptions } from "./submit.js";

/** A part gets about this many tiles, unless the user says otherwise. */
const TILES_PER_PART = 64;
const [USUAL_SECONDS, BYTES_PER_CORE, POLL_MS] = [3600, 256 * MIB, 2000];
const SUBMISSION_FILE = "submission.json";

/** The arguments of `fuse` for the two kinds of job. */
export interface RegistrationCommands {
  readonly part: readonly string[];
  readonly finish: readonly string[];
}

export interface RegistrationSubmission {
  readonly registration: string;
  readonly parts: number;
  readonly logs: string;
  /** The array, then the job that follows it. */
  readonly steps: readonly Step[];
}

async function isUnderWay(job: string): Promise<boolean> {
  const states = await readJobStates([job], [process.getuid?.() ?? []].flat());
  const state = states?.get(job);
  // A controller that does not answer has not ended the job.
  return !states || (state !== undefined && !hasEnded(state));
}

export async function awaitJob(job: string, signal: AbortSignal): Promise<void> {
  for (let pause = POLL_MS; await isUnderWay(job); pause = Math.min(15 * POLL_MS, 1.1 * pause))
    await sleep(pause, undefined, { signal }).catch(() => signal.throwIfAborted());
}

export async function submitRegistration(
  { plan, paths }: PreparedRegistration,
  settings: Settings,
  commands: RegistrationCommands,
  options: SubmitOptions,
  isDryRun: boolean,
): Promise<RegistrationSubmission> {
  const sbatchOptions = await markNothingWritten(undefined, async () => {
    if (!isDryRun && !(await hasSlurm())) throw noSlurm();
    return parseSbatchOptions(options.sbatchArgs, process.env);
  });
  const earlier = (await readState(paths, SUBMISSION_FILE))?.submission as RegistrationSubmission | undefined;
  if (earlier && !isDryRun && (await isUnderWay(earlier.steps.at(-1)?.job ?? ""))) return earlier;

  const bounds = await readBounds(sbatchOptions.partition);
  const tiles = sumOf(plan.first.mosaics, ({ length }) => length);
  const parts = clamp(options.parts ?? Math.ceil(tiles / TILES_PER_PART), 1, Math.min(tiles, bounds.arraySize));
  const cores = sbatchOptions.cores ?? plan.options.workers ?? Math.min(USUAL_CORES, bounds.cores);
  const limitBytes = plan.options.maxMemory ?? 768 * MIB + cores * BYTES_PER_CORE + tiles * 128 * KIB;
  const memoryBytes = Math.min(limitBytes / USABLE_MEMORY, bounds.memoryBytes);
  const request: Request = {
    cores: sbatchOptions.setsMemory ? cores : Math.max(cores, Math.ceil(memoryBytes / bounds.bytesPerCore)),
    memoryBytes: sbatchOptions.setsMemory ? undefined : memoryBytes,
    seconds: sbatchOptions.setsTime ? undefined : Math.min(bounds.seconds, options.partSeconds ?? USUAL_SECONDS),
  };
  // The logs outlive the registration's state.
  const logFolder = hasLatency(paths.output) ? logFolderOf(settings) : `${paths.output.replace(/\.xml$/i, "")}.logs`;
  const launch = ([command, output, ...flags]: readonly string[]): [string, LaunchCommand] => [
    command,
    { output, flags, logFolder, request, folder: process.cwd() },
  ];
  const usesServers = [paths.output, ...inputsOf(plan.catalog)].some(hasLatency);
  const exports = usesServers ? exportArguments(sbatchOptions, { ...process.env, ...secretsEnvironment() }) : [];
  const steps: Step[] = [];
  const add = async ({ script, args: own }: Batch): Promise<void> => {
    const after = steps.map(({ job = "ARRAY" }) => `--dependency=afterany:${job}`);
    const args = [...own, ...sbatchOptions.args, ...exports, ...after];
    steps.push({ script, args, job: isDryRun ? undefined : await sbatch(args, script, secretsEnvironment()) });
  };
  if (!isDryRun) await makeFolder(logFolder);
  const [partCommand, partLaunch] = launch([...commands.part, `--parts=${parts}`]);
  await add(arrayBatch(partLaunch, { offset: 0, indices: [...Array(parts).keys()] }, options.maxRunning, partCommand));
  const [finishCommand, finishLaunch] = launch(commands.finish);
  await add(finishBatch(finishLaunch, finishCommand));
  const submission = {
    registration: displayLocation(paths.output),
    parts,
    logs: sbatchOptions.logPattern ?? logFolder,
    steps,
  };
  if (!isDryRun) await replaceFile(statePath(paths, SUBMISSION_FILE), JSON.stringify({ version: 1, submission }));
  return submission;
}
