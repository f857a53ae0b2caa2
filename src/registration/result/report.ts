// The report of a registration: one HTML file, without scripts and without anything from the network.

import { formatCount, formatNumber } from "../../base/format.js";
import { escaped } from "../../output/xml/escape.js";
import { nameOf } from "../../storage/store/location.js";
import type { Alignment } from "../job/align.js";
import { rmsResidualOf } from "../tiles/links.js";
import type { MosaicResult } from "../tiles/mosaic.js";
import type { ViewAlignment } from "../views/align-views.js";
import { describeLink, mapOf, namesOfLink, RESIDUAL_CLASSES } from "./map.js";
import type { Seam } from "./seams.js";
import { type RegistrationSummary, unplacedIn } from "./summary.js";

export const REPORT_MARK = '<meta name="generator" content="volfuse registration">';
const [MOST_MAPS, MOST_ROWS] = [12, 500];

const STYLE = `
body { font: 15px/1.5 system-ui, sans-serif; margin: 2em auto; max-width: 62em; padding: 0 1em; color: #1a1a1a; background: #fff }
h1 { font-size: 1.5em; overflow-wrap: anywhere } h2 { font-size: 1.15em; margin-top: 2em } h3 { font-size: 1em }
table { border-collapse: collapse } th, td { text-align: left; vertical-align: top; padding: .15em 1.5em .15em 0 }
.warning { border-left: 4px solid #d55e00; background: #fdf1e7; padding: .4em .8em }
.map { overflow: auto; max-height: 90vh }
.tile { fill: #8899aa; fill-opacity: .16; stroke: #667; vector-effect: non-scaling-stroke }
.unplaced { fill: #d55e00; fill-opacity: .3 }
.dropped { stroke: #000; stroke-dasharray: var(--dash) } .unmatched { stroke: #aaa; stroke-dasharray: var(--dash) }
text { text-anchor: middle; dominant-baseline: middle; pointer-events: none }
.key { display: inline-block; width: 1.8em; margin: 0 .4em .25em 1em; border-top: 4px solid }
.seams { display: flex; flex-wrap: wrap; gap: 1.5em } figure { margin: 0; width: 30.5em }
.pair { display: flex; gap: .5em } .pair img { display: block; image-rendering: pixelated; background: #000 }`;

function tableOf(header: readonly string[], rows: readonly (readonly (string | number)[])[]): string {
  const rowOf = (tag: string, cells: readonly (string | number)[]): string =>
    `<tr>${cells.map((cell) => `<${tag}>${escaped(String(cell))}</${tag}>`).join("")}</tr>`;
  const more = rows.length > MOST_ROWS ? `<p>${formatNumber(rows.length - MOST_ROWS)} more are left out.</p>` : "";
  return `<table>${header.length > 0 ? rowOf("th", header) : ""}${rows
    .slice(0, MOST_ROWS)
    .map((row) => rowOf("td", row))
    .join("\n")}</table>${more}`;
}

function section(title: string, ...parts: string[]): string {
  return parts.some(Boolean) ? `<h2>${title}</h2>\n${parts.join("\n")}` : "";
}

function titleOf({
  mosaic: [
    {
      views: [{ timepoint, setup }],
    },
  ],
}: MosaicResult): string {
  return `Time point ${timepoint}, angle ${setup.angle}`;
}

function mapsOf(mosaics: readonly MosaicResult[]): string[] {
  const troubleOf = (result: MosaicResult): number => unplacedIn(result).size + rmsResidualOf(result.links);
  const all = mosaics.filter(({ mosaic }) => mosaic.length > 1);
  const shown = new Set(
    all
      .map((result) => ({ result, trouble: troubleOf(result) }))
      .sort((a, b) => b.trouble - a.trouble)
      .slice(0, MOST_MAPS)
      .map(({ result }) => result),
  );
  const keys = RESIDUAL_CLASSES.map(
    ({ below, color }) =>
      `<span class="key" style="color:${color}"></span>${below === Infinity ? "more" : `below ${below}`}`,
  );
  const others =
    '<span class="key" style="border-top-style:dotted"></span>dropped<span class="key" style="border-top-style:dotted;color:#aaa"></span>no match';
  if (all.length === 0) return [];
  return [
    `<p>Residual in voxels:${keys.join("")}${others}</p><p>Point at a tile or a link for details.</p>`,
    all.length > shown.size ? `<p>These are the ${shown.size} worst of ${formatNumber(all.length)} mosaics.</p>` : "",
    ...all
      .filter((result) => shown.has(result))
      .map((result) => `${all.length > 1 ? `<h3>${titleOf(result)}</h3>` : ""}<div class="map">${mapOf(result)}</div>`),
  ];
}

