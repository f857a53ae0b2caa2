// A bounded sample of the input's chunks. The same input always gives the same sample, wherever it is stored.

import { asBuffer, DATA_TYPES, type DataType, isFloat, swapBytes, type Voxels } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { cellBox, cellCounts } from "../../geometry/cells.js";
import { perAxis, product, sameVector, type Vec3 } from "../../geometry/vector.js";
import type { SharedCache } from "../../loader/cache/cache.js";
import { chunksUnder } from "../../loader/chunks/chunk.js";
import { isFetchedRemotely } from "../../loader/fetch/lanes.js";
import { areEqual, crc32 } from "../../runtime/bytes.js";
import type { InputView } from "../views/placement.js";
import { type Probe, ProbeReader, probeBytes, storedArrayOfView } from "./read.js";
import { type ValueRange, valueRangeOf } from "./value-range.js";
import { type ZeroPattern, zeroPatternOf } from "./zeros.js";

/** The sample is this share of the input, within the bounds below. It is read before the workers start. */
const SHARE = 0.01;
const [MIN_CHUNKS, MAX_CHUNKS] = [16, 96];
const [MIN_BYTES, MAX_BYTES] = [12 * MIB, 256 * MIB];
/** In sparse data, this many further chunks are tried until two hold something. */
const MAX_SEARCHED_CHUNKS = 48;
/** Places in a view, from 0 to 1. Whichever way a stack is sheared or cropped, one of these corners is in its padding. */
const CENTRE: Vec3 = [0.5, 0.5, 0.5];
const PLACES: readonly Vec3[] = [[0, 0, 1], [1, 1, 1], CENTRE, [0, 0, 0]];

export interface ChunkSample extends Probe {
  /** The CRC-32 of its voxels, in little-endian order. */
  readonly checksum: number;
  readonly isUniform: boolean;
  readonly hasNaN: boolean;
  readonly zeros: ZeroPattern;
  /** The range of the values. It is measured only for a `targetType`. */
  readonly values?: ValueRange;
  /** The voxels are kept for the first remote chunks, so that the job need not fetch them again. */
  readonly bytes?: Uint8Array;
}

export interface SampleOptions {
  readonly signal?: AbortSignal;
  /** Chunks that take more than this to read are left out. A job with such chunks is refused for its memory anyway. */
  readonly roomBytes: number;
  /** If given, the values are measured against this type. */
  readonly targetType?: DataType;
}

interface PlacedProbe extends Probe {
  readonly place: Vec3;
}

function probeAt(view: InputView, place: Vec3): PlacedProbe {
  const { size, chunkSize } = storedArrayOfView(view).layout;
  const cell = perAxis((axis) => Math.floor((place[axis] * (size[axis] - 1)) / chunkSize[axis]));
  return { view, place, box: cellBox(cell, chunkSize, size) };
}

function bytesOfProbe({ view, box }: Probe): number {
  return product(box.size) * DATA_TYPES[storedArrayOfView(view).layout.dataType].bytes;
}

/** The first item, the last, and then the others in an order of which any beginning is spread evenly. */
function spread<T>(items: readonly T[], most: number): T[] {
  const positions = new Set([0, items.length - 1]);
  for (let i = 1; positions.size < Math.min(most, items.length); i++) {
    positions.add(Math.floor(((i * 0.6180339887) % 1) * items.length));
  }
  return [...positions].map((position) => items[position]);
}

/** Goes through the views and the places at the same time, so that even the first few probes vary both. */
function* probesOf(views: readonly InputView[]): Generator<PlacedProbe> {
  const chosen = spread(views, MAX_CHUNKS);
  for (let round = 0; round < PLACES.length; round++) {
    for (const [i, view] of chosen.entries()) yield probeAt(view, PLACES[(i + round) % PLACES.length]);
  }
}

function sampleOf(probe: Probe, voxels: Voxels, targetType: DataType | undefined, keepsVoxels: boolean): ChunkSample {
  const { dataType } = storedArrayOfView(probe.view).layout;
  const bytes = asBuffer(voxels);
  const width = DATA_TYPES[dataType].bytes;
  return {
    ...probe,
    checksum: crc32(bytes),
    isUniform: areEqual(bytes.subarray(width), bytes.subarray(0, -width)),
    hasNaN: isFloat(dataType) && voxels.includes(Number.NaN),
    zeros: zeroPatternOf(voxels, probe.box.size, dataType),
    values: targetType && valueRangeOf(voxels, targetType),
    bytes: keepsVoxels ? new Uint8Array(bytes) : undefined,
  };
}

/** The sample of the views of one channel. */
class ChannelSampler {
  readonly samples: ChunkSample[] = [];
  readonly #tried = new Set<string>();
  readonly #reader: ProbeReader;
  readonly #options: SampleOptions;
  #hasFailed = false;
  #keptBytes = 0;
  #mostKeptBytes = 0;

  constructor(reader: ProbeReader, options: SampleOptions) {
    this.#reader = reader;
    this.#options = options;
  }

