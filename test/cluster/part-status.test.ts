import { expect, test } from "vitest";
import { formatRanges } from "../../src/base/format.js";
import { jobStatusText } from "../../src/cli/cluster-reports.js";
import { secondsOf } from "../../src/cluster/parts/measure.js";
import { partFromScheduler } from "../../src/cluster/parts/scheduler.js";
import { classifyPart } from "../../src/cluster/parts-status.js";
import { formatTimeLimit, parseTime } from "../../src/cluster/slurm/commands.js";
import { parseSbatchOptions } from "../../src/cluster/slurm/scripts.js";
import { logOf } from "../../src/cluster/slurm/submissions.js";
import { needsOf, secondsLeftOf } from "../../src/cluster/status.js";
import { duration } from "../../src/options/parsers.js";

const GIB = 2 ** 30;

test.each([
  [{ SLURM_ARRAY_TASK_ID: "3", SLURM_ARRAY_TASK_MIN: "3" }, 3],
  [{ LSB_JOBINDEX: "1" }, 0],
  [{ SGE_TASK_ID: "12" }, 11],
  [{ PBS_ARRAY_INDEX: "0" }, 0],
  [{ PBS_ARRAYID: "4" }, 4],
  [{ JOB_COMPLETION_INDEX: "0", LSB_JOBINDEX: "0", SGE_TASK_ID: "undefined" }, 0],
  [{ AWS_BATCH_JOB_ARRAY_INDEX: "9" }, 9],
])("%o is part %i", (env, part) => expect(partFromScheduler(env).part).toBe(part));

test.each([{}, { LSB_JOBINDEX: "0" }, { SGE_TASK_ID: "undefined" }, { SLURM_ARRAY_TASK_ID: "1-3" }])(
  "%o names no part",
  (env) => expect(() => partFromScheduler(env)).toThrow(/--part/),
);

test("lists and times are written and read as Slurm does", () => {
  expect([[], [5], [0, 1], [0, 1, 2, 4, 7, 8]].map(formatRanges)).toEqual(["", "5", "0-1", "0-2,4,7-8"]);
  const times = ["90", "1:30", "1:00:30", "2-3", "2-3:04", "1-00:00:01", "infinite"];
  expect(times.map(parseTime)).toEqual([5400, 90, 3630, 183_600, 183_840, 86_401, undefined]);
  expect([1, 3601, 90_000].map(formatTimeLimit)).toEqual(["00:01:00", "01:01:00", "1-01:00:00"]);
  const typed = ["4h", "1h30m", " 90 MIN", "1.5h", "2d", "4:00:00", "1-00:00:30"];
  expect(typed.map((text) => duration(text, "partTime"))).toEqual([14_400, 5400, 5400, 5400, 172_800, 14_400, 86_430]);
  for (const text of ["4", "1:30", "0h", "h", "1,5h"]) expect(() => duration(text, "partTime")).toThrow(/--part-time/);
});

test("the user's sbatch options are read in all their forms", () => {
  const sbatchOptions = parseSbatchOptions(
    ["-c4", "-p", "gpu", "--time", "2:00:00", "--mem-per-cpu=2G", "--mail-type=END"],
    {},
  );
  expect(sbatchOptions).toMatchObject({ cores: 4, partition: "gpu", seconds: 7200, setsMemory: true });
  expect(parseSbatchOptions(["--time-min=5", "--mem-bind=local"], {})).toMatchObject({
    setsTime: false,
    setsMemory: false,
  });
  expect(() => parseSbatchOptions(["--array=0-3"], {})).toThrow(/--max-running/);
});

test.each([
  [["-o", "/logs/%A.%a-100%%"], "12_3", "/logs/12.3-100%"],
  [["--output=out", "-e", "err-%j", "--chdir=/lab"], "13", "/lab/err-13"],
  [["-o", "/logs/%j"], "12_3", undefined],
  [["-o", "/logs/%N"], "13", undefined],
  [[], "12_3", "/ours/slurm-12_3.log"],
])("with %o, the messages of job %s are in %s", (args, task, log) => {
  expect(logOf({ logFolder: "/ours", logPattern: parseSbatchOptions(args, {}).logPattern, task })).toBe(log);
});

const HOUR_AGO = Date.now() - 3_600_000;
const far = { id: "a", host: "node7", pid: 1, pidSpace: "elsewhere", maxMemoryBytes: 3 * GIB, hardLimitBytes: 4 * GIB };
const note = { ...far, startedAt: HOUR_AGO - 600_000, updatedAt: HOUR_AGO, rssBytes: GIB, peakBytes: GIB };
const stopped = { note, error: { code: "STOPPED", message: "stopped by SIGTERM" } };
const ended = "slurmstepd-node7: error: *** JOB 12 ON node7 CANCELLED AT 2026-01-05T10:00:00";