function seamsOf(seams: readonly Seam[]): string[] {
  const figures = seams.map(({ result, link, before, after }) => {
    const pictures = Object.entries({ Before: before, After: after }).map(
      ([when, url]) => `<div><img alt="${when}" src="${url}">${when}</div>`,
    );
    return `<figure><div class="pair">${pictures.join("")}</div><figcaption>${escaped(`${namesOfLink(result, link)}: ${describeLink(link)}`)}</figcaption></figure>`;
  });
  const legend = "<p>One tile is magenta and the other green. Where they agree, the structure is grey or white.</p>";
  return seams.length > 0 ? [legend, `<div class="seams">${figures.join("\n")}</div>`] : [];
}

function pointsTableOf({ groups, pairs }: ViewAlignment): string[] {
  const hasTimes = groups.some(({ views }) => views[0].timepoint !== groups[0].views[0].timepoint);
  const titleAt = (node: number): string =>
    `${groups[node].name}${hasTimes ? `, time point ${groups[node].views[0].timepoint}` : ""}`;
  // The worst pairs come first if there are more than the table shows.
  const ordered = pairs.length > MOST_ROWS ? pairs.toSorted((a, b) => (b.residual ?? 0) - (a.residual ?? 0)) : pairs;
  const rows = ordered.map(({ from, to, candidates, inliers, residual }) => [
    `${titleAt(from)} and ${titleAt(to)}`,
    `${groups[from].points} and ${groups[to].points}`,
    candidates,
    inliers,
    residual?.toFixed(3) ?? (inliers > 0 ? "not used" : "no match"),
  ]);
  return [
    "<p>Candidates are points whose neighbours lie alike in both views. Inliers are all points that meet under one transform, and the residual is their RMS distance in voxels.</p>",
    tableOf(["Views", "Points", "Candidates", "Inliers", "Residual"], rows),
  ];
}

export function reportHtml(
  { catalog, mosaics, drifts, byPoints }: Alignment,
  summary: RegistrationSummary,
  seams: readonly Seam[],
): string {
  const title = escaped(`Registration of ${nameOf(catalog.path)}`);
  const unused = mosaics.flatMap((result) =>
    result.links.flatMap((link) =>
      link.isUsed ? [] : [[namesOfLink(result, link), titleOf(result), describeLink(link)]],
    ),
  );
  const [unplaced, leftOut] = [undefined, true].map((kind) =>
    summary.unplaced
      .filter(({ isLeftOut }) => isLeftOut === kind)
      .map(({ name, timepoint, reason }) => [name, timepoint, reason]),
  );
  const moves = drifts.flatMap(({ series, voxelShifts }) =>
    series.map((result, i) => [titleOf(result), ...voxelShifts[i].map((value) => value.toFixed(2))]),
  );
  const overview = [
    ["Views", formatNumber(summary.views)],
    ["Links", formatNumber(summary.links)],
    [
      "RMS residual",
      `${summary.rmsResidual.toFixed(3)} voxels. A residual is how far the solution departs from a measured shift${byPoints ? ", or how far matched points stay apart" : ""}.`,
    ],
    ["Not placed", formatCount(summary.unplaced.length, byPoints ? "view" : "tile")],
  ];
  const body = [
    `<h1>${title}</h1>`,
    tableOf([], overview),
    ...summary.findings.map((text) => `<p>${escaped(text)}</p>`),
    ...summary.warnings.map((text) => `<p class="warning">${escaped(text)}</p>`),
    section(
      "Views that were not placed, and are not fused",
      leftOut.length > 0 ? tableOf(["View", "Time point", "Why"], leftOut) : "",
    ),
    section("Pairs of views", ...(byPoints ? pointsTableOf(byPoints) : [])),
    section("Tiles and links", ...mapsOf(mosaics)),
    section(
      "Tiles that were not placed",
      unplaced.length > 0
        ? `<p>They follow the stage's positions, as corrected by the other tiles.</p>${tableOf(["Tile", "Time point", "Why"], unplaced)}`
        : "",
    ),
    section("Links that were not used", unused.length > 0 ? tableOf(["Tiles", "Mosaic", "Why"], unused) : ""),
    section("The worst seams", ...seamsOf(seams)),
    section("Drift corrections, in voxels", moves.length > 0 ? tableOf(["Mosaic", "x", "y", "z"], moves) : ""),
  ];
  const policy = `<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">`;
  const head = [
    '<meta charset="utf-8">',
    REPORT_MARK,
    policy,
    '<meta name="viewport" content="width=device-width">',
    `<title>${title}</title>`,
    `<style>${STYLE}</style>`,
  ];
  return `<!doctype html>\n<html lang="en">\n<head>\n${head.join("\n")}\n</head>\n<body>\n${body.filter(Boolean).join("\n")}\n</body>\n</html>\n`;
}
