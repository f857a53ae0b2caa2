// Formats parts and submissions as text.
import { formatBytes, formatCount, formatDuration, formatNumber, formatRanges, shellWord } from "../base/format.js";
import { groupBy } from "../base/group-by.js";
import type { FinishJob } from "../cluster/finish-job.js";
import type { Estimate } from "../cluster/parts/measure.js";
import type { Table } from "../cluster/parts/table.js";
import type { PartResult } from "../cluster/parts/work.js";
import type { PartStatus } from "../cluster/parts-status.js";
import { formatTimeLimit } from "../cluster/slurm/commands.js";
import type { JobStatus } from "../cluster/status.js";
import type { Submitted } from "../cluster/submit.js";
import { formatRate } from "./progress.js";
import { displayPath, type Row, statusText, table } from "./reports.js";

/** In a job with more parts than this, parts in the same state share a line, unless they are few. */
const [LISTED_PARTS, LISTED_ALIKE] = [40, 3];

export function estimateText({ coreSeconds, storedBytes, sampledBlocks }: Estimate): string {
  const time =
    coreSeconds < 360 ? `${coreSeconds.toPrecision(3)} core-seconds` : `${(coreSeconds / 3600).toFixed(1)} core-hours`;
  return `about ${time} and ${formatBytes(storedBytes)} stored, from ${formatCount(sampledBlocks, "block")}`;
}

export function initText(output: string, { parts, shares }: Table): string {
  const name = shellWord(displayPath(output));
  const idle = parts > shares.length ? ` Only ${formatNumber(shares.length)} of them have work.` : "";
  const next = `Run \`fuse work ${name} --part K\` for K from 0 to ${parts - 1}, then \`fuse finish ${name}\`.`;
  return `${displayPath(output)} is cut into ${formatCount(parts, "part")}.${idle}\n${next}`;
}

export function partText({ part, tasks, seconds, voxelsPerSecond, peakMemoryBytes }: PartResult): string {
  if (tasks.resumed === tasks.total) return `Part ${part} has nothing left to do.`;
  const pace = `${formatDuration(seconds)}, ${formatRate(voxelsPerSecond)}, peak memory ${formatBytes(peakMemoryBytes)}`;
  return `Part ${part} is done: ${formatCount(tasks.total - tasks.resumed, "task")} in ${pace}.`;
}

export function submittedText({ output, parts, submittedParts, estimate, request, logs, steps }: Submitted): string {
  const { cores, memoryBytes, seconds } = request;
  const asked = [
    formatCount(cores, "core"),
    memoryBytes && formatBytes(memoryBytes),
    seconds && formatTimeLimit(seconds),
  ];
  const ids = (isArray: boolean): string =>
    steps.flatMap(({ array, job }) => ((array !== undefined) === isArray ? [job] : [])).join(", ");
  const rows: Row[] = [
    ["measured", estimate && estimateText(estimate)],
    ["parts", submittedParts ? `${submittedParts} of ${parts}, as job ${ids(true)}` : "all are done or under way"],
    ["each asks", asked.filter(Boolean).join(", ")],
    ["finish", `job ${ids(false)}`],
    ["logs", displayPath(logs)],
    ["follow", `fuse status ${shellWord(displayPath(output))}`],
  ];
  return [`Submitted ${displayPath(output)}`, ...table(rows)].join("\n");
}

export function scriptsText({ steps }: Submitted): string {
  const texts = steps.map(({ array, args, script }, i) => {
    const name = array ? `ARRAY${i + 1}: the parts` : "The finish";
    return `# ${name}\nsbatch ${args.map(shellWord).join(" ")} <<'END OF SCRIPT'\n${script}END OF SCRIPT`;
  });
  return texts.join("\n\n");
}

function columns(rows: readonly (readonly string[])[]): string[] {
  const widths = rows[0].map((_, i) => rows.reduce((most, row) => Math.max(most, row[i].length), 0));
  return rows.map((row) => `  ${row.map((cell, i) => cell.padEnd(widths[i])).join("  ")}`.trimEnd());
}