test.each([
  ["waiting", {}],
  ["waiting", { job: { state: "PENDING", reason: "Priority" } }],
  ["running", { note: { ...note, updatedAt: Date.now() + 3_600_000 } }],
  ["silent", { note }],
  ["silent", { note, job: { state: "RUNNING" } }],
  ["time-out", { report: stopped, job: { state: "TIMEOUT" } }],
  ["time-out", { report: stopped, job: { state: "FAILED" }, log: [`${ended} DUE TO TIME LIMIT ***`] }],
  ["time-out", { report: { ...stopped, note: { ...note, deadline: HOUR_AGO - 20_000 } } }],
  ["cancelled", { report: stopped, log: [`${ended} ***`] }],
  ["stopped", { report: stopped }],
  ["memory", { note, job: { state: "OUT_OF_MEMORY" } }],
  ["memory", { note, log: ["slurmstepd: error: Detected 1 oom_kill event in StepId=12.batch."] }],
  [
    "memory",
    { note, job: { state: "CANCELLED" }, log: ["slurmstepd: error: Exceeded job memory limit", `${ended} ***`] },
  ],
  ["memory", { note: { ...note, peakBytes: 3.9 * GIB }, job: { state: "FAILED" } }],
  ["error", { report: { note, error: { code: "CORRUPT_DATA" } }, log: [`${ended} DUE TO JOB REQUEUE ***`] }],
  ["killed", { note, job: { state: "FAILED" } }],
  ["error", { job: { state: "FAILED" }, log: ["exec: node: not found"] }],
])("a part is judged as %s", (verdict, evidence) => {
  const { state, cause } = classifyPart({ log: [], ...evidence });
  expect(cause ?? state).toBe(verdict);
});

test("the advice covers the slowest part and a memory kill, and the time left counts the waiting parts", () => {
  const done = {
    part: 0,
    state: "done",
    fraction: 1,
    peakMemoryBytes: GIB,
    memoryPlannedBytes: 3 * GIB,
    secondsInAll: 1000,
  };
  expect(needsOf([done])?.sbatch).toBe("--mem=4096M --time=00:26:00");
  const killed = { ...done, cause: "memory", memoryGrantedBytes: 4 * GIB };
  expect(needsOf([done, killed, { ...done, cause: "time-out", secondsInAll: 4000 }])?.sbatch).toBe(
    "--mem=6144M --time=01:41:00",
  );
  const parts = [
    done,
    { part: 1, state: "running", fraction: 0.5, secondsLeft: 500 },
    { part: 2, state: "waiting", fraction: 0 },
  ];
  expect(secondsLeftOf(parts, { shares: [{ work: 1 }, { work: 1 }, { work: 2 }] })).toBe(2500);
});

test("hundreds of parts that fare alike take one line, and the others keep theirs", () => {
  const timedOut = { state: "failed", cause: "time-out", reason: "it ran out of time" };
  const kinds = { 7: { state: "failed", cause: "error", reason: "a chunk is damaged" }, 8: { state: "running" } };
  const parts = Array.from({ length: 500 }, (_, part) => ({
    part,
    fraction: 0,
    ...(kinds[part] ?? (part < 100 ? { state: "done" } : timedOut)),
  }));
  const status = { output: "o.zarr", state: "running", fraction: 0, tasks: { done: 0, total: 1 }, files: 0, bytes: 0 };
  expect(
    jobStatusText({ ...status, parts })
      .split("\n\n")[1]
      .replace(/ +/g, " ")
      .split("\n ")
      .slice(1),
  ).toEqual([
    "7 failed 0% a chunk is damaged",
    "8 running 0%",
    "done 0-6,9-99",
    "failed 100-499 (part 100: it ran out of time)",
  ]);
});

test("an estimate prices decoding apart, and stays in proportion where the samples hit no stored chunk", () => {
  const scale = { workFactor: 1000, inputBytes: 1e11, decodes: 1 };
  const [cold, warm] = [
    { seconds: 3, decodedBytes: 4e8 },
    { seconds: 1, decodedBytes: 0 },
  ];
  expect(secondsOf(cold, warm, scale)).toBeCloseTo(1000 + 500);
  expect(secondsOf({ ...cold, decodedBytes: 0 }, warm, scale)).toBe(3000);
});
