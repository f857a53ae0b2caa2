// The commands for a job in parts.

import { setTimeout as sleep } from "node:timers/promises";
import { checkParts, finishJob } from "../cluster/finish.js";
import { findTable, initJob } from "../cluster/init.js";
import { measure } from "../cluster/measure.js";
import { partFromScheduler } from "../cluster/scheduler.js";
import { finishWarnings, MAX_PARTS, partsWithin, USUAL_CORES } from "../cluster/sizing.js";
import { dryRun, propose, submit } from "../cluster/slurm/submit.js";
import { type JobStatus, readJobStatus } from "../cluster/status.js";
import { workPart } from "../cluster/work.js";
import { type FuseResult, refusing } from "../fusion/fuse.js";
import { badOption, duration, type Parser, wholeNumber } from "../fusion/option-values.js";
import { allot, assign, type Workload } from "../fusion/plan/plan.js";
import { planOf, warningsOf } from "../fusion/plan/report.js";
import { Succession } from "../fusion/plan/succession.js";
import { type Given, parseOptions, resolveSettings } from "../fusion/settings.js";
import { findSite, jobNameOf, outputNamed, type Site, sitesIn } from "../fusion/state/site.js";
import { kindAt } from "../storage/store.js";
import { estimateText, initText, jobStatusText, partText, scriptsText, submittedText } from "./cluster-reports.js";
import { DEFAULT_OUTPUT, jobOptions } from "./flags.js";
import { answer, type Listeners, Narrator } from "./narration.js";
import type { Call } from "./parse.js";
import { planText, shown } from "./reports.js";
import { catchInterrupt } from "./signals.js";

/** `--wait` asks Slurm often at first, for short jobs, and then ever more rarely. */
const [FIRST_POLL_MS, RAREST_POLL_MS] = [1000, 30_000];

function flagValue<T>({ flags }: Call, flag: string, parse: Parser<T>): T | undefined {
  return flags[flag] === undefined ? undefined : parse([flags[flag]].flat().at(-1), flag);
}

function cutOptions(call: Call): { parts?: number; partSeconds?: number } {
  const [parts, partSeconds] = [
    flagValue(call, "parts", wholeNumber(1, MAX_PARTS)),
    flagValue(call, "part-time", duration),
  ];
  if (parts && partSeconds)
    throw badOption("--part-time chooses the number of parts, and so does --parts. Give only one of them.");
  return { parts, partSeconds };
}

function planJob(call: Call, listeners: Listeners): Promise<Workload> {
  return assign(resolveSettings({ ...jobOptions(call.flags), input: call.path, ...listeners }));
}

function givenFor(call: Call, listeners: Listeners): Given {
  return parseOptions({ ...jobOptions(call.flags), ...listeners });
}

const outputOfCall = ({ path = DEFAULT_OUTPUT }: Call): Promise<string> => outputNamed(path);

function sayFinished(narrator: Narrator, output: string): number {
  narrator.say(`${shown(output)} is already finished, so there is nothing to do.`);
  narrator.printJson({ output, alreadyFinished: true });
  return 0;
}

/** The warnings that hold on any node, and not only for the memory of this one. */
function warn(narrator: Narrator, workload: Workload): void {
  for (const warning of [...warningsOf(workload), ...finishWarnings(workload.stored.job)])
    narrator.say(`Warning: ${warning}`);
}

export async function measurePlan(call: Call, signal: AbortSignal): Promise<number> {
  const { partSeconds } = cutOptions(call);
  const workload = await planJob(call, { signal });
  catchInterrupt();
  const [report, estimate] = [planOf(workload), await measure(workload)];
  const cores = workload.settings.given.workers ?? USUAL_CORES;
  const parts = partSeconds && partsWithin(partSeconds, estimate, cores);
  const { coreSeconds, ...rest } = estimate;
  const result = { ...report, coreSeconds, coreHours: coreSeconds / 3600, ...rest, parts };
  const advice = parts && `${parts} of ${cores} cores each, for --part-time ${call.flags["part-time"]}`;
  answer(call, result, () =>
    planText(report, [
      ["measured", estimateText(estimate)],
      ["parts", advice || undefined],
    ]),
  );
  return 0;
}

export async function runInit(call: Call, signal: AbortSignal): Promise<number> {
  const narrator = new Narrator(call, signal);
  const { workload, parts } = await refusing(signal, async () => {
    const { parts, partSeconds } = cutOptions(call);
    if (!parts && !partSeconds)
      throw badOption("init needs the number of parts. Give --parts N, or --part-time such as 4h.");
    const workload = await narrator.follow((listeners) => planJob(call, listeners));
    const { workers = USUAL_CORES, maxMemory } = workload.settings.given;
    // A limit that no part could work with is refused now, and not in every part.
    if (maxMemory) allot(workload, { machine: { cores: 1, availableBytes: maxMemory } });
    const known = parts ?? (await findTable(workload))?.parts;
    return { workload, parts: known ?? partsWithin(partSeconds ?? 0, await measure(workload), workers) };
  });
  const { output } = workload.settings;
  warn(narrator, workload);
  const table = await initJob(workload, { parts });
  if (!table) return sayFinished(narrator, output);
  narrator.say(initText(output, table));
  narrator.printJson({ output, parts, partsWithWork: table.shares.length, work: table.shares.map(({ work }) => work) });
  return 0;
}

