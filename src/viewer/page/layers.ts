// Decides which tiles make up the picture.
import type { Outline } from "../protocol.js";
import { clamp, type Point } from "./camera.js";
import type { State } from "./state.js";

/** Pairs that add up to white, so that two views look grey where they agree. */
export const GROUP_COLORS = ["#00ff00", "#ff00ff", "#ff8000", "#0080ff", "#ff0000", "#00ffff", "#ffff00", "#0000ff"];
/** How much coarser the first, quick picture is. Coarser still, its tiles would cover far more than the screen. */
const PREVIEW_LEVELS = 2;

export interface TileSpec {
  readonly url: string;
  readonly level: number;
  /** Along the screen's two axes: the first voxel and the number of voxels on its level, and that level's factors. */
  readonly first: readonly number[];
  readonly size: readonly number[];
  readonly factors: readonly number[];
}

/** A channel, or one group of its views. Layers add up. */
export interface Layer {
  /** The same for every slice, time point and fusion type of one plane. */
  readonly id: string;
  /** It differs for each of those. */
  readonly content: string;
  readonly channel: number;
  readonly group?: number;
  readonly color: string;
  /** Coarse tiles that show until the sharp ones have come. Both lists start in the middle of the screen. */
  readonly preview: readonly TileSpec[];
  readonly sharp: readonly TileSpec[];
}

/** The voxel of a level that holds a voxel of level 0. The last one stands for any remainder. */
export function voxelOnLevel({ info }: State, level: number, voxel: readonly number[]): Point {
  const { factors, size } = info.levels[level];
  return voxel.map((at, axis) => clamp(Math.floor(at / factors[axis]), 0, size[axis] - 1)) as Point;
}

function tilesOf(state: State, level: number, query: string): TileSpec[] {
  const { camera, info } = state;
  const [u, v, w] = camera.axes;
  const { factors, size } = info.levels[level];
  const sight = camera.inSight();
  sight.first[w] = camera.slice;
  const [first, last] = [voxelOnLevel(state, level, sight.first), voxelOnLevel(state, level, sight.last)];
  const tiles: TileSpec[] = [];
  const cell = [...first];
  const edge = info.tileEdge;
  for (cell[v] = Math.floor(first[v] / edge); cell[v] * edge <= last[v]; cell[v]++) {
    for (cell[u] = Math.floor(first[u] / edge); cell[u] * edge <= last[u]; cell[u]++) {
      tiles.push({
        url: `api/tile?${query}&level=${level}&x=${cell[0]}&y=${cell[1]}&z=${cell[2]}`,
        level,
        first: [cell[u] * edge, cell[v] * edge],
        size: [u, v].map((axis) => Math.min(edge, size[axis] - cell[axis] * edge)),
        factors: [factors[u], factors[v]],
      });
    }
  }
  const distanceOf = (tile: TileSpec): number =>
    Math.hypot(
      ...[0, 1].map(
        (i) => camera.toScreen(i, (tile.first[i] + tile.size[i] / 2) * tile.factors[i]) - camera.extent[i] / 2,
      ),
    );
  return tiles.sort((a, b) => distanceOf(a) - distanceOf(b));
}

/** `outlines` are those of the leading channel. */
export function layersOf(state: State, outlines: readonly Outline[]): Layer[] {
  const { camera, info, channels, timepoint, fusion } = state;
  const { level, plane } = camera;
  const previewLevel = Math.min(level + PREVIEW_LEVELS, info.levels.length - 1);
  const layerOf = (channel: number, group?: number): Layer => {
    const id = `plane=${plane}&c=${channel}${group === undefined ? "" : `&group=${group}`}`;
    const query = `${id}&t=${timepoint}${fusion ? `&fusion=${fusion}` : ""}`;
    return {
      id,
      content: `${query} ${camera.slice}`,
      channel,
      group,
      color: group === undefined ? channels[channel].color : GROUP_COLORS[group],
      preview: previewLevel > level ? tilesOf(state, previewLevel, query) : [],
      sharp: tilesOf(state, level, query),
    };
  };
  if (!state.showsRegistration) return channels.flatMap(({ isShown }, channel) => (isShown ? [layerOf(channel)] : []));
  return [...new Set(outlines.map(({ group }) => group))].map((group) => layerOf(state.leadingChannel, group));
}
