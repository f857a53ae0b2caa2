// The commands for a job in parts.

import { setTimeout as sleep } from "node:timers/promises";
import { badOption } from "../base/errors.js";
import { checkParts, finishJob } from "../cluster/parts/finish.js";
import { findTable, initJob } from "../cluster/parts/init.js";
import { measure } from "../cluster/parts/measure.js";
import { partFromScheduler } from "../cluster/parts/scheduler.js";
import { finishWarnings, MAX_PARTS, partsWithin, USUAL_CORES } from "../cluster/parts/sizing.js";
import { workPart } from "../cluster/parts/work.js";
import { type JobStatus, readJobStatus } from "../cluster/status.js";
import { dryRun, planSubmission, submit } from "../cluster/submit.js";
import type { Plan } from "../fusion/plan/plan.js";
import { planFusion } from "../fusion/plan/plan-fusion.js";
import { type FusionResult, planOf, warningsOf } from "../fusion/plan/report.js";
import { planResources } from "../fusion/plan/resources.js";
import { resolveSettings, type Settings } from "../fusion/plan/settings.js";
import { createContext, type RunContext } from "../jobs/context.js";
import { markNothingWritten } from "../jobs/failures.js";
import { RetainedMemory } from "../jobs/retained-memory.js";
import { type JobPaths, jobNameOf } from "../jobs/state/paths.js";
import { parseOptions } from "../options/options.js";
import { duration, wholeNumber } from "../options/parsers.js";
import { defaultOutput } from "../output/formats/choice.js";
import { findJobPaths, listJobPaths, resolveOutputName } from "../output/state/locate.js";
import { kindAt } from "../storage/io/read.js";
import { registerFirst, withEarlierRegistration } from "../workflow/fuse.js";
import { estimateText, initText, jobStatusText, partText, scriptsText, submittedText } from "./cluster-reports.js";
import { jobOptions } from "./flags.js";
import { flagValue, type ParsedCommand } from "./parse.js";
import { showRegistration } from "./register.js";
import { printResult, Reporter } from "./reporter.js";
import { displayPath, planText, summaryText, volumesText } from "./reports.js";
import { catchInterrupt } from "./signals.js";

/** `--wait` asks Slurm often at first, for short jobs, and then ever more rarely. */
const [FIRST_POLL_MS, RAREST_POLL_MS] = [1000, 30_000];

function cutOptions(call: ParsedCommand): { parts?: number; partSeconds?: number } {
  const [parts, partSeconds] = [
    flagValue(call, "parts", wholeNumber(1, MAX_PARTS)),
    flagValue(call, "part-time", duration),
  ];
  if (parts && partSeconds)
    throw badOption("--part-time chooses the number of parts, and so does --parts. Give only one of them.");
  return { parts, partSeconds };
}

function settingsOf(call: ParsedCommand, context: RunContext): Settings {
  return resolveSettings({ ...jobOptions(call.flags), input: call.path }, context);
}

/** Registers the input first, if the call asks for that. */
async function planJob(call: ParsedCommand, reporter: Reporter): Promise<Plan> {
  const stated = await markNothingWritten(reporter.signal, async () => settingsOf(call, reporter));
  const settings = await reporter.follow(() => registerFirst(stated, (result) => showRegistration(reporter, result)));
  return markNothingWritten(reporter.signal, () => reporter.follow(() => planFusion(settings)));
}

const outputOfCall = ({ path = defaultOutput() }: ParsedCommand): Promise<string> => resolveOutputName(path);

function reportFinished(reporter: Reporter, output: string): number {
  reporter.notice(`${displayPath(output)} is already finished, so there is nothing to do.`);
  reporter.printJson({ output, alreadyFinished: true });
  return 0;
}

/** Shows the warnings that hold on any node, and not those about the memory of this one. */
function warn(reporter: Reporter, plan: Plan): void {
  for (const warning of [...warningsOf(plan), ...finishWarnings(plan.stored.job)]) reporter.warn(warning);
}

export async function measurePlan(call: ParsedCommand, signal: AbortSignal): Promise<number> {
  const { partSeconds } = cutOptions(call);
  const plan = await planFusion(await withEarlierRegistration(settingsOf(call, createContext({ signal }))));
  catchInterrupt();
  const [report, estimate] = [planOf(plan), await measure(plan)];
  const cores = plan.settings.options.workers ?? USUAL_CORES;
  const parts = partSeconds && partsWithin(partSeconds, estimate, cores);
  const { coreSeconds, ...rest } = estimate;
  const result = { ...report, coreSeconds, coreHours: coreSeconds / 3600, ...rest, parts };
  const advice = parts && `${parts} of ${cores} cores each, for --part-time ${call.flags["part-time"]}`;
  printResult(call, result, () =>
    planText(report, [
      ["measured", estimateText(estimate)],
      ["parts", advice || undefined],
    ]),
  );
  return 0;
}

export async function runInit(call: ParsedCommand, signal: AbortSignal): Promise<number> {
  const reporter = new Reporter(call, signal);
  const cut = await markNothingWritten(signal, async () => {
    const { parts, partSeconds } = cutOptions(call);
    if (parts || partSeconds) return { parts, partSeconds };
    throw badOption("init needs the number of parts. Give --parts N, or --part-time such as 4h.");
  });
  const plan = await planJob(call, reporter);
  const parts = await markNothingWritten(signal, async () => {
    const { workers = USUAL_CORES, maxMemory } = plan.settings.options;
    // A limit that no part could work with is refused now, and not in every part.
    if (maxMemory) planResources(plan, { machine: { cores: 1, availableBytes: maxMemory } });
    const known = cut.parts ?? (await findTable(plan))?.parts;
    return known ?? partsWithin(cut.partSeconds ?? 0, await measure(plan), workers);
  });
  const { output } = plan.settings;
  warn(reporter, plan);
  const table = await initJob(plan, { parts });
  if (!table) return reportFinished(reporter, output);
  reporter.notice(initText(output, table));
  reporter.printJson({ output, parts, partsWithWork: table.shares.length, work: table.shares.map(({ work }) => work) });
  return 0;
}

