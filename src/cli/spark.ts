// Runs one of BigStitcher-Spark's commands, and prints its report.

import { formatBytes, formatCount, formatDuration, formatVector } from "../base/format.js";
import { type Report, readCall } from "../bigstitcher/call.js";
import type { SparkCommand } from "../bigstitcher/names.js";
import type { OutputSummary } from "../bigstitcher/steps/command.js";
import { Reporter } from "./reporter.js";
import { displayPath, table } from "./reports.js";

type VolumeReport = Extract<Report, OutputSummary>;

function headline({ command, dryRun, alreadyFinished, output, storage, part }: VolumeReport): string {
  if (dryRun) return `This dry run wrote nothing. It would write ${displayPath(output)} (${storage})`;
  if (!alreadyFinished)
    return `Wrote ${part === undefined ? "" : `part ${part} of `}${displayPath(output)} (${storage})`;
  const again = command === "resave" ? "" : " --overwrite does it again.";
  return `${displayPath(output)} is already finished, so there is nothing to do.${again}`;
}

function reportText(report: Report): string {
  if ("levels" in report) return volumeReportText(report);
  const xml = displayPath(report.xml);
  return report.change
    ? `${xml}: ${report.change}`
    : `This dry run wrote nothing. It would change ${formatCount(report.views, "view")} in ${xml}`;
}

function volumeReportText(report: VolumeReport): string {
  const { volumes, dataType, levels, files, bytes = 0, xml, seconds, peakMemoryBytes, next } = report;
  const inFiles = report.storage === "HDF5" ? "" : ` in ${formatCount(files ?? 0, "file")}`;
  const rows = table([
    ["volumes", `${volumes} of ${dataType}${volumes > 1 ? ", the first:" : ""}`],
    ...levels.map(({ dataset, size }) => ["", `${dataset}  ${formatVector(size)}`] as const),
    ["XML", xml && displayPath(xml)],
    ["stored", files ? `${formatBytes(bytes)}${inFiles}` : undefined],
    ["took", `${formatDuration(seconds)}, peak memory ${formatBytes(peakMemoryBytes)}`],
  ]);
  return [headline(report), ...rows, ...(next && !report.alreadyFinished ? [next] : [])].join("\n");
}

export async function runSparkCommand(
  command: SparkCommand,
  args: readonly string[],
  signal: AbortSignal,
): Promise<void> {
  const call = await readCall(command, args);
  if (typeof call === "string") return void process.stdout.write(`${call}\n`);
  const reporter = new Reporter({ flags: { json: call.json, quiet: call.quiet } }, signal);
  const report = await reporter.follow(call.run);
  reporter.notice(reportText(report));
  reporter.printJson(report);
}
