import { FuseError } from "../../base/errors.js";
import { fileStore } from "../local/file-store.js";
import { bucketStore, webStore } from "../remote/remote-stores.js";
import { accessAt } from "../store/access.js";
import { isRemote, isS3 } from "../store/location.js";
import type { Store, StoreWriter } from "../store/store.js";

export function storeOf(location: string): Store {
  if (!isRemote(location)) return fileStore;
  return isS3(location) ? bucketStore : webStore;
}

export function hasLatency(location: string): boolean {
  return storeOf(location).hasLatency;
}

export function canList(location: string): boolean {
  const store = storeOf(location);
  return store.canList && !(store.hasLatency && accessAt(location).search?.denial);
}

/** The writer of a location's store. It refuses a location that is read-only. */
export function writerOf(location: string): StoreWriter {
  const { writer } = storeOf(location);
  if (writer) return writer;
  throw new FuseError("UNSUPPORTED", `${location}: only folders and s3:// buckets can be written. Give one of those.`);
}
