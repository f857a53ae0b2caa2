import { FuseError } from "../../base/errors.js";
import { joinLocation, s3PlaceOf } from "../store/location.js";
import type { StoreWriter } from "../store/store.js";
import { RequestFailure } from "./request.js";
import { Upload } from "./upload.js";

const removal = (): Promise<typeof import("./bucket-removal.js")> => import("./bucket-removal.js");

/** Aborting uploads needs a permission that many users lack, and the output is right without it. */
function ignoreDenial(error: unknown): void {
  if (!(error instanceof FuseError && error.cause instanceof RequestFailure && !error.cause.isTransient)) throw error;
}

export const bucketWriter: Required<StoreWriter> = {
  createFile: (location, _temporary, { mostBytes }) => new Upload(location, mostBytes),
  makeFolder: async () => {},
  removeFile: async (location) => (await removal()).removeFile(location),
  async removeFiles(folder, names) {
    const keys = names.map((name) => s3PlaceOf(joinLocation(folder, name)).key);
    await (await removal()).removeKeys(folder, keys);
  },
  async removeTree(location, signal) {
    await bucketWriter.abortUploads(location);
    await (await removal()).removeTree(location, signal);
  },
  abortUploads: async (folder, before) => (await removal()).abortUploads(folder, before).catch(ignoreDenial),
  abortUploadsOf: async (location) => (await removal()).abortUploadsOf(location).catch(ignoreDenial),
};