function remarkOn({ reason, silentSince, secondsLeft, state, seconds }: PartStatus): string {
  if (silentSince) return `since ${silentSince}`;
  if (secondsLeft !== undefined) return `${formatDuration(secondsLeft)} left`;
  return reason ?? (state === "done" && seconds !== undefined ? `in ${formatDuration(seconds)}` : "");
}

/** Parts with the same key share a line. A running part always has its own. */
function kindOf({ part, state, cause, reason }: PartStatus): string {
  return [state, state === "running" ? part : cause === "error" ? reason : cause].join(" ");
}

/** Groups the parts that share a line. */
function groupAlikeParts(parts: readonly PartStatus[]): PartStatus[][] {
  const kinds = groupBy(parts.length > LISTED_PARTS ? parts : [], kindOf);
  return [...kinds.values()].filter(({ length }) => length > LISTED_ALIKE);
}

function partLines(parts: readonly PartStatus[]): string[] {
  const crowds = groupAlikeParts(parts);
  const isFolded = new Set(crowds.flat());
  const rows = parts.flatMap((status) => {
    const { part, state, fraction, host = "", voxelsPerSecond: rate, peakMemoryBytes: peak } = status;
    const figures = [
      `${Math.floor(100 * fraction)}%`,
      host,
      rate ? formatRate(rate) : "",
      peak ? formatBytes(peak) : "",
    ];
    return isFolded.has(status) ? [] : [[String(part), state, ...figures, remarkOn(status)]];
  });
  const folded = crowds.map((crowd): Row => {
    const [{ part: first, state }] = crowd;
    const example = ["failed", "silent"].includes(state) ? ` (part ${first}: ${remarkOn(crowd[0])})` : "";
    return [state, formatRanges(crowd.map(({ part }) => part)) + example];
  });
  const head = ["part", "state", "done", "host", "rate", "peak", ""];
  return [...(rows.length > 0 ? columns([head, ...rows]) : []), ...table(folded)];
}

/** Returns the log that explains a failure. A job that was cancelled in the queue has none. */
function logToRead({ parts = [], finishJob: finish }: JobStatus): string | undefined {
  const part = parts.find(
    ({ state, cause, host, log }) => state === "failed" && log && (host || cause !== "cancelled"),
  );
  const hasRun = finish?.state === "ended" && (finish.lastLine || finish.cause !== "cancelled");
  return part?.log ?? (hasRun ? finish.log : undefined);
}

function nextStep({ format, state, rerun, finishJob, parts = [] }: JobStatus): string | undefined {
  if (state === "finished") return undefined;
  if (rerun && format === "given") return `Run \`fuse fusion\` with each --part of ${rerun}, then \`fuse finish\`.`;
  if (rerun)
    return `Run the same fuse submit again, or \`fuse work\` with each --part of ${rerun}, then \`fuse finish\`.`;
  const isUnderWay = [state, finishJob?.state].includes("running") || finishJob?.state === "queued";
  if (isUnderWay || parts.some((part) => part.state !== "done")) return undefined;
  return "Run `fuse finish`, or the same fuse submit again.";
}

function finishText({ job, state, cause }: FinishJob): string {
  if (cause) return `job ${job} was ended: ${cause}`;
  if (state === "unknown") return `job ${job}; Slurm cannot be asked about it`;
  return `job ${job} ${state === "ended" ? "has" : "is"} ${state}`;
}

export function jobStatusText(status: JobStatus): string {
  const { parts, secondsLeft, askFor, finishJob } = status;
  if (!parts) return statusText(status);
  const counts = ["done", "running", "waiting", "failed", "silent"].flatMap((name) => {
    const count = parts.filter(({ state }) => state === name).length;
    return count > 0 ? [`${formatNumber(count)} ${name}`] : [];
  });
  const rows: Row[] = [
    ["parts", counts.join(", ")],
    ["time left", secondsLeft === undefined ? undefined : `about ${formatDuration(secondsLeft)}, and then the finish`],
    ["finish", finishJob && finishText(finishJob)],
    ["a log", logToRead(status)],
    ["ask for", askFor && `${askFor.sbatch} for each part next time`],
    ["next", nextStep(status)],
  ];
  return [statusText(status, rows), "", ...partLines(parts)].join("\n");
}
