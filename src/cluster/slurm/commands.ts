// Calls Slurm's programs. Arguments never pass through a shell.
import { spawn } from "node:child_process";
import { codeOf, FuseError, messageOf } from "../../base/errors.js";
import { MIB } from "../../base/format.js";

const QUERY_MS = 30_000;
/** This is Slurm's default. */
const MAX_ARRAY_SIZE = 1001;
/**
 * An enclosing allocation leaves the first of these variables in the environment, and a new job would take them for
 * its own. The others are filters from the user's profile, which would hide jobs and partitions.
 */
const INHERITED = /^SLURM_(MEM_PER_|CPUS_|ARRAY_|JOB_END_TIME)|^(SQUEUE|SINFO|SCANCEL|SACCT)_/;
/** The names of the limits on the jobs that a user, an account or a group may have in the queue. */
const TOO_MANY_JOBS = /(Max|Grp)SubmitJob/;

interface Options {
  readonly input?: string;
  readonly env?: Readonly<Record<string, string>>;
  readonly timeout?: number;
}

function execute(program: string, args: readonly string[], { input, env, timeout }: Options): Promise<string> {
  const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => !INHERITED.test(name)));
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { env: { ...inherited, ...env } });
    // spawn's own time-out is not used, because its timer outlives a program that is not found.
    if (timeout) setTimeout(() => child.kill(), timeout).unref();
    const [printed, complaints]: Buffer[][] = [[], []];
    child.stdout.on("data", (piece: Buffer) => printed.push(piece));
    child.stderr.on("data", (piece: Buffer) => complaints.push(piece));
    child.stdin.on("error", () => {}).end(input);
    child.on("error", reject);
    child.on("close", (status) => {
      if (status === 0) resolve(Buffer.concat(printed).toString());
      else reject(new Error(Buffer.concat(complaints).toString().trim() || `${program} ended with status ${status}`));
    });
  });
}

/** Runs a program and splits its rows at `|`. It returns undefined if the program is absent or fails. */
async function query(program: string, args: readonly string[]): Promise<string[][] | undefined> {
  const text = await execute(program, args, { timeout: QUERY_MS }).catch(() => undefined);
  return text?.split("\n").flatMap((line) => (line.trim() ? [line.trim().split("|")] : []));
}

export function noSlurm(): FuseError {
  const advice = "Run this where you submit Slurm jobs. With other schedulers use `fuse init`, `work` and `finish`.";
  return new FuseError("SUBMIT_FAILED", `sbatch was not found. ${advice}`);
}

export async function hasSlurm(): Promise<boolean> {
  return execute("sbatch", ["--version"], { timeout: QUERY_MS }).then(
    () => true,
    (error: unknown) => codeOf(error) !== "ENOENT",
  );
}

function remedyFor(refusal: string): string {
  if (TOO_MANY_JOBS.test(refusal))
    return "Each part counts against your limit of queued jobs, and so does the finish. Submit again with fewer --parts";
  if (/job submit limit/.test(refusal))
    return "Each part counts as a job. Submit again with fewer --parts, or with other options after `--`";
  return "Correct the options after `--`, and submit again";
}

/** Returns the job's id. */
export async function sbatch(args: readonly string[], script: string, env: Options["env"]): Promise<string> {
  const fail = (why: string, cause?: unknown): never => {
    const advice = `${remedyFor(why)}; what is done or queued is kept.`;
    throw new FuseError(
      "SUBMIT_FAILED",
      `Slurm did not take the job (${why.replaceAll("\n", "; ")}). ${advice}`,
      cause,
    );
  };
  const text = await execute("sbatch", ["--parsable", ...args], { input: script, env }).catch((error: unknown) =>
    fail(messageOf(error), error),
  );
  return (
    /^(?:Submitted batch job )?(\d+)(?:;.*)?$/m.exec(text)?.[1] ?? fail(`sbatch printed no job id: ${text.trim()}`)
  );
}

export async function scancel(id: string): Promise<void> {
  await query("scancel", ["--state=PENDING", id]);
}

/** Converts `days-hours:minutes:seconds` and Slurm's shorter forms to seconds. */
export function parseTime(text: string): number | undefined {
  const [, days, rest] = /^(?:(\d+)-)?(\d+(?::\d+){0,2})$/.exec(text) ?? [];
  if (rest === undefined) return undefined;
  const fields = rest.split(":").map(Number);
  const units = days !== undefined || fields.length === 3 ? [3600, 60, 1] : [60, 1];
  return fields.reduce((sum, value, i) => sum + value * units[i], 86_400 * Number(days ?? 0));
}

/** The limit is rounded up to minutes. */
export function formatTimeLimit(seconds: number): string {
  const minutes = Math.max(1, Math.ceil(seconds / 60));
  const clock = [Math.floor(minutes / 60) % 24, minutes % 60, 0].map((n) => String(n).padStart(2, "0")).join(":");
  return minutes < 1440 ? clock : `${Math.floor(minutes / 1440)}-${clock}`;
}