export async function runWork(call: ParsedCommand, signal: AbortSignal): Promise<number> {
  const reporter = new Reporter(call, signal);
  const result = await reporter.follow(async (context) => {
    const { paths, choice, options } = await markNothingWritten(signal, async () => ({
      choice: flagValue(call, "part", wholeNumber(0, MAX_PARTS - 1)) ?? partFromScheduler(process.env),
      options: parseOptions(jobOptions(call.flags)),
      paths: await findJobPaths(await outputOfCall(call)),
    }));
    return workPart(paths, choice, options, context);
  });
  reporter.notice(partText(result));
  reporter.printJson(result);
  return 0;
}

export async function runFinish(call: ParsedCommand, signal: AbortSignal): Promise<number> {
  const reporter = new Reporter(call, signal);
  const output = await markNothingWritten(signal, () => outputOfCall(call));
  const results = await reporter.follow(async (context) => {
    const { allPaths, options } = await markNothingWritten(signal, async () => ({
      options: parseOptions(jobOptions(call.flags)),
      allPaths: await listJobPaths(output),
    }));
    const hdf5 = (await kindAt(output)) === "file" ? await import("../bigstitcher/finish.js") : undefined;
    const isNamed = jobNameOf(allPaths[0]) !== undefined;
    // An HDF5 container keeps no state of the jobs that it has taken in.
    if (!isNamed && (await hdf5?.isFilledContainer(output))) return [];
    await checkParts(allPaths);
    const [finished, retained] = [[] as (FusionResult | undefined)[], new RetainedMemory()];
    for (const paths of allPaths) finished.push(await finishJob(paths, options, retained.next(context)));
    if (isNamed) await hdf5?.packJobs(output, allPaths, signal);
    return finished.flatMap((result) => (result ? [{ ...result, output: isNamed ? output : result.output }] : []));
  });
  if (results.length === 0) return reportFinished(reporter, output);
  reporter.summarize(results[0].format === "given" ? volumesText(results) : summaryText(results[0]), results);
  reporter.printJson(results.length === 1 ? results[0] : { jobs: results });
  return 0;
}

export async function runStatus(call: ParsedCommand): Promise<number> {
  const jobs: (JobStatus & { readonly name?: string })[] = [];
  for (const paths of await listJobPaths(await outputOfCall(call)))
    jobs.push({ name: jobNameOf(paths), ...(await readJobStatus(paths)) });
  const texts = jobs.map((job) => `${job.name ? `${job.name} in ` : ""}${jobStatusText(job)}`);
  printResult(call, jobs.length === 1 ? jobs[0] : { jobs }, () => texts.join("\n\n"));
  return 0;
}

/** Follows a submitted job until its last Slurm job has ended. */
async function awaitEnd(paths: JobPaths, output: string, { signal, progress }: RunContext): Promise<JobStatus> {
  for (let pause = FIRST_POLL_MS; ; pause = Math.min(RAREST_POLL_MS, 1.1 * pause)) {
    // The state of a packed output moves as it is finished.
    const status = await readJobStatus(paths).catch(async () => readJobStatus(await findJobPaths(output)));
    const { state, fraction, secondsLeft, parts = [], run, finishJob: finishing } = status;
    if (state === "finished" || finishing?.state === "ended") return status;
    const running = [run, ...parts.filter((part) => part.state === "running")];
    const voxelsPerSecond = running.reduce((sum, one) => sum + (one?.voxelsPerSecond ?? 0), 0);
    const stage = run ? "pyramid" : "fusion";
    progress({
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

export async function runSubmit(call: ParsedCommand, signal: AbortSignal): Promise<number> {
  const reporter = new Reporter(call, signal);
  const isDryRun = call.flags["dry-run"] === true;
  const [options, settings] = await markNothingWritten(signal, async () => {
    const maxRunning = flagValue(call, "max-running", wholeNumber(1, MAX_PARTS));
    return [{ ...cutOptions(call), maxRunning, sbatchArgs: call.passedOn }, settingsOf(call, reporter)] as const;
  });
  if (settings.options.register && (isDryRun || !call.flags["register-here"])) {
    const { submitRegistrationFirst } = await import("./submit-registration.js");
    const status = await submitRegistrationFirst(call, settings, options, reporter);
    if (status === "registered") return runSubmit({ ...call, flags: { ...call.flags, overwrite: false } }, signal);
    if (status !== "needless") return status;
  }
  const plan = await planJob(call, reporter);
  const submitPlan = await markNothingWritten(signal, () => planSubmission(plan, options, isDryRun));
  const { output, paths } = plan.settings;
  if (!submitPlan) return reportFinished(reporter, output);
  warn(reporter, plan);
  if (isDryRun) {
    printResult(call, await dryRun(submitPlan), scriptsText);
    return 0;
  }
  const submitted = await submit(submitPlan);
  if (!call.flags.wait) printResult(call, submitted, submittedText);
  if (!call.flags.wait) return 0;
  if (!call.flags.json) printResult(call, submitted, submittedText);
  const status = await reporter.follow((context) => awaitEnd(paths, output, context));
  printResult(call, { ...submitted, status }, () => jobStatusText(status));
  return status.state === "finished" ? 0 : 1;
}
