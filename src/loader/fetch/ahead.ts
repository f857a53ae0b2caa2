// Requests remote chunks before they are needed, so that requests overlap each other and the work on earlier chunks.
import { boxOfSize, intersect, scaleBox } from "../../geometry/box.js";
import { ONE, perAxis, sameVector } from "../../geometry/vector.js";
import {
  type ArrayRef,
  arraysBehind,
  boxOfChunk,
  bytesOfChunk,
  type Chunk,
  chunksUnder,
  keyOfChunk,
} from "../chunks/chunk.js";
import type { ChunkAccess } from "./compute.js";
import { isFetchedRemotely, lanesFor } from "./lanes.js";
import { loadChunk } from "./load.js";

/** Bounds the search for missing chunks where the cache has them all. */
const MAX_STEPS_AHEAD = 256;

export function dependsOnRemote(array: ArrayRef): boolean {
  return [...arraysBehind(array)].some(isFetchedRemotely);
}

/** The remote chunks that a chunk is, or that its voxels are made from. */
function* remoteChunksOf(chunk: Chunk): Generator<Chunk> {
  const { computed, layout } = chunk.array;
  if (isFetchedRemotely(chunk.array)) yield chunk;
  const input = computed?.isRechunked ? undefined : computed?.inputs?.[0];
  if (!computed || !input || !(computed.offset || computed.factors || sameVector(input.layout.size, layout.size)))
    return;
  const { min, size } = scaleBox(boxOfChunk(chunk), computed.factors ?? ONE);
  const moved = { min: perAxis((axis) => min[axis] + (computed.offset?.[axis] ?? 0)), size };
  const box = intersect(moved, boxOfSize(input.layout.size));
  for (const under of box ? chunksUnder(input, box) : []) yield* remoteChunksOf(under);
}

function* remoteChunksIn(step: Iterable<Chunk>): Generator<Chunk> {
  for (const chunk of step) yield* remoteChunksOf(chunk);
}

/** Loads the chunks of a sequence of steps ahead of the caller, who works through the same steps. */
export class ReadAhead {
  /** For the caller's own reading: a miss shows that what was loaded for the current step has been used. */
  readonly access: ChunkAccess;
  readonly #roomBytes: number;
  /** The bytes asked for on behalf of the caller's step, and of each later one that has been looked at. */
  #askedBytes: number[] = [];
  readonly #underWay = new Set<string>();
  #steps: Iterator<Iterable<Chunk>> | undefined;
  #heldBytes = 0;
  /** What is left of the last step that has been looked at. */
  #rest: Iterator<Chunk> | undefined;
  #lanes = 1;

  /** `roomBytes` is the part of the cache that may hold chunks which are not yet used. */
  constructor(access: ChunkAccess, roomBytes: number) {
    this.access = { ...access, onMiss: () => this.#release() };
    this.#roomBytes = roomBytes;
  }

  /** Starts on these steps, in place of any earlier ones. */
  follow(steps: Iterable<Iterable<Chunk>>): void {
    this.stop();
    this.#steps = steps[Symbol.iterator]();
    this.#advance();
  }

  /** Call it after each step. */
  pass(): void {
    if (this.#askedBytes.length === 0) this.#steps?.next();
    this.#heldBytes -= this.#askedBytes.shift() ?? 0;
    if (this.#askedBytes.length === 0) this.#rest = undefined;
    this.#advance();
  }

  /** Stops loading ahead. The loads that are under way go on. */
  stop(): void {
    [this.#steps, this.#rest, this.#askedBytes, this.#heldBytes] = [undefined, undefined, [], 0];
  }

  /** Lets a step go on that needs more than the room. */
  #release(): void {
    if (this.#askedBytes.length !== 1 || this.#underWay.size > 0) return;
    this.#heldBytes = this.#askedBytes[0] = 0;
    this.#advance();
  }

  #next(): Chunk | undefined {
    for (;;) {
      const chunk = this.#rest?.next();
      if (chunk && !chunk.done) return chunk.value;
      const step = this.#askedBytes.length < MAX_STEPS_AHEAD ? this.#steps?.next() : undefined;
      if (!step || step.done) return undefined;
      this.#rest = remoteChunksIn(step.value);
      this.#askedBytes.push(0);
    }
  }

  async #load(chunk: Chunk): Promise<void> {
    const { cache, fetch, borrow } = this.access;
    // A chunk that the one cache has needs no working copy yet.
    if (borrow && (await borrow(chunk, { min: boxOfChunk(chunk).min, size: ONE }, () => {}))) return;
    return fetch ? fetch(chunk) : loadChunk(cache, chunk);
  }

  #advance(): void {
    const { cache } = this.access;
    while (this.#underWay.size < this.#lanes && this.#heldBytes < this.#roomBytes) {
      const chunk = this.#next();
      if (!chunk) return;
      const [key, bytes] = [keyOfChunk(chunk), bytesOfChunk(chunk)];
      if (bytes > this.#roomBytes || this.#underWay.has(key) || cache.has(chunk.array.id, chunk.index)) continue;
      this.#askedBytes[this.#askedBytes.length - 1] += bytes;
      this.#heldBytes += bytes;
      this.#lanes = lanesFor(chunk.array);
      this.#underWay.add(key);
      this.#load(chunk)
        .then(() => {
          this.#underWay.delete(key);
          this.#advance();
        })
        // The caller meets the same failure if it does need the chunk.
        .catch(() => this.stop());
    }
  }
}
