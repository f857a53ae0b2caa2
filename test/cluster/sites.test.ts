// Clusters with the limits, profiles and clocks that sites really have. Scripts stand in for Slurm's programs.
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { exportArguments, parseSbatchOptions } from "../../src/cluster/slurm/scripts.js";
import { findLiveRun, thisProcess } from "../../src/jobs/state/heartbeat.js";
import { jobPathsOf } from "../../src/jobs/state/paths.js";
import { runCli } from "../support/cli.js";
import { SMALL_TASKS, withFault, writeMosaic } from "../support/jobs.js";
import { save, scratchFolders } from "../support/scratch.js";

const newFolder = scratchFolders();
const xml = writeMosaic(newFolder());

function site(programs: Record<string, string> = {}, env: Record<string, string> = {}) {
  const folder = newFolder();
  const sbatch = `[ "$1" = --version ] && exit; echo >>submitted; wc -l <submitted`;
  for (const [name, text] of Object.entries({ sbatch, ...programs }))
    chmodSync(save(join(folder, name), `#!/bin/sh\nPATH=/usr/bin:/bin\n${text}\n`), 0o755);
  const submit = (...more: string[]) =>
    runCli(["submit", xml, "-o", "fused.zarr", ...SMALL_TASKS, "--json", ...more], {
      cwd: folder,
      env: { ...env, PATH: folder },
    });
  return { submit, read: (name: string) => readFileSync(join(folder, name), "utf8") };
}

test("--time=0 is no limit, and so asks for no more parts", () => {
  const { stdout, status } = site().submit("--dry-run", "--", "--time=0");
  expect([status, JSON.parse(stdout).parts]).toEqual([0, 1]);
});

test("a limit on queued jobs is answered with fewer parts", () => {
  const sbatch = `[ "$1" = --version ] && exit; echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2; exit 1`;
  expect(site({ sbatch }).submit("--parts=2").stderr).toMatch(/QOSMaxSubmitJobPerUserLimit.*fewer --parts/s);
});

test("squeue's filters in the profile hide no part, and it is asked for one user's jobs", () => {
  const squeue = `echo "$@" >asked; [ -n "$SQUEUE_PARTITION$SQUEUE_NAMES" ] || printf '1_0|PENDING|None\\n2|PENDING|None\\n'`;
  const { submit, read } = site({ squeue, scancel: "" }, { SQUEUE_PARTITION: "gpu", SQUEUE_NAMES: "other" });
  submit("--parts=1");
  const { steps } = JSON.parse(submit("--parts=1").stdout);
  expect(steps.filter(({ script }) => script.includes(" work "))).toEqual([]);
  expect(read("asked")).toContain(`--user=${process.getuid?.()} `);
});

test.each([
  ["MaxMemPerCPU = 100", "", ({ cores, memoryBytes }) => memoryBytes / cores, 100],
  ["MaxMemPerNode = 260", "", ({ memoryBytes }) => memoryBytes, 260],
  ["MaxMemPerCPU = 4000", "MaxMemPerCPU=100", ({ cores, memoryBytes }) => memoryBytes / cores, 100],
])("the request stays within %s %s", (setting, own, measure, mebibytes) => {
  const scontrol = `case "$*" in *config) echo "${setting}";; *) echo "PartitionName=main Default=YES ${own}";; esac`;
  const { submit } = site({ scontrol, sinfo: "echo 'main*|16|64000|1-00:00:00'" });
  const { request } = JSON.parse(submit("--dry-run", "--parts=1").stdout);
  expect(measure(request)).toBeLessThanOrEqual(mebibytes * 2 ** 20);
});

test.each([
  [[], {}, []],
  [[], { SBATCH_EXPORT: "NONE" }, ["--export=AWS_PROFILE,https_proxy"]],
  [["--export=A=1,AWS_PROFILE=other"], {}, ["--export=A=1,AWS_PROFILE=other,https_proxy"]],
  [["--export=ALL,A=1"], { SBATCH_EXPORT: "NONE" }, []],
])("the settings for servers reach the parts under %j %j", (args, more, expected) => {
  const env = { AWS_PROFILE: "lab", https_proxy: "http://127.0.0.1:9", EDITOR: "vi", ...more };
  expect(exportArguments(parseSbatchOptions(args, env), env)).toEqual(expected);
});

test.each([
  ["SIGUSR1", 138],
  ["SIGUSR2", 140],
  ["SIGXCPU", 152],
])("a scheduler's warning by %s stops a job in order", (signal, expected) => {
  const args = [xml, "-o", join(newFolder(), "fused.zarr"), ...SMALL_TASKS];
  const { status, stderr } = runCli(args, { env: withFault(`${signal}:renameSync:3:worker`) });
  expect([status, stderr.includes(`stopped by ${signal}`), stderr.includes("Debugger")]).toEqual([
    expected,
    true,
    false,
  ]);
});

test("a run on a machine whose clock is an hour behind is alive for as long as its heartbeat changes", async () => {
  const paths = jobPathsOf(newFolder());
  const beat = () => {
    const updatedAt = Date.now() - 3_600_000;
    const heartbeat = { ...thisProcess(), id: "a", pidSpace: "elsewhere", startedAt: updatedAt, updatedAt };
    save(join(paths.state, "run-a.json"), JSON.stringify(heartbeat));
  };
  beat();
  const timer = setInterval(beat, 200);
  onTestFinished(() => clearInterval(timer));
  expect(await findLiveRun([paths])).toMatchObject({ id: "a" });
  clearInterval(timer);
  expect(await findLiveRun([paths])).toBeUndefined();
});
