// Percentiles of the input, from chunks that are spread evenly over it. The same input always gives the same ones.

import { FuseError } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { ascending, mixBits, roundOffNoise, spreadOrder, sumOf } from "../../base/math.js";
import { cellAt, cellBox, cellCounts } from "../../geometry/cells.js";
import { product } from "../../geometry/vector.js";
import type { Options } from "../../options/options.js";
import { chunkBytesOf } from "../../storage/array/chunked-array.js";
import type { InputView } from "../views/placement.js";
import { type Probe, ProbeReader, storedArrayOfView } from "./read.js";

/** So much of each channel is read for its intensity range, and so many of its values are kept. */
const SAMPLED_BYTES = 256 * MIB;
const MOST_VALUES = 2 ** 20;
const MOST_CHUNKS = 1024;

interface Sampling {
  readonly signal?: AbortSignal;
  readonly bytes: number;
  readonly skipsZeros: boolean;
}

function* probesOf(views: readonly InputView[], mostBytes: number): Generator<Probe> {
  const layouts = views.map((view) => storedArrayOfView(view).layout);
  const counts = layouts.map(({ size, chunkSize }) => cellCounts(size, chunkSize));
  const total = sumOf(counts, product);
  const order = spreadOrder(total);
  const count = Math.min(total, MOST_CHUNKS, Math.max(4, Math.ceil(mostBytes / chunkBytesOf(layouts[0]))));
  let [view, before] = [0, 0];
  for (const index of ascending(Array.from({ length: count }, () => order.next().value as number))) {
    while (index >= before + product(counts[view])) before += product(counts[view++]);
    yield {
      view: views[view],
      box: cellBox(cellAt(index - before, counts[view]), layouts[view].chunkSize, layouts[view].size),
    };
  }
}

/** Returns sorted values. A chunk that cannot be read is left to the task that needs it. */
export async function sampleValues(
  views: readonly InputView[],
  { signal, bytes, skipsZeros }: Sampling,
): Promise<Float32Array> {
  const probes = [...probesOf(views, bytes)];
  const stride = Math.max(1, sumOf(probes, ({ box }) => product(box.size)) / MOST_VALUES);
  const values = new Float32Array(MOST_VALUES + probes.length);
  let count = 0;
  await new ProbeReader(signal).readAll(probes, ({ box }, voxels) => {
    if (voxels instanceof FuseError) return;
    for (let i = 0; i * stride < product(box.size); i++) {
      // The place within each stride varies, so that no column is preferred.
      const at = Math.floor(i * stride) + ((mixBits(i) >>> 0) % Math.floor(stride));
      const value = voxels === "absent" ? 0 : voxels[at];
      if (Number.isFinite(value) && !(skipsZeros && value === 0)) values[count++] = value;
    }
  });
  return values.subarray(0, count).sort();
}

/** It interpolates between neighbours, as NumPy does. */
export function percentileOf(sorted: Float32Array, percent: number): number {
  const at = (percent / 100) * (sorted.length - 1);
  const [below = 0, above = 0] = [sorted[Math.floor(at)], sorted[Math.ceil(at)]];
  return below + (at % 1) * (above - below);
}

/** The options with numbers in the place of percentiles, which gives one for each channel. */
export async function withoutPercentiles(
  options: Options,
  views: readonly InputView[],
  signal: AbortSignal | undefined,
): Promise<Options> {
  const channels = [...groupBy(views, ({ setup }) => setup.channel)].sort(([a], [b]) => a - b);
  const lists = [options.minIntensity, options.maxIntensity];
  const fits = lists.every((list) => !list || list.length === 1 || list.length === channels.length);
  if (!fits || !lists.flat().some((value) => typeof value === "string")) return options;
  const [lows, highs]: number[][] = [[], []];
  for (const [i, [, own]] of channels.entries()) {
    const asked = lists.map((list) => list?.[i] ?? list?.[0]);
    const values = await sampleValues(own, { signal, bytes: SAMPLED_BYTES, skipsZeros: options.ignoreZeros === true });
    const [low = 0, high = 0] = asked.map((value) =>
      typeof value === "string" ? roundOffNoise(percentileOf(values, Number.parseFloat(value))) : value,
    );
    lows.push(low);
    // In a channel that is empty, all percentiles are the same.
    highs.push(high === low ? low + 1 : high);
  }
  return { ...options, minIntensity: lists[0] && lows, maxIntensity: lists[1] && highs };
}
