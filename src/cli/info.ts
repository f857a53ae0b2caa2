import { formatCount, formatList, formatNumber, formatVector } from "../base/format.js";
import type { Vec3 } from "../geometry/vector.js";
import type { DatasetInfo, Named, Presence, ViewInfo } from "../loader/info.js";
import { describeScene } from "../loader/vendor/scenes.js";
import { displayPath, type Row, table } from "./reports.js";

const LISTED_FILES = 10;
const LISTED_PROBLEMS = 3;

/** Formats ids as `0, 1, 2`, or with their names as `0 (488), 1 (561)`. */
function idsText(entries: readonly Named[], most: number): string {
  return formatList(
    entries.map(({ id, name }) => (name === String(id) ? id : `${id} (${name})`)),
    most,
  );
}

/** The values that the views have, the commonest first, with counts where they differ. */
function tallyText(views: readonly ViewInfo[], textOf: (view: ViewInfo) => string): string {
  const counts = new Map<string, number>();
  for (const text of views.map(textOf)) counts.set(text, (counts.get(text) ?? 0) + 1);
  const sorted = [...counts].sort((a, b) => b[1] - a[1]);
  return formatList(
    sorted.map(([text, count]) => (counts.size > 1 ? `${text} (${formatCount(count, "view")})` : text)),
    3,
  );
}

function boxText({ min, max }: { readonly min: Vec3; readonly max: Vec3 }): string {
  return [min, max].map((corner) => `(${formatVector(corner).replaceAll(" ×", ",")})`).join(" to ");
}

function presenceText({ views, openedViews }: DatasetInfo): string {
  const words: Record<Presence, string> = {
    present: "present",
    missing: "missing",
    remote: "remote, not looked for",
    unreadable: "cannot be read",
  };
  const opened = `; the arrays of ${formatNumber(openedViews)} were checked`;
  const isSample =
    views.some(({ voxels }) => voxels === "present") &&
    openedViews < views.filter(({ voxels }) => voxels !== "missing").length;
  return tallyText(views, ({ voxels }) => words[voxels]) + (isSample ? opened : "");
}

function listRows(label: string, lines: readonly string[], most: number): Row[] {
  const more = lines.length > most ? [`and ${formatNumber(lines.length - most)} more, which --json lists`] : [];
  return [...lines.slice(0, most), ...more].map((line, i) => [i === 0 ? label : "", line]);
}

export function infoText(info: DatasetInfo): string {
  const { views, dataTypes, levels, extent, interestPointLabels: labels } = info;
  const setups = new Set(views.map(({ setup }) => setup)).size;
  const several = (entries: readonly Named[], most = 6): string | undefined =>
    entries.length > 1 ? idsText(entries, most) : undefined;
  const rows: Row[] = [
    ["loader", info.loader],
    ...listRows("scenes", info.scenes?.map(describeScene) ?? [], 100),
    [
      "views",
      `${formatNumber(views.length)}, of ${formatCount(setups, "setup")} at ${formatCount(info.timepoints.length, "time point")}`,
    ],
    ["channels", idsText(info.channels, 12)],
    ["times", several(info.timepoints)],
    ["tiles", several(info.tiles, 3)],
    ["angles", several(info.angles)],
    ["sides", several(info.illuminations)],
    ["size", tallyText(views, ({ size }) => (size ? formatVector(size) : "unknown"))],
    ["type", dataTypes.length > 0 ? dataTypes.join(", ") : undefined],
    ["levels", levels.length > 0 ? levels.join(", ") : undefined],
    [
      "voxel size",
      tallyText(views, ({ voxelSize, unit }) =>
        voxelSize ? `${formatVector(voxelSize)} ${unit || "(no unit)"}` : "not stated",
      ),
    ],
    ["extent", extent ? `${boxText(extent)} in world units` : "unknown"],
    ...listRows(
      "boxes",
      info.boundingBoxes.map((box) => `${box.name}: ${boxText(box)}`),
      LISTED_FILES,
    ),
    ["points", labels.length > 0 ? formatList(labels) : undefined],
    ["voxels", presenceText(info)],
    ...listRows("remote", info.remote, LISTED_PROBLEMS),
    ...listRows("missing", info.missing.map(displayPath), LISTED_FILES),
    ...listRows("problems", info.problems, LISTED_PROBLEMS),
  ];
  return [displayPath(info.path), ...table(rows), ...info.notices].join("\n");
}
