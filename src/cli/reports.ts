// Formats results as text.

import { formatBytes, formatCount, formatDuration, formatLimit, formatNumber, formatVector } from "../base/format.js";
import type { JobStatus } from "../cluster/status.js";
import { describeChoices } from "../fusion/brightness/illumination.js";
import type { FusionResult, PlanReport, VolumeFacts } from "../fusion/plan/report.js";
import type { Verification } from "../output/state/results.js";
import type { RegisterResult } from "../registration/register.js";
import { pathFrom } from "../storage/store/uri.js";
import { formatRate } from "./progress.js";

const AGAIN = "Run the same fuse command again (without --overwrite)";

export type Row = readonly [label: string, value: string | undefined];

export function table(rows: readonly Row[]): string[] {
  return rows.flatMap(([label, value]) => (value === undefined ? [] : [`  ${label.padEnd(11)}${value}`]));
}

export function displayPath(path: string): string {
  const near = pathFrom(process.cwd(), path);
  return near === undefined || near === "." || near.startsWith("..") ? path : near;
}

function volumeRows(facts: VolumeFacts): Row[] {
  const { size, dataType, channels, timepoints, voxelSize, origin, unit, levels } = facts;
  const counts = `${formatCount(channels.length, "channel")}, ${formatCount(timepoints.length, "time point")}`;
  return [
    ["size", `${formatVector(size)} ${dataType}, ${counts}, from ${formatCount(facts.views, "view")}`],
    [
      "voxel size",
      `${formatVector(voxelSize)} ${unit ?? "(no unit)"}, origin ${formatVector(origin).replaceAll(" ×", ",")}`,
    ],
    ["grid", facts.grid],
    ["voxels", facts.treatment.join("; ") || undefined],
    ["brightness", facts.corrections?.join(", ")],
    ["best side", facts.illuminations && describeChoices(facts.illuminations)],
    ["levels", levels.length > 1 ? `${levels.length}, down to ${formatVector(levels[levels.length - 1].size)}` : "1"],
  ];
}

export function summaryText(result: FusionResult): string {
  const { output, format, alreadyFinished, seconds, voxelsPerSecond, preview } = result;
  const pace = `${formatDuration(seconds)}, ${formatRate(voxelsPerSecond)}, peak memory ${formatBytes(result.peakMemoryBytes)}`;
  const rows: Row[] = [
    ...volumeRows(result),
    ["stored", `${formatBytes(result.bytes)} in ${formatCount(result.files, "file")}`],
    ["took", alreadyFinished ? undefined : pace],
    ["preview", preview && displayPath(preview)],
  ];
  const rest = preview ? "only the preview was written." : "there is nothing to do. --overwrite fuses it again.";
  const headline = alreadyFinished
    ? `${displayPath(output)} is already finished, so ${rest}`
    : `Wrote ${displayPath(output)} (${format})`;
  return [headline, ...table(rows)].join("\n");
}

export function volumesText(results: readonly FusionResult[]): string {
  const rows: Row[] = [
    ["volumes", `${formatNumber(results.length)} of ${formatVector(results[0].size)} voxels`],
    ["stored", formatBytes(results.reduce((sum, { bytes }) => sum + bytes, 0))],
  ];
  return [`Finished ${displayPath(results[0].output)}`, ...table(rows)].join("\n");
}

