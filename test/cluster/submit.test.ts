// What a real Slurm shows only after minutes, or by chance, is played here by scripts in the place of its programs.
import { chmodSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli } from "../support/cli.js";
import { SMALL_TASKS, writeMosaic } from "../support/jobs.js";
import { save, scratchFolders } from "../support/scratch.js";

const newFolder = scratchFolders();
const xml = writeMosaic(newFolder());

/** Jobs are numbered from 1. `squeue` prints what it is told to, and fails until then. */
function coarseFallback() {
  const folder = newFolder();
  const [count, queue, output] = ["count", "queue", "fused.zarr"].map((name) => join(folder, name));
  const program = (name: string, text: string) => chmodSync(save(join(folder, name), `#!/bin/sh\n${text}\n`), 0o755);
  save(count, "0\n");
  program("sbatch", `[ "$1" = --version ] && exit; read n <'${count}'; echo $((n + 1)) >'${count}'; echo $((n + 1))`);
  program("squeue", `while read line; do echo "$line"; done <'${queue}'`);
  const call = (...args: (string | number)[]) => runCli(args, { env: { PATH: folder } });
  return {
    output,
    call,
    submitted: () => Number(readFileSync(count, "utf8")),
    tell: (...lines: string[]) => save(queue, lines.map((line) => `${line}|None\n`).join("")),
    hush: () => rmSync(queue),
    submit: (...more: string[]) =>
      JSON.parse(call("submit", xml, "-o", output, ...SMALL_TASKS, "--parts=1", "--json", ...more).stdout),
    status: () => JSON.parse(call("status", output, "--json").stdout),
  };
}

const asked = ({ steps }, option: string): string[] =>
  steps.map(({ script }) => new RegExp(`--${option}=(.*)`).exec(script)?.[1]);

test("a finish is not taken for ended while Slurm is silent, is left alone at work, and gets what it ran out of", () => {
  const { output, call, submit, status, tell, hush, submitted } = coarseFallback();
  const first = submit();
  expect(call("work", output, "--part=0").status).toBe(0);
  tell("2|RUNNING");
  expect(submit().steps).toMatchObject([{ job: "2" }]);
  expect(submitted()).toBe(2);
  hush();
  expect(status().finishJob).toMatchObject({ job: "2", state: "unknown" });

  tell("2|TIMEOUT");
  expect(call("status", output).stdout).toMatch(/job 2 was ended: time-out\n.*slurm-2\.log/);
  const second = submit();
  expect([asked(first, "time")[1], ...asked(second, "time")]).toEqual(["00:06:00", "00:11:00"]);
  tell("3|OUT_OF_MEMORY");
  expect(asked(submit("--", "--time=5"), "mem")).toEqual([`${2 * Number.parseInt(asked(second, "mem")[0], 10)}M`]);
});

test("a part that is killed before it can leave a note gets more memory than it was granted", () => {
  const { submit, status, tell } = coarseFallback();
  const { memoryBytes } = submit("--", "--time=5").request;
  tell("1_0|OUT_OF_MEMORY");
  expect(status().parts).toMatchObject([{ state: "failed", cause: "memory" }]);
  expect(submit("--", "--time=5").request.memoryBytes).toBeGreaterThanOrEqual(1.5 * memoryBytes);
});
