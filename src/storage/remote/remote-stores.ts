// The stores for web servers and for S3 buckets. Their code loads on first use, so a job on files never pays for it.

import { FuseError } from "../../base/errors.js";
import { accessAt } from "../store/access.js";
import { joinLocation, s3PlaceOf } from "../store/location.js";
import type { Store } from "../store/store.js";
import { bucketWriter } from "./bucket-writer.js";

const reader = (): Promise<typeof import("./reader.js")> => import("./reader.js");
const bucket = (): Promise<typeof import("./bucket.js")> => import("./bucket.js");

async function describe(location: string): ReturnType<typeof import("./download.js").describe> {
  return (await import("./download.js")).describe(location);
}

function cannotList(folder: string): FuseError {
  const advice = "Give the URL of a file, or use s3://.";
  return new FuseError("UNSUPPORTED", `${folder}: a web server cannot list a folder. ${advice}`);
}

export const webStore: Store = {
  hasLatency: true,
  canList: false,
  isFileSystem: false,
  withReader: async (location, use, firstBytes) => (await reader()).withReader(location, use, firstBytes),
  readAll: async (location, maxBytes, scratch) => (await reader()).readAll(location, maxBytes, scratch),
  async kindAt(location) {
    const found = await describe(location);
    return found && (found.isFolder ? "folder" : "file");
  },
  sizeOf: async (location) => (await describe(location))?.size,
  async versionOf(location) {
    const found = await describe(location);
    return found && `${found.stamp} ${found.size} ${location}`;
  },
  namesIn: (folder) => Promise.reject(cannotList(folder)),
  filesUnder(folder) {
    throw cannotList(folder);
  },
};

function isBucketRoot(location: string): boolean {
  return s3PlaceOf(joinLocation(location)).key === "";
}

export const bucketStore: Store = {
  ...webStore,
  canList: true,
  writer: bucketWriter,
  async kindAt(location) {
    if (isBucketRoot(location)) return "folder";
    const size = await bucketStore.sizeOf(location);
    // Some tools mark a folder with an empty object of its name.
    if (!size && !accessAt(location).search?.denial && (await (await bucket()).holdsAnything(location)))
      return "folder";
    return size === undefined ? undefined : "file";
  },
  sizeOf: async (location) => (isBucketRoot(location) ? undefined : webStore.sizeOf(location)),
  namesIn: async (folder) => (await bucket()).namesIn(folder),
  async *filesUnder(folder) {
    yield* (await bucket()).filesUnder(folder);
  },
};
