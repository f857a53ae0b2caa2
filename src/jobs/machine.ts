// Finds the memory and the cores that this process may use, from its cgroup, its scheduler and the machine.

import { readFileSync } from "node:fs";
import { availableParallelism, freemem, totalmem } from "node:os";
import { posix } from "node:path";
import { GIB, MIB } from "../base/format.js";
import { addressSpaceLimit } from "../runtime/peak-memory.js";

export interface Limit {
  readonly bytes: number;
  readonly source: string;
}

export interface Machine {
  readonly cores: number;
  /** The least of the limits past which the process is killed. */
  readonly hardLimit?: Limit;
  /** What is free now, and what the process holds already. */
  readonly availableBytes: number;
}

export interface Probe {
  readFile(path: string): string | undefined;
  readonly env: Readonly<Record<string, string | undefined>>;
}

/** The folders of the process's cgroup for a controller, and of all above it, whose limits hold too. */
function cgroupFolders({ readFile }: Probe, controller: string): string[] {
  const mounts = (readFile("/proc/self/mountinfo") ?? "").split("\n").map((line) => line.split(" "));
  return (readFile("/proc/self/cgroup") ?? "").split("\n").flatMap((line) => {
    const [, controllers, path] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
    if (path === undefined || (controllers !== "" && !controllers.split(",").includes(controller))) return [];
    const mount = mounts.find((fields) => {
      const [type, , options = ""] = fields.slice(fields.indexOf("-") + 1);
      return controllers === "" ? type === "cgroup2" : type === "cgroup" && options.split(",").includes(controller);
    });
    const [root, base] = mount ? [mount[3], mount[4]] : ["/", posix.join("/sys/fs/cgroup", controllers)];
    const steps = posix
      .relative(root, path)
      .split("/")
      .filter((step) => step !== "" && step !== "..");
    return [base, ...steps.map((_, i) => posix.join(base, ...steps.slice(0, i + 1)))];
  });
}

/** The addresses that a thread reserves for its code and its WebAssembly memories, with a share of the main thread's. */
const THREAD_ADDRESS_BYTES = 2 * GIB;

const isSet = (value: number): boolean => value > 0 && value < 2 ** 60;

function grantedCpus({ env }: Probe): number | undefined {
  const names = ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "LSB_DJOB_NUMPROC", "NSLOTS", "NCPUS", "PBS_NUM_PPN"];
  return names.map((name) => Number(env[name])).find(isSet);
}

export function hardMemoryLimit(probe: Probe): Limit | undefined {
  const { env, readFile } = probe;
  const slurmCpus = Number(env.SLURM_CPUS_PER_TASK ?? env.SLURM_CPUS_ON_NODE ?? 1);
  const limits: Limit[] = [
    ...cgroupFolders(probe, "memory").flatMap((folder) =>
      ["memory.max", "memory.high", "memory.limit_in_bytes"].map((name) => ({
        bytes: Number(readFile(`${folder}/${name}`)),
        source: "the cgroup's limit",
      })),
    ),
    { bytes: Number(env.SLURM_MEM_PER_NODE) * MIB, source: "Slurm's allocation" },
    { bytes: Number(env.SLURM_MEM_PER_CPU) * slurmCpus * MIB, source: "Slurm's allocation" },
    // Linux does not enforce it, but without cgroups it is how LSF tells a job the limit that it is killed at.
    { bytes: Number(/^Max resident set +(\d+)/m.exec(readFile("/proc/self/limits") ?? "")?.[1]), source: "ulimit -m" },
  ];
  return limits.filter(({ bytes }) => isSet(bytes)).sort((a, b) => a.bytes - b.bytes)[0];
}

export function grantedCores(probe: Probe, visible: number): number {
  const quotas = cgroupFolders(probe, "cpu").map((folder) => {
    const read = (name: string): string | undefined => probe.readFile(`${folder}/${name}`);
    const [quota, period] = read("cpu.max")?.split(" ") ?? [read("cpu.cfs_quota_us"), read("cpu.cfs_period_us")];
    return Math.ceil(Number(quota) / Number(period));
  });
  return Math.max(1, Math.floor(Math.min(visible, grantedCpus(probe) ?? visible, ...quotas.filter(isSet))));
}

export function probeMachine(): Machine {
  const readFile = (path: string): string | undefined => {
    try {
      return readFileSync(path, "utf8");
    } catch {
      return undefined;
    }
  };
  const probe = { readFile, env: process.env };
  // macOS calls only untouched memory free, though it gives up its file cache at once.
  const free = process.platform === "darwin" ? Math.max(freemem(), totalmem() / 3) : freemem();
  return {
    cores: grantedCores(
      probe,
      Math.min(availableParallelism(), (addressSpaceLimit() ?? Infinity) / THREAD_ADDRESS_BYTES),
    ),
    hardLimit: hardMemoryLimit(probe),
    availableBytes: free + process.memoryUsage.rss(),
  };
}

/** The limits that a run records in its heartbeat, from which the next run can tell why it was killed. */
export function limitsOf({ limit, machine }: { readonly limit: Limit; readonly machine: Machine }): {
  maxMemoryBytes: number;
  hardLimitBytes?: number;
} {
  return { maxMemoryBytes: limit.bytes, hardLimitBytes: machine.hardLimit?.bytes };
}
