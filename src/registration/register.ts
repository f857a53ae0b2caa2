// Registers a dataset, and saves the result as an XML with a report.

import { badOption } from "../base/errors.js";
import { formatCount, quote } from "../base/format.js";
import { sumOf } from "../base/math.js";
import type { RunContext } from "../jobs/context.js";
import { markNothingWritten } from "../jobs/failures.js";
import type { JobPaths } from "../jobs/state/paths.js";
import { readStatedCatalog } from "../loader/read-catalog.js";
import {
  type Options,
  parseOptions,
  REGISTER_OPTIONS,
  type RegisterOptions,
  splitListeners,
  type TypedOptions,
} from "../options/options.js";
import {
  guardFolder,
  guardInputs,
  guardMemoryLog,
  guardReplacing,
  inputsOf,
  outputExists,
} from "../output/state/guard.js";
import { saveXml } from "../output/xml/editor.js";
import { peakMemoryBytes } from "../runtime/peak-memory.js";
import { kindAt, readHead } from "../storage/io/read.js";
import { replaceFile } from "../storage/io/write.js";
import { withAccess } from "../storage/store/access.js";
import { absolute, displayLocation, folderOf, nameOf } from "../storage/store/location.js";
import { align, measurePart } from "./job/align.js";
import { planRegistration, type RegistrationPlan } from "./job/plan.js";
import { registrationPathsOf, runRegistrationJob, runWholeRegistration } from "./job/run.js";
import { readRegisteredXml, registeredXmlText } from "./result/registered-xml.js";
import { REPORT_MARK, reportHtml } from "./result/report.js";
import { drawWorstSeams } from "./result/seams.js";
import { isFailure, nothingLinks, type RegistrationSummary, summarizeAlignment } from "./result/summary.js";
import type { Measurer } from "./tiles/measurer.js";

export interface RegisterResult extends RegistrationSummary {
  /** The registered XML. */
  readonly output: string;
  readonly report: string;
  /** True if the XML was there from an earlier run. */
  readonly alreadyFinished: boolean;
  readonly seconds: number;
  readonly peakMemoryBytes: number;
}

/** A registration that has been checked, and has written nothing yet. */
export interface PreparedRegistration {
  readonly plan: RegistrationPlan;
  readonly paths: JobPaths;
  readonly report: string;
  /** The result of an earlier run, if that still holds. */
  readonly finished?: RegistrationSummary;
}

function checkName(path: string, flag: string, suffix: RegExp, example: string): string {
  if (!suffix.test(path)) throw badOption(`${flag} must name a file such as ${example}, found ${quote(path)}.`);
  return absolute(path);
}

/** Refuses to replace what the same registration did not write, and returns what it did. */
async function findEarlier(
  plan: RegistrationPlan,
  xml: string,
  report: string,
  { notice }: RunContext,
): Promise<RegistrationSummary | undefined> {
  const { overwrite } = plan.options;
  await guardInputs([xml, report], inputsOf(plan.catalog));
  for (const file of [xml, report]) {
    guardFolder(folderOf(file));
    if ((await kindAt(file)) === "folder") throw outputExists(file, "it is a folder");
  }
  const [earlier, head] = [await readRegisteredXml(xml), await readHead(report)];
  if (head?.length && !head.includes(REPORT_MARK))
    guardReplacing(report, "it is not a report that fuse wrote", { overwrite, advice: "Give --report another name" });
  if (!earlier || overwrite) return undefined;
  if (earlier.record?.request !== plan.request)
    guardReplacing(
      xml,
      earlier.record
        ? "it is a registration of other views, or with other options"
        : "it is not a registration that fuse wrote",
      { overwrite },
    );
  if (earlier.record?.stamp === plan.stamp) return head ? earlier.record.summary : undefined;
  notice(`The input has been saved anew since ${nameOf(xml)} was made, so it is registered again.`);
  return undefined;
}

/** `xml` is where the registered dataset goes. */
export function prepareRegistration(options: Options, xml: string, context: RunContext): Promise<PreparedRegistration> {
  return markNothingWritten(context.signal, async () => {
    const output = checkName(xml, "-o", /\.xml$/i, "registered.xml");
    const report = checkName(
      options.report ?? output.replace(/\.xml$/i, ".html"),
      "--report",
      /\.html?$/i,
      "report.html",
    );
    const catalog = await readStatedCatalog(options.input ?? "dataset.xml", options);
    for (const notice of catalog.notices) context.notice(notice);
    const plan = await planRegistration(catalog, options, context.signal);
    await guardMemoryLog(options.memoryLog);
    return {
      plan,
      paths: registrationPathsOf(output),
      report,
      finished: await findEarlier(plan, output, report, context),
    };
  });
}

async function measureAndSave(
  { plan, paths, report }: PreparedRegistration,
  context: RunContext,
): Promise<RegistrationSummary> {
  const tiles = sumOf(plan.first.mosaics, ({ length }) => length);
  context.notice(`Registering ${formatCount(tiles, plan.method === "points" ? "stack" : "tile")}.`);
  return runWholeRegistration(
    {
      plan,
      paths,
      async measure(measurer, expect) {
        const alignment = await align(plan, measurer, expect);
        return { alignment, seams: await drawWorstSeams(alignment, measurer) };
      },
      async conclude({ alignment, seams }) {
        const summary = summarizeAlignment(alignment, plan.options);
        if (isFailure(alignment, summary)) return nothingLinks(alignment, plan.options);
        await replaceFile(report, reportHtml(alignment, summary, seams));
        // The XML comes last, since it says that the job is finished.
        await saveXml(
          paths.output,
          await registeredXmlText(plan, alignment, summary, paths.output),
          plan.catalog.listed && plan.catalog.path,
        );
        return summary;
      },
    },
    context,
  );
}

export async function runRegistration(prepared: PreparedRegistration, context: RunContext): Promise<RegisterResult> {
  const began = performance.now();
  const { plan, paths, report, finished } = prepared;
  const summary = finished ?? (await measureAndSave(prepared, context));
  return {
    output: displayLocation(paths.output),
    report: displayLocation(report),
    ...summary,
    warnings: [...plan.catalog.warnings, ...summary.warnings],
    alreadyFinished: finished !== undefined,
    seconds: (performance.now() - began) / 1000,
    peakMemoryBytes: peakMemoryBytes(),
  };
}

/** Measures one share of the pairs, and returns how many those are. A run without parts then solves and saves. */
export async function runRegistrationPart(
  { plan, paths, finished }: PreparedRegistration,
  part: number,
  parts: number,
  context: RunContext,
): Promise<number> {
  if (finished) return 0;
  const measure = (measurer: Measurer, expect: (voxels: number) => void): Promise<number> =>
    measurePart(plan, part, parts, measurer, expect);
  return runRegistrationJob({ plan, paths, part, measure, conclude: async (pairs) => pairs }, context);
}

export async function prepareFromTyped(typed: TypedOptions, context: RunContext): Promise<PreparedRegistration> {
  const options = await markNothingWritten(context.signal, async () => parseOptions(typed, REGISTER_OPTIONS));
  return prepareRegistration(options, options.output ?? "registered.xml", context);
}

/**
 * Aligns the tiles and angles of a dataset, and saves it with its new transforms, or continues such a job.
 * It rejects with a FuseError, whose `refused` is true if nothing was written.
 */
export async function register(options: RegisterOptions = {}): Promise<RegisterResult> {
  const [typed, context] = await markNothingWritten(undefined, async () => splitListeners(options));
  return withAccess(typed, async () => runRegistration(await prepareFromTyped(typed, context), context));
}
