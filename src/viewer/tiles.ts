// The page's tiles: squares of one slice. Each plane has sources of its own whose chunks are exactly these, so that
// showing a slice fuses nothing but the slice.

import type { Variant } from "../fusion/live/live-fusion.js";
import type { Box } from "../geometry/box.js";
import { cellBox, cellCounts } from "../geometry/cells.js";
import { perAxis, type Vec3 } from "../geometry/vector.js";
import { FUSION_TYPES } from "../kernels/codes.js";
import type { Volume } from "../output/volume/job.js";
import { levelSize } from "../output/volume/levels.js";
import { HttpError } from "./http/exchange.js";
import { GROUPS } from "./neighbours.js";
import type { Plane } from "./protocol.js";
import type { ViewerSource } from "./source.js";

export const TILE_EDGE = 256;
/** About the side of the level that the page shows when the whole slice fits a window. */
const SCREEN_VOXELS = 1024;
const MOST_PREFETCHED_VOXELS = 2 ** 23;

export const TILE_SIZES: Readonly<Record<Plane, Vec3>> = {
  xy: [TILE_EDGE, TILE_EDGE, 1],
  xz: [TILE_EDGE, 1, TILE_EDGE],
  yz: [1, TILE_EDGE, TILE_EDGE],
};

export interface Tile {
  readonly volume: Volume;
  readonly variant: Variant;
  readonly level: number;
  readonly box: Box;
}

function indexIn(query: URLSearchParams, name: string, count: number): number {
  const text = query.get(name) ?? "";
  if (/^\d{1,16}$/.test(text) && Number(text) < count) return Number(text);
  throw new HttpError(400, `${name} must be a whole number from 0 to ${count - 1}.`);
}

function choiceIn<T extends string>(query: URLSearchParams, name: string, choices: readonly T[]): T {
  const choice = choices.find((known) => known === query.get(name));
  if (choice) return choice;
  throw new HttpError(400, `${name} must be one of ${choices.join(", ")}.`);
}

/** `c` and `t` are positions in the source's lists, not ids. */
export function parseVolume(query: URLSearchParams, { channels, timepoints }: ViewerSource): Volume {
  return { channel: indexIn(query, "c", channels.length), timepoint: indexIn(query, "t", timepoints.length) };
}

/** `x`, `y` and `z` count tiles along the plane's axes, and slices of the level along the third. */
export function parseTile(query: URLSearchParams, viewerSource: ViewerSource): Tile {
  const block = TILE_SIZES[choiceIn(query, "plane", ["xy", "xz", "yz"])];
  const level = indexIn(query, "level", viewerSource.factors.length);
  const size = levelSize(viewerSource.grid.size, viewerSource.factors[level]);
  const counts = cellCounts(size, block);
  const cell = perAxis((axis) => indexIn(query, "xyz"[axis], counts[axis]));
  const choice = query.has("fusion")
    ? choiceIn(query, "fusion", viewerSource.fusion?.types ?? FUSION_TYPES)
    : undefined;
  // A choice that is no single type stands for the types that the command gave the channels.
  const fusion = FUSION_TYPES.find((type) => type === choice);
  const group = query.has("group") ? indexIn(query, "group", GROUPS) : undefined;
  return {
    volume: parseVolume(query, viewerSource),
    variant: { block, fusion, group },
    level,
    box: cellBox(cell, block, size),
  };
}

/** Starts on the page's first picture while the browser opens, unless that could hold the fetchers for long. */
export async function prefetchFirstSlice(viewerSource: ViewerSource): Promise<void> {
  const { grid, factors, channels } = viewerSource;
  if (grid.size[0] * grid.size[1] * channels.length > MOST_PREFETCHED_VOXELS) return;
  const sizes = factors.map((each) => levelSize(grid.size, each));
  const level = sizes.findIndex(([x, y]) => Math.max(x, y) <= SCREEN_VOXELS);
  if (level < 0) return;
  const [x, y, depth] = sizes[level];
  const z = Math.min(depth - 1, Math.floor(grid.size[2] / 2 / factors[level][2]));
  for (const channel of channels.keys()) {
    const source = await viewerSource.sourceOf({ channel, timepoint: 0 }, { block: TILE_SIZES.xy });
    source.prefetch({ min: [0, 0, z], size: [x, y, 1], level });
  }
}
