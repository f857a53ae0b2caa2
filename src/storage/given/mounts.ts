// A store that a program has passed in gets a location such as store://1, so that all formats read it like a server.
// It cannot be copied to another thread, which therefore asks the one that has it.

import { badOption, codeOf, FuseError, messageOf } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import { originOf } from "../store/location.js";
import { GivenFiles, type Part, type Range, type ReadableStore } from "./files.js";

export interface StoreQuestion {
  readonly location: string;
  /** Without it the whole file is wanted. */
  readonly wanted?: Range | "size";
}

/** Undefined stands for a missing file. */
export type StoreAnswer = Part | number | "folder" | undefined;

export interface Mount {
  readonly root: string;
  unmount(): void;
}

const mounted = new Map<string | undefined, GivenFiles>();
let mountCount = 0;
let relay: ((question: StoreQuestion) => Promise<StoreAnswer>) | undefined;

export function mountStore(store: ReadableStore): Mount {
  if (typeof store?.get !== "function")
    throw badOption(`store must be one of zarrita's readable stores, with a method get. Found ${quote(store)}.`);
  const [root, files] = [`store://${++mountCount}`, new GivenFiles(store)];
  mounted.set(root, files);
  return {
    root,
    unmount(): void {
      mounted.delete(root);
      files.close();
    },
  };
}

/** Makes this thread pass its questions on. */
export function relayStoreQuestions(ask: (question: StoreQuestion) => Promise<StoreAnswer>): void {
  relay = ask;
}

export async function askStore({ location, wanted }: StoreQuestion): Promise<StoreAnswer> {
  if (relay) return relay({ location, wanted });
  const root = originOf(location) ?? "";
  const files = mounted.get(root);
  if (!files) throw new FuseError("CLOSED", `${location}: no open dataset has this store. Open it with its store.`);
  const key = `/${location.slice(root.length + 1)}` as const;
  try {
    return await (wanted === "size" ? files.sizeOf(key) : files.read(key, wanted));
  } catch (error) {
    if (codeOf(error) === "EISDIR") return "folder";
    if (codeOf(error) === "ENOTDIR") return undefined;
    const problem = `the store fails to give it (${messageOf(error)})`;
    throw new FuseError("READ_FAILED", `${location}: ${problem}. Check the store, and read again.`, error);
  }
}
