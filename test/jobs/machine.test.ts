import { expect, test } from "vitest";
import { grantedCores, hardMemoryLimit } from "../../src/jobs/machine.js";
import { chooseLimit } from "../../src/jobs/memory-limit.js";

const GIB = 2 ** 30;
const probe = (files: Record<string, string>, env = {}) => ({ readFile: (path: string) => files[path], env });

const VERSION_2 = {
  "/proc/self/cgroup": "0::/slurm/job_7/step_0\n",
  "/proc/self/mountinfo": "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw\n",
  "/sys/fs/cgroup/slurm/job_7/step_0/memory.max": "max\n",
  "/sys/fs/cgroup/slurm/job_7/step_0/cpu.max": "max 100000\n",
  "/sys/fs/cgroup/slurm/job_7/memory.max": `${4 * GIB}\n`,
  "/sys/fs/cgroup/slurm/job_7/cpu.max": "250000 100000\n",
  "/sys/fs/cgroup/slurm/memory.max": `${64 * GIB}\n`,
};

/** In a container, the mount's root is the container's own group. */
const VERSION_1 = {
  "/proc/self/cgroup": "9:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n1:name=systemd:/docker/abc\n",
  "/proc/self/mountinfo": [
    "40 30 0:35 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory",
    "41 30 0:36 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct",
  ].join("\n"),
  "/sys/fs/cgroup/memory/memory.limit_in_bytes": `${2 * GIB}\n`,
  "/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "400000\n",
  "/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
};

test("cgroup v2: the tightest limit of any group above the process holds", () => {
  expect(hardMemoryLimit(probe(VERSION_2))?.bytes).toBe(4 * GIB);
  expect(grantedCores(probe(VERSION_2), 64)).toBe(3);
});

test("cgroup v1: limits are found under the mount's own root, and its ways to say none are none", () => {
  expect(hardMemoryLimit(probe(VERSION_1))?.bytes).toBe(2 * GIB);
  expect(grantedCores(probe(VERSION_1), 64)).toBe(4);
  const unlimited = {
    ...VERSION_1,
    "/sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
    "/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
  };
  expect(hardMemoryLimit(probe(unlimited))).toBeUndefined();
  expect(grantedCores(probe(unlimited), 64)).toBe(64);
});

test("the scheduler's allocation counts where it is tighter, and Slurm's 0 means the whole node", () => {
  expect(hardMemoryLimit(probe(VERSION_2, { SLURM_MEM_PER_NODE: "1024" }))).toEqual({
    bytes: GIB,
    source: "Slurm's allocation",
  });
  expect(hardMemoryLimit(probe({}, { SLURM_MEM_PER_CPU: "512", SLURM_CPUS_ON_NODE: "6" }))?.bytes).toBe(3 * GIB);
  expect(hardMemoryLimit(probe({}, { SLURM_MEM_PER_NODE: "0" }))).toBeUndefined();
  expect(grantedCores(probe({}, { NSLOTS: "5" }), 64)).toBe(5);
});

test("so does the soft limit on resident memory", () => {
  const limits = (soft: string) => ({
    "/proc/self/limits": `Max stack size            8388608     unlimited   bytes\nMax resident set          ${soft}   unlimited   bytes\n`,
  });
  expect(hardMemoryLimit(probe(limits(String(GIB))))).toEqual({ bytes: GIB, source: "ulimit -m" });
  expect(hardMemoryLimit(probe(limits("unlimited")))).toBeUndefined();
});

test("the default is 3/4 of the least, and a flag above the hard limit is lowered", () => {
  const hardLimit = { bytes: 4 * GIB, source: "the cgroup's limit" };
  expect(chooseLimit(undefined, { cores: 1, hardLimit, availableBytes: 100 * GIB }).bytes).toBe(3 * GIB);
  expect(chooseLimit(undefined, { cores: 1, hardLimit, availableBytes: 2 * GIB }).bytes).toBe(1.5 * GIB);
  expect(chooseLimit(4 * GIB, { cores: 1, hardLimit, availableBytes: GIB }).bytes).toBe(4 * GIB);
  expect(chooseLimit(8 * GIB, { cores: 1, hardLimit, availableBytes: GIB }).bytes).toBeLessThan(4 * GIB);
});
