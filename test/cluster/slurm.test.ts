import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { fuse } from "../../src/index.js";
import { runCli } from "../support/cli.js";
import { SMALL_TASKS, voxelsOf, writeMosaic } from "../support/jobs.js";
import { save, scratchFolders } from "../support/scratch.js";
import { hasSlurm, type Slurm, startSlurm } from "../support/slurm.js";

const newFolder = scratchFolders();
const xml = writeMosaic(newFolder());

test("a dry run prints the scripts, and needs neither Slurm nor an output", () => {
  const folder = newFolder();
  const args = ["submit", xml, "-o", "it's $HOME.zarr", ...SMALL_TASKS, "--parts", 5, "--max-running", 2, "--dry-run"];
  const { status, stdout } = runCli([...args, "--", "--partition=long", "--mem=1G"], {
    cwd: folder,
    env: { PATH: folder },
  });
  expect(status).toBe(0);
  expect(stdout).toContain("#SBATCH --array=0-4%2\n");
  expect(stdout).toMatch(/#SBATCH --time=00:\d\d:00\n/);
  expect(stdout).toContain(`work '${folder}/it'\\''s $HOME.zarr' --part "$SLURM_ARRAY_TASK_ID"`);
  expect(stdout).toContain("--partition=long --mem=1G --dependency=afterany:ARRAY1");
  expect(stdout).not.toContain("#SBATCH --mem");
  const real = runCli(args.slice(0, -1), { cwd: folder, env: { PATH: folder } });
  expect(real).toMatchObject({ status: 2, stderr: expect.stringContaining("sbatch was not found") });
  expect(readdirSync(folder)).toEqual([]);
});

describe.skipIf(!hasSlurm)("on a real Slurm", { timeout: 400_000 }, () => {
  let slurm: Slurm;
  let expected: string[];
  beforeAll(async () => {
    const single = join(newFolder(), "single.zarr");
    await fuse({ input: xml, output: single, block: 64, levels: 4 });
    expected = await voxelsOf(single);
    slurm = await startSlurm();
  }, 300_000);
  afterAll(() => slurm?.stop(), 300_000);
  const json = (command: string, ...args: (string | number)[]) => {
    const { status, stdout, stderr } = runCli([command, "--json", ...args], { env: slurm.env, cwd: dirname(xml) });
    return { exit: status, stderr, ...JSON.parse(stdout) };
  };

  test("a job with a cancelled task is submitted again, and equals a single run", async () => {
    const output = join(newFolder(), `a b'c"$(touch x) %j;.zarr`);
    const submit = (...more: string[]) =>
      json("submit", xml, "-o", output, ...SMALL_TASKS, "--parts", 4, "--workers", 1, ...more);
    const first = submit("--", "--hold");
    // MaxArraySize is 3.
    expect(first.steps.map(({ array }) => array)).toEqual([
      { offset: 0, indices: [0, 1, 2] },
      { offset: 3, indices: [0] },
      undefined,
    ]);
    const [low, high, finish] = first.steps.map(({ job }) => job);
    const asked = slurm.run("squeue", "--noheader", `--jobs=${high}`, "--format=%m %l %C");
    expect(asked).toEqual([`${first.request.memoryBytes / 2 ** 20}M 6:00 1`]);
    expect(json("status", output)).toMatchObject({ state: "waiting" });
    slurm.run("scancel", `${low}_1`);
    for (const job of [`${low}_0`, `${low}_2`, high, finish]) slurm.run("scontrol", "release", job);
    await slurm.idle();

    const status = json("status", output);
    expect(status).toMatchObject({ state: "failed", rerun: "1" });
    expect(status.parts.map(({ state, cause }) => cause ?? state)).toEqual(["done", "cancelled", "done", "done"]);
    expect(readFileSync(join(first.logs, `slurm-${finish}.log`), "utf8")).toContain("--array=1\n");
    expect(existsSync(join(output, "zarr.json"))).toBe(false);

    expect(submit("--wait")).toMatchObject({ exit: 0, submittedParts: "1", status: { state: "finished" } });
    expect(await voxelsOf(output)).toEqual(expected);
    expect(existsSync(join(dirname(xml), "x"))).toBe(false);
    await slurm.idle();
    expect(submit()).toMatchObject({ exit: 0, alreadyFinished: true });
  });

  test("a failed part shows its error and leaves nothing pending; a part under way is not submitted twice", async () => {
    const broken = writeMosaic(newFolder());
    const chunk = join(dirname(broken), "dataset.n5/setup0/timepoint0/s0/0/0/0");
    save(chunk, readFileSync(chunk).subarray(0, 40));
    const output = join(newFolder(), "back\\slash.zarr");
    const submit = (...more: string[]) => json("submit", broken, "-o", output, "--parts", 1, ...more, "--time=5");
    const [array, finish] = submit("--", "--hold").steps.map(({ job }) => job);
    const again = submit("--");
    expect(again.submittedParts).toBe("");
    expect(slurm.run("squeue", "--noheader", "--format=%A")).not.toContain(finish);
    slurm.run("scontrol", "release", array);
    await slurm.idle();
    const [part] = json("status", output).parts;
    expect(part).toMatchObject({ state: "failed", cause: "error", reason: expect.stringContaining(chunk) });
    expect(readFileSync(part.log, "utf8")).toContain(chunk);
  });

  test("what sbatch refuses is told in its words", () => {
    const refused = json("submit", xml, "-o", join(newFolder(), "o.zarr"), "--parts", 2, "--", "-t5", "-p", "none");
    expect(refused).toMatchObject({
      exit: 1,
      error: { code: "SUBMIT_FAILED", message: expect.stringMatching(/invalid partition/i) },
    });
  });
});
