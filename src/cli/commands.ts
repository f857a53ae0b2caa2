import { join } from "node:path";
import { shellWord } from "../base/format.js";
import { mapConcurrent } from "../base/map-concurrent.js";
import { jobNameOf } from "../jobs/state/paths.js";
import { type FuseOptions, parseOptions } from "../options/options.js";
import { defaultOutput } from "../output/formats/choice.js";
import { listJobPaths, resolveOutputName } from "../output/state/locate.js";
import { withAccess } from "../storage/store/access.js";
import { jobOptions } from "./flags.js";
import type { ParsedCommand } from "./parse.js";
import { printResult, Reporter } from "./reporter.js";
import { planText, registrationText, summaryText, verificationText } from "./reports.js";
import type { CommandName } from "./syntax.js";

/** A command returns its exit status. Each loads only the code that it needs. */
type Command = (call: ParsedCommand, signal: AbortSignal) => Promise<number>;

const WRITE_TO_THEIR_PATH: readonly string[] = ["work", "finish"];

async function fuseAndReport(call: ParsedCommand, options: FuseOptions, signal: AbortSignal): Promise<number> {
  const { fuseIn } = await import("../workflow/fuse.js");
  const reporter = new Reporter(call, signal);
  const result = await reporter.follow((context) =>
    fuseIn(context, options, (registered) => reporter.summarize(registrationText(registered), [registered])),
  );
  reporter.summarize(summaryText(result), [result]);
  reporter.printJson(result);
  return 0;
}

const cluster = (): Promise<typeof import("./cluster.js")> => import("./cluster.js");

const COMMANDS: Readonly<Record<CommandName, Command>> = {
  fuse: (call, signal) => fuseAndReport(call, { ...jobOptions(call.flags), input: call.path }, signal),

  register: async (call, signal) => (await import("./register.js")).runRegister(call, signal),

  async demo(call, signal) {
    const folder = call.path ?? "volfuse-demo";
    const asked: FuseOptions = jobOptions(call.flags);
    const { writeDemo } = await import("./demo/dataset.js");
    const output = asked.output ?? join(folder, defaultOutput(asked.format));
    const options = {
      register: true,
      ...asked,
      output,
      preview: asked.preview ?? join(folder, "preview.png"),
    };
    const input = await writeDemo(folder, options, signal);
    const command = ["fuse", input, ...(options.register ? ["--register"] : []), "-o", output].map(shellWord).join(" ");
    if (!call.flags.quiet)
      process.stderr.write(
        `Wrote a synthetic specimen as ${input}. Its tiles are misplaced, as by a real stage.\nRunning: ${command}\n`,
      );
    return fuseAndReport(call, { ...options, input }, signal);
  },

  async info(call, signal) {
    const [{ describeDataset }, { infoText }] = [await import("../loader/info.js"), await import("./info.js")];
    const options = parseOptions(jobOptions(call.flags));
    printResult(call, await describeDataset(call.path ?? "dataset.xml", { ...options, signal }), infoText);
    return 0;
  },

  async plan(call, signal) {
    if (call.flags.measure || call.flags["part-time"]) return (await cluster()).measurePlan(call, signal);
    const { reportPlan } = await import("../fusion/plan/report.js");
    const { resolveSettings } = await import("../fusion/plan/settings.js");
    const { withEarlierRegistration } = await import("../workflow/fuse.js");
    const settings = resolveSettings({ ...jobOptions(call.flags), input: call.path }, new Reporter(call, signal));
    printResult(call, await reportPlan(await withEarlierRegistration(settings)), planText);
    return 0;
  },

  submit: async (call, signal) => (await cluster()).runSubmit(call, signal),
  init: async (call, signal) => (await cluster()).runInit(call, signal),
  work: async (call, signal) => (await cluster()).runWork(call, signal),
  finish: async (call, signal) => (await cluster()).runFinish(call, signal),
  status: async (call) => (await cluster()).runStatus(call),

  async verify(call, signal) {
    const { verify } = await import("../output/state/verify.js");
    const allPaths = await listJobPaths(await resolveOutputName(call.path ?? defaultOutput()));
    const jobs = await mapConcurrent(
      allPaths,
      async (paths) => ({ name: jobNameOf(paths), ...(await verify(paths, signal)) }),
      1,
    );
    const ok = jobs.every((job) => job.ok);
    const text = (): string => jobs.map(verificationText).join("\n");
    if (!ok || !call.flags.quiet || call.flags.json)
      printResult(call, jobs.length === 1 ? jobs[0] : { ok, jobs }, text);
    return ok ? 0 : 1;
  },

  view: async (call, signal) => (await import("./view.js")).runViewer(call, signal),
};

export function runCommand(call: ParsedCommand, signal: AbortSignal): Promise<number> {
  const { command, path, flags } = call;
  const output = WRITE_TO_THEIR_PATH.includes(command) ? path : ([flags.output].flat().at(-1) as string | undefined);
  return withAccess({ anonymous: flags.anonymous === true, output }, () => COMMANDS[command](call, signal));
}
