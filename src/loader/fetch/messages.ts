// What the pool and a fetcher thread say to each other.

import type { PackedError } from "../../base/errors.js";
import type { StoreAnswer, StoreQuestion } from "../../storage/given/mounts.js";
import type { CacheMemory } from "../cache/memory.js";
import type { ArrayRef, Chunk } from "../chunks/chunk.js";
import type { Excerpt } from "../chunks/excerpt.js";
import type { AbsentChunk } from "./absent.js";
import type { Delivery } from "./queue.js";
import type { ClaimAnswer, ClaimQuestion, ExcerptQuestion, Settlement } from "./relay.js";
import type { FetchRequest } from "./request.js";

/** Both ends remember this many arrays, in the same order, so that an array's recipe is not copied with each chunk. */
export const REMEMBERED_ARRAYS = 16;

export interface FetchMessage extends Omit<FetchRequest, "chunk"> {
  readonly kind: "fetch";
  readonly chunk: Omit<Chunk, "array">;
  /** The array, or the id of one that the thread remembers. */
  readonly array: ArrayRef | number;
  /** The cache, or only its capacity if its memory cannot be shared. */
  readonly cache: CacheMemory | number;
  /** The credentials of URLs are sent along, because a thread may have started before they were given. */
  readonly secrets: readonly string[];
}

export interface FetchReport {
  readonly kind: "report";
  readonly key: string;
  readonly error?: PackedError;
  readonly delivery?: Delivery;
  readonly absent?: readonly AbsentChunk[];
  readonly heldBytes: number;
}

/** A thread asks for what only the pool's thread has. */
export type Question =
  { readonly store: StoreQuestion } | { readonly claim: ClaimQuestion } | { readonly excerpt: ExcerptQuestion };
export type Answer = StoreAnswer | ClaimAnswer | Excerpt;

export type ToFetcher =
  | FetchMessage
  | { readonly kind: "stop"; readonly key: string }
  | { readonly kind: "answer"; readonly serial: number; readonly answer?: Answer; readonly error?: PackedError };

export type FromFetcher =
  | FetchReport
  | { readonly kind: "question"; readonly serial: number; readonly question: Question }
  | { readonly kind: "settlement"; readonly settlement: Settlement };