/** The most that a job may ask for. A limit that Slurm does not state is infinite. */
export interface Bounds {
  /** One more than the highest index of an array. */
  readonly arraySize: number;
  readonly cores: number;
  readonly memoryBytes: number;
  /** Slurm refuses a job that asks for more memory for each of its cores, or gives it more cores. */
  readonly bytesPerCore: number;
  readonly seconds: number;
}

/** Reads the bounds of the largest node in some partitions, by default in the default partition. */
export async function readBounds(partitions: string | undefined): Promise<Bounds> {
  const [config = [], settings = [], rows = []] = await Promise.all([
    query("scontrol", ["show", "config"]),
    query("scontrol", ["--oneliner", "show", "partition"]),
    query("sinfo", ["--noheader", "--exact", "--format=%P|%c|%m|%l"]),
  ]);
  const setting = (pattern: RegExp): number => Number(pattern.exec(config.join("\n"))?.[1] ?? Infinity);
  const maxArraySize = setting(/^MaxArraySize\s*=\s*(\d+)/m);
  const names = partitions?.split(",");
  const nodes = rows.filter(([name]) => (names ? names.includes(name.replace(/\*$/, "")) : name.endsWith("*")));
  const most = (read: (row: string[]) => number): number => Math.max(0, ...nodes.map(read)) || Infinity;
  // A partition's own limit on memory, of either kind, replaces that of the cluster.
  const memoryLimit = (partition: string, kind: string): number => {
    const own = settings.find(([line]) => line.startsWith(`PartitionName=${partition.replace(/\*$/, "")} `))?.[0] ?? "";
    const text = /MaxMemPer\w+=[1-9]/.test(own) ? own : config.join("\n");
    return MIB * Number(new RegExp(`MaxMemPer${kind}\\s*=\\s*([1-9]\\d*)`).exec(text)?.[1] ?? Infinity);
  };
  const memoryOf = ([partition, cores, mebibytes]: string[]): number => {
    const bytes = Math.min(
      // A node that states no memory has 1 MiB, and then memory is not scheduled.
      Number.parseInt(mebibytes, 10) > 1 ? Number.parseInt(mebibytes, 10) * MIB : Infinity,
      memoryLimit(partition, "Node"),
      memoryLimit(partition, "CPU") * Number.parseInt(cores, 10),
    );
    return Number.isFinite(bytes) ? bytes : 0;
  };
  return {
    arraySize: Math.min(
      Number.isFinite(maxArraySize) ? maxArraySize : MAX_ARRAY_SIZE,
      setting(/max_array_tasks=(\d+)/),
    ),
    cores: most((row) => Number.parseInt(row[1], 10)),
    memoryBytes: most(memoryOf),
    bytesPerCore: most(([partition]) => memoryLimit(partition, "CPU")),
    seconds: most((row) => parseTime(row[3] ?? "") ?? Infinity),
  };
}

export interface JobState {
  /** Slurm's word for the state, such as PENDING or TIMEOUT. */
  readonly state: string;
  /** Why it is pending. */
  readonly reason?: string;
}

const ENDED = /^(BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT)$/;

export function hasEnded({ state }: JobState): boolean {
  return ENDED.test(state);
}

/**
 * The jobs and array tasks (`17_3`) that Slurm still knows; undefined if it cannot be asked. The queue forgets a job
 * minutes after its end, and not every cluster keeps accounts.
 */
export async function readJobStates(
  jobs: Iterable<string>,
  users: readonly number[],
): Promise<Map<string, JobState> | undefined> {
  const wanted = [...jobs].filter((job) => /^\d+(_\d+)?$/.test(job));
  if (wanted.length === 0) return new Map();
  const ids = [...new Set(wanted.map((job) => job.split("_")[0]))];
  // Given a single job that it has forgotten, squeue fails; given several, it lists those that it knows.
  const list = `--jobs=${[...ids, ids[0]].join(",")}`;
  // Without a user, squeue loads every job of the cluster and filters them itself.
  const whose = users.length > 0 ? [`--user=${users.join(",")}`] : [];
  const queued = await query("squeue", ["--noheader", "--array", "--states=all", ...whose, list, "--format=%i|%T|%r"]);
  if (!queued) return undefined;
  const states = new Map<string, JobState>(queued.map(([job, state, reason]) => [job, { state, reason }]));
  if (wanted.every((job) => states.has(job))) return states;
  const past = await query("sacct", ["--noheader", "--parsable2", "--allocations", list, "--format=JobID,State"]);
  for (const [job, state = ""] of past ?? []) {
    const account = { state: state.split(" ")[0] };
    if (!states.has(job) && hasEnded(account)) states.set(job, account);
  }
  return states;
}