  async run(views: readonly InputView[], channelCount: number): Promise<void> {
    const layouts = [...new Set(views.map(storedArrayOfView))].map(({ layout }) => layout);
    const chunks = layouts.reduce((sum, { size, chunkSize }) => sum + product(cellCounts(size, chunkSize)), 0);
    const bytes = layouts.reduce((sum, { size, dataType }) => sum + product(size) * DATA_TYPES[dataType].bytes, 0);
    const clamp = (value: number, least: number, most: number): number =>
      Math.max(least / channelCount, Math.min(most / channelCount, SHARE * value));
    const [maxChunks, maxBytes] = [
      Math.max(PLACES.length, clamp(chunks, MIN_CHUNKS, MAX_CHUNKS)),
      clamp(bytes, MIN_BYTES, MAX_BYTES),
    ];

    this.#mostKeptBytes = MIN_BYTES / channelCount;
    const probes: PlacedProbe[] = [];
    let plannedBytes = 0;
    for (const probe of probesOf(views)) {
      if (probes.length >= maxChunks || plannedBytes >= maxBytes) break;
      if (!this.#isNew(probe)) continue;
      probes.push(probe);
      plannedBytes += bytesOfProbe(probe);
    }
    const [empty] = await this.#read(probes);
    if (empty) await this.#findEdge(empty);
    await this.#searchContent(views, maxBytes);
  }

  /** A corner without data may lie deep in the padding. Halving the way to the centre finds where the data begins. */
  async #findEdge({ view, place }: PlacedProbe): Promise<void> {
    let [outside, inside] = [place, CENTRE];
    for (let step = 0; step < 5; step++) {
      const probe = probeAt(
        view,
        perAxis((axis) => (outside[axis] + inside[axis]) / 2),
      );
      if (this.#isNew(probe)) await this.#read([probe]);
      const found = this.samples.find((sample) => sample.view === view && sameVector(sample.box.min, probe.box.min));
      if (found?.zeros.mixedLines) return;
      if (found?.zeros.dataShare) inside = probe.place;
      else outside = probe.place;
    }
  }

  /** Background alone would not tell two specimens apart. */
  async #searchContent(views: readonly InputView[], maxBytes: number): Promise<void> {
    const first = this.samples.length;
    const isEnough = (): boolean =>
      this.samples.filter(({ isUniform }) => !isUniform).length >= Math.min(2, first || 2) ||
      this.samples.slice(first).reduce((sum, sample) => sum + bytesOfProbe(sample), 0) >= maxBytes;
    for (let i = 0; i < MAX_SEARCHED_CHUNKS && !isEnough(); i++) {
      // These steps fill a cube evenly.
      const place = perAxis((axis) => (0.5 + i * [0.8191725134, 0.6710436067, 0.5497004779][axis]) % 1);
      const probe = probeAt(views[Math.floor(((i * 0.6180339887) % 1) * views.length)], place);
      if (this.#isNew(probe)) await this.#read([probe]);
    }
  }

  #mayKeep(probe: Probe): boolean {
    this.#keptBytes += bytesOfProbe(probe);
    return isFetchedRemotely(storedArrayOfView(probe.view)) && this.#keptBytes <= this.#mostKeptBytes;
  }

  #isNew({ view, box }: Probe): boolean {
    const array = storedArrayOfView(view);
    const key = `${array.id} ${box.min}`;
    if (this.#hasFailed || this.#tried.has(key) || probeBytes(array) > this.#options.roomBytes) return false;
    this.#tried.add(key);
    return true;
  }

  /** Returns the probes that found no data. A chunk that cannot be read is left to the task that needs it. */
  async #read(probes: readonly PlacedProbe[]): Promise<PlacedProbe[]> {
    const found = await this.#reader.readAll(probes, (probe, voxels) =>
      ArrayBuffer.isView(voxels) ? sampleOf(probe, voxels, this.#options.targetType, this.#mayKeep(probe)) : voxels,
    );
    for (const each of found) {
      if (each instanceof FuseError) this.#hasFailed ||= each.code !== "CORRUPT_DATA";
      else if (each !== "absent") this.samples.push(each);
    }
    const isEmpty = (each: (typeof found)[number]): boolean =>
      each === "absent" || ("zeros" in each && each.zeros.dataShare === 0);
    return probes.filter((_, i) => isEmpty(found[i]));
  }
}

/** Samples each channel of these views, on the levels that they have been opened on. */
export async function sampleInput(views: readonly InputView[], options: SampleOptions): Promise<ChunkSample[]> {
  const channels = groupBy(views, ({ setup }) => setup.channel);
  const reader = new ProbeReader(options.signal);
  const samples: ChunkSample[] = [];
  for (const members of channels.values()) {
    const sampler = new ChannelSampler(reader, options);
    await sampler.run(members, channels.size);
    samples.push(...sampler.samples);
  }
  return samples;
}

/** Puts the chunks that the sample has kept into the cache. */
export async function seedCache(cache: SharedCache, samples: readonly ChunkSample[]): Promise<void> {
  for (const { view, box, bytes } of samples) {
    const [{ array, index }] = chunksUnder(storedArrayOfView(view), box);
    if (!bytes || cache.has(array.id, index)) continue;
    if (array.layout.bigEndian) swapBytes(bytes, array.layout.dataType);
    (await cache.claim(array.id, index))?.fulfil(bytes);
    if (array.layout.bigEndian) swapBytes(bytes, array.layout.dataType);
  }
}
