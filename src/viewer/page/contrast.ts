import type { Camera } from "./camera.js";
import type { ChannelState } from "./state.js";
import type { Tile } from "./tile.js";

const SAMPLES = 50_000;

/** The columns and rows of a tile that are in sight, each from the first to past the last. */
function partInSight({ first, size, factors }: Tile, camera: Camera): number[][] {
  const sight = camera.inSight();
  return [0, 1].map((i) => {
    const [from, to] = [sight.first, sight.last].map((end) => Math.floor(end[camera.axes[i]] / factors[i]) - first[i]);
    return [Math.max(0, Math.min(from, size[i] - 1)), Math.min(size[i], to + 1)];
  });
}

function samplesInSight(tiles: readonly Tile[], camera: Camera): number[] {
  const parts = tiles.map((tile) => partInSight(tile, camera));
  const count = parts.reduce((sum, [[left, right], [top, bottom]]) => sum + (right - left) * (bottom - top), 0);
  // An odd stride does not fall on the same columns in every row.
  const stride = Math.floor(count / SAMPLES) | 1;
  const samples: number[] = [];
  for (const [k, { data, size }] of tiles.entries()) {
    const [[left, right], [top, bottom]] = parts[k];
    const width = right - left;
    for (let i = 0; i < width * (bottom - top); i += stride) {
      const value = data[left + (i % width) + size[0] * (top + Math.floor(i / width))];
      // Zeros are left out: most are space that no view covers.
      if (value !== 0 && Number.isFinite(value)) samples.push(value);
    }
  }
  return samples;
}

/** Sets a channel from the 0.1th to the 99.9th percentile of what is in sight. False if that holds no signal. */
export function adjustContrast(channel: ChannelState, tiles: readonly Tile[], camera: Camera): boolean {
  const sorted = Float64Array.from(samplesInSight(tiles, camera)).sort();
  if (sorted.length === 0) return false;
  const at = (share: number): number => sorted[Math.round(share * (sorted.length - 1))];
  const [low, high] = [at(0.001), at(0.999)];
  // One value alone is shown at half brightness, so that even channels do not add up to white.
  [channel.low, channel.high] = low < high ? [low, high] : [Math.min(0, 2 * low), Math.max(0, 2 * high)];
  channel.span = [Math.min(0, at(0)), Math.max(at(1), 2 * channel.high - channel.low)];
  return true;
}
