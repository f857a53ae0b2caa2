// A map of one mosaic, as SVG.

import { ascending } from "../../base/math.js";
import { type Box, enclose } from "../../geometry/box.js";
import { escaped } from "../../output/xml/escape.js";
import type { TileLink } from "../tiles/links.js";
import { type MosaicResult, placerOf } from "../tiles/mosaic.js";
import { boxesOf } from "../tiles/tiles.js";
import { unplacedIn } from "./summary.js";

/** The upper ends of the classes of residuals, in voxels. The colours stay apart for colour-blind readers. */
export const RESIDUAL_CLASSES = [
  { below: 0.1, color: "#0072b2" },
  { below: 0.3, color: "#56b4e9" },
  { below: 1, color: "#e69f00" },
  { below: Infinity, color: "#d55e00" },
];

export function colorOfResidual(residual: number): string {
  return (RESIDUAL_CLASSES.find(({ below }) => residual < below) ?? RESIDUAL_CLASSES[0]).color;
}

export function describeLink({ isUsed, measured, residual = 0 }: TileLink): string {
  if (!measured && !isUsed) return "no structure in common";
  const facts = `residual ${residual.toFixed(3)} voxels${measured ? `, r = ${measured.correlation.toFixed(2)}` : ""}`;
  if (!isUsed) return `dropped, because the other links contradict it: ${facts}`;
  return measured?.isAmbiguous ? `${facts}; the structure repeats` : facts;
}

export function namesOfLink({ mosaic }: MosaicResult, { from, to }: TileLink): string {
  return `${mosaic[from].name} and ${mosaic[to].name}`;
}

export function mapOf(result: MosaicResult): string {
  const { mosaic, corrections, links } = result;
  const [boxes, unplaced] = [boxesOf(mosaic, placerOf(mosaic, corrections)), unplacedIn(result)];
  const [whole, [width, height, depth]] = [boxes.reduce(enclose), boxes[0].size];
  const [unit, round] = [Math.min(width, height), (value: number): number => Number(value.toFixed(1))];
  // Layers of a mosaic that is tiled in z too are drawn side by side.
  const layerOf = ({ min }: Box): number =>
    whole.size[2] > 1.4 * depth ? Math.round((min[2] - whole.min[2]) / depth / 0.5) : 0;
  const layers = ascending(boxes.map(layerOf));
  const cornerOf = (tile: number): [number, number] => [
    round(boxes[tile].min[0] - whole.min[0] + layers.indexOf(layerOf(boxes[tile])) * (whole.size[0] + unit / 2)),
    round(boxes[tile].min[1] - whole.min[1]),
  ];
  const middleOf = (tile: number): number[] =>
    cornerOf(tile).map((corner, axis) => round(corner + boxes[tile].size[axis] / 2));
  const tiles = mosaic.map(({ name }, tile) => {
    const [[x, y], [w, h]] = [cornerOf(tile), boxes[tile].size.map(round)];
    const title = escaped([name, unplaced.get(tile) ?? []].flat().join(": not placed. "));
    return `<rect class="${unplaced.has(tile) ? "tile unplaced" : "tile"}" x="${x}" y="${y}" width="${w}" height="${h}"><title>${title}</title></rect>`;
  });
  const lines = links.map((link) => {
    const [a, b] = [middleOf(link.from), middleOf(link.to)];
    const [[x1, y1], [x2, y2]] = [0.27, 0.73].map((share) =>
      a.map((from, axis) => round(from + share * (b[axis] - from))),
    );
    const color = colorOfResidual(link.residual ?? 0);
    const style = link.isUsed
      ? `class="link" stroke="${color}"`
      : `class="link ${link.measured ? "dropped" : "unmatched"}"`;
    return `<line ${style} x1="${x1}" y1="${y1}" x2="${x2}" y2="${y2}"><title>${escaped(`${namesOfLink(result, link)}: ${describeLink(link)}`)}</title></line>`;
  });
  const fontSize = round(
    Math.min(unit / 10, width / (0.9 * mosaic.reduce((most, { name }) => Math.max(most, name.length), 0))),
  );
  const labels = mosaic.map(
    ({ name }, tile) => `<text x="${middleOf(tile)[0]}" y="${middleOf(tile)[1]}">${escaped(name)}</text>`,
  );
  const span = layers.length * (whole.size[0] + unit / 2) - unit / 2;
  const pixels = Math.round(Math.max(Math.min(900, (700 * span) / whole.size[1]), (110 * span) / width));
  const viewBox = [-unit / 50, -unit / 50, span + unit / 25, whole.size[1] + unit / 25].map(round).join(" ");
  const groups = [
    tiles.join(""),
    `<g stroke-width="${round(unit / 30)}" style="--dash:${round(unit / 25)}">${lines.join("")}</g>`,
    `<g font-size="${fontSize}">${labels.join("")}</g>`,
  ];
  return `<svg role="img" aria-label="A map of the tiles" width="${pixels}" viewBox="${viewBox}">${groups.join("\n")}</svg>`;
}