export function planText(plan: PlanReport, more: readonly Row[] = []): string {
  const { block, shard, partial, kernels, decodesPerChunk: decodes } = plan;
  const warped = kernels.nonRigid ? `, non-rigid for ${formatNumber(kernels.nonRigid)}` : "";
  const once = `--max-memory ${formatLimit(plan.decodeOnceMemoryBytes)}`;
  const rows: Row[] = [
    ...volumeRows(plan),
    ["blocks", `${formatNumber(plan.blocks)} of ${formatVector(block)}, ${plan.compression}`],
    ["files", `up to ${formatNumber(plan.files)}${shard ? `, shards of ${formatVector(shard)}` : ""}`],
    ["bytes", `${formatBytes(plan.uncompressedBytes)} uncompressed`],
    [
      "partial",
      partial &&
        `as much again in ${displayPath(partial.path)} (up to ${formatCount(partial.files, "file")}), until it is packed`,
    ],
    [
      "kernels",
      `translation for ${formatCount(kernels.translation, "view")}, affine for ${formatNumber(kernels.affine)}${warped}`,
    ],
    [
      "workers",
      `${plan.workers}, with ${formatCount(plan.threads, "fetcher thread")}, on ${formatCount(plan.tasks, "task")}`,
    ],
    ["memory", `expected peak ${formatBytes(plan.peakMemoryBytes)}, of which ${formatBytes(plan.cacheBytes)} is cache`],
    ["limit", `${formatBytes(plan.maxMemoryBytes)} (${plan.maxMemorySource})`],
    [
      "decoding",
      plan.rechunkBytes !== undefined
        ? `each input chunk is read once, into up to ${formatBytes(plan.rechunkBytes)} of temporary files`
        : decodes < 1.05
          ? `each input chunk is read once; that needs at least ${once}`
          : `each input chunk is read ${decodes.toFixed(1)} times; reading it once needs ${once}`,
    ],
  ];
  return [
    `Plan for ${displayPath(plan.output)} (${plan.format})`,
    ...table([...rows, ...more]),
    ...plan.warnings.map((text) => `Warning: ${text}`),
  ].join("\n");
}

export function statusText(
  { output, state, fraction, tasks, files, bytes, run, reason }: JobStatus,
  next?: readonly Row[],
): string {
  const pace =
    run?.secondsLeft === undefined
      ? ""
      : `, ${formatRate(run.voxelsPerSecond ?? 0)}, ${formatDuration(run.secondsLeft)} left`;
  const rows: Row[] = [
    ["progress", `${Math.floor(100 * fraction)}%, ${formatNumber(tasks.done)} of ${formatCount(tasks.total, "task")}`],
    ["stored", `${formatBytes(bytes)} in ${formatCount(files, "file")}`],
    ["run", run && `process ${run.pid} on ${run.host}, ${formatBytes(run.rssBytes)}${pace}`],
    ["why", reason],
    ...(next ?? [["next", state === "finished" || state === "running" ? undefined : `${AGAIN} to continue.`]]),
  ];
  return [`${displayPath(output)}: ${state}`, ...table(rows)].join("\n");
}

export function verificationText(verification: Verification & { readonly name?: string }): string {
  const { name, output, ok, finished, files, bytes, faults, notRecorded } = verification;
  const subject = `${name ? `${name} in ` : ""}${displayPath(output)}`;
  const read = `${formatCount(files, "file")} (${formatBytes(bytes)})`;
  if (ok) return `${subject} is whole: ${read} match their checksums.`;
  const found = faults.length > 0 ? `${formatCount(faults.length, "fault")} in ${read}` : `no fault in ${read}`;
  const advice = notRecorded
    ? `The faults could not be noted for the next run (${notRecorded}). Delete these files. ${AGAIN}.`
    : `${AGAIN} to ${faults.length > 0 ? "mend" : "finish"} it.`;
  const verdict = `${subject}${finished ? "" : " is not finished, and"} has ${found}. ${advice}`;
  return [...faults.map(({ path, problem }) => `${displayPath(path)} ${problem}`), verdict].join("\n");
}

export function registrationText(result: RegisterResult): string {
  const { output, report, views, links, unplaced, rmsResidual, findings, alreadyFinished, seconds } = result;
  const rows: Row[] = [
    [
      "aligned",
      `${formatCount(views, "view")} by ${formatCount(links, "link")}, with an RMS residual of ${rmsResidual.toFixed(3)} voxels`,
    ],
    [
      "not placed",
      unplaced.length > 0 ? formatCount(unplaced.length, result.method === "points" ? "view" : "tile") : undefined,
    ],
    ...findings.map((finding): Row => ["found", finding]),
    ["report", displayPath(report)],
    [
      "took",
      alreadyFinished ? undefined : `${formatDuration(seconds)}, peak memory ${formatBytes(result.peakMemoryBytes)}`,
    ],
  ];
  return [
    alreadyFinished
      ? `${displayPath(output)} is already registered. --overwrite does it again.`
      : `Wrote ${displayPath(output)}`,
    ...table(rows),
  ].join("\n");
}