export async function runWork(call: Call, signal: AbortSignal): Promise<number> {
  const narrator = new Narrator(call, signal);
  const result = await narrator.follow(async (listeners) => {
    const { site, choice, given } = await refusing(signal, async () => ({
      choice: flagValue(call, "part", wholeNumber(0, MAX_PARTS - 1)) ?? partFromScheduler(process.env),
      given: givenFor(call, listeners),
      site: await findSite(await outputOfCall(call)),
    }));
    return workPart(site, choice, given);
  });
  narrator.say(partText(result));
  narrator.printJson(result);
  return 0;
}

export async function runFinish(call: Call, signal: AbortSignal): Promise<number> {
  const narrator = new Narrator(call, signal);
  const output = await refusing(signal, () => outputOfCall(call));
  const results = await narrator.follow(async (listeners) => {
    const { sites, given } = await refusing(signal, async () => ({
      given: givenFor(call, listeners),
      sites: await sitesIn(output),
    }));
    const hdf5 = (await kindAt(output)) === "file" ? await import("../bigstitcher/finish.js") : undefined;
    const isNamed = jobNameOf(sites[0]) !== undefined;
    // An HDF5 container keeps no state of the jobs that it has taken in.
    if (!isNamed && (await hdf5?.isFilledContainer(output))) return [];
    await checkParts(sites);
    const [finished, succession] = [[] as (FuseResult | undefined)[], new Succession()];
    for (const site of sites) finished.push(await finishJob(site, succession.next(given)));
    if (isNamed) await hdf5?.packJobs(output, sites, signal);
    return finished.flatMap((result) => (result ? [{ ...result, output: isNamed ? output : result.output }] : []));
  });
  if (results.length === 0) return sayFinished(narrator, output);
  if (results[0].format === "given") narrator.summarizeVolumes(results);
  else narrator.summarize(results[0]);
  narrator.printJson(results.length === 1 ? results[0] : { jobs: results });
  return 0;
}

export async function runStatus(call: Call): Promise<number> {
  const jobs: (JobStatus & { readonly name?: string })[] = [];
  for (const site of await sitesIn(await outputOfCall(call)))
    jobs.push({ name: jobNameOf(site), ...(await readJobStatus(site)) });
  const texts = jobs.map((job) => `${job.name ? `${job.name} in ` : ""}${jobStatusText(job)}`);
  answer(call, jobs.length === 1 ? jobs[0] : { jobs }, () => texts.join("\n\n"));
  return 0;
}

/** Follows a submitted job until its last Slurm job has ended. */
async function awaitEnd(site: Site, output: string, { signal, onProgress }: Listeners): Promise<JobStatus> {
  for (let pause = FIRST_POLL_MS; ; pause = Math.min(RAREST_POLL_MS, 1.1 * pause)) {
    // The state of a packed output moves as it is finished.
    const status = await readJobStatus(site).catch(async () => readJobStatus(await findSite(output)));
    const { state, fraction, secondsLeft, parts = [], run, finishJob: finishing } = status;
    if (state === "finished" || finishing?.state === "ended") return status;
    const running = [run, ...parts.filter((part) => part.state === "running")];
    const voxelsPerSecond = running.reduce((sum, one) => sum + (one?.voxelsPerSecond ?? 0), 0);
    const stage = run ? "pyramid" : "fusion";
    onProgress?.({
      done: fraction,
      total: 1,
      fraction,
      stage,
      voxelsPerSecond,
      secondsLeft: run?.secondsLeft ?? secondsLeft,
    });
    await sleep(pause, undefined, { signal }).catch(() => signal?.throwIfAborted());
  }
}

export async function runSubmit(call: Call, signal: AbortSignal): Promise<number> {
  const narrator = new Narrator(call, signal);
  const isDryRun = call.flags["dry-run"] === true;
  const { workload, proposal } = await refusing(signal, async () => {
    const maxRunning = flagValue(call, "max-running", wholeNumber(1, MAX_PARTS));
    const options = { ...cutOptions(call), maxRunning, sbatchArgs: call.passedOn };
    const workload = await narrator.follow((listeners) => planJob(call, listeners));
    return { workload, proposal: await propose(workload, options, isDryRun) };
  });
  const { output, site } = workload.settings;
  if (!proposal) return sayFinished(narrator, output);
  warn(narrator, workload);
  if (isDryRun) {
    answer(call, await dryRun(proposal), scriptsText);
    return 0;
  }
  const submitted = await submit(proposal);
  if (!call.flags.wait) answer(call, submitted, submittedText);
  if (!call.flags.wait) return 0;
  if (!call.flags.json) answer(call, submitted, submittedText);
  const status = await narrator.follow((listeners) => awaitEnd(site, output, listeners));
  answer(call, { ...submitted, status }, () => jobStatusText(status));
  return status.state === "finished" ? 0 : 1;
}
