import {
  closeSync,
  existsSync,
  fstatSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { codeOf, FuseError } from "../../base/errors.js";
import { endsEarly, readFailure, tooLong } from "../store/read-errors.js";
import type { Reader, Store } from "../store/store.js";
import { PendingFile, removeLocalFile, removeLocalTree, writing } from "./files.js";
import { retrying, STALE_HANDLE } from "./retries.js";
import { realPath, statOf } from "./status.js";

// Files are read synchronously. The caller is a thread with nothing else to do, and libuv's pool would only add latency.
const MAX_READ_BYTES = 2 ** 30;

/** An open file. Its descriptor is replaced when NFS calls it stale. */
interface OpenFile {
  descriptor: number;
}

function fileReader(location: string, file: OpenFile): Reader {
  const reopen = (): void => {
    const stale = file.descriptor;
    file.descriptor = openSync(location, "r");
    closeSync(stale);
  };
  const { size, mtimeMs } = retrying(() => fstatSync(file.descriptor), STALE_HANDLE, reopen);
  const reopenSame = (): void => {
    reopen();
    const now = fstatSync(file.descriptor);
    if (now.size !== size || now.mtimeMs !== mtimeMs) throw new Error("it was replaced while it was being read");
  };
  return {
    size,
    async read(position: number, into: Uint8Array): Promise<Uint8Array> {
      if (!(position + into.length <= size)) throw endsEarly(location, size, position + into.length);
      for (let done = 0, count = 0; done < into.length; done += count) {
        try {
          const length = Math.min(into.length - done, MAX_READ_BYTES);
          count = retrying(
            () => readSync(file.descriptor, into, done, length, position + done),
            STALE_HANDLE,
            reopenSame,
          );
        } catch (error) {
          throw readFailure(location, error);
        }
        if (count === 0) throw endsEarly(location, size, position + into.length);
      }
      return into;
    },
  };
}

/** A link whose target is gone looks like a file that was never written, but it stands for data that is lost. */
function refuseDanglingLink(location: string): void {
  let path = location;
  while (!lstatSync(path, { throwIfNoEntry: false }) && dirname(path) !== path) path = dirname(path);
  if (existsSync(path)) return;
  const problem = `it is a link to ${readlinkSync(path)}, which does not exist`;
  throw new FuseError("MISSING_INPUT", `${path}: ${problem}. Restore that, or mount the drive that holds it.`);
}

export const fileStore: Store = {
  hasLatency: false,
  canList: true,
  isFileSystem: true,

  async withReader(location, use) {
    let file: OpenFile;
    try {
      file = { descriptor: retrying(() => openSync(location, "r")) };
    } catch (error) {
      if (codeOf(error) !== "ENOENT") throw readFailure(location, error);
      refuseDanglingLink(location);
      return undefined;
    }
    try {
      return await use(fileReader(location, file));
    } finally {
      closeSync(file.descriptor);
    }
  },

  readAll: (location, maxBytes, scratch) =>
    fileStore.withReader(location, (reader) => {
      if (reader.size > maxBytes) throw tooLong(location, reader.size, maxBytes);
      return reader.read(0, scratch?.take(reader.size) ?? new Uint8Array(reader.size));
    }),

  async kindAt(location) {
    const stats = statOf(location);
    return stats && (stats.isDirectory() ? "folder" : "file");
  },

  sizeOf: async (location) => statOf(location)?.size,

  async versionOf(location) {
    const stats = statOf(location);
    return stats && `${stats.ino} ${stats.ctimeMs} ${stats.size} ${location}`;
  },

  async namesIn(folder) {
    try {
      return retrying(() => readdirSync(folder));
    } catch (error) {
      if (codeOf(error) === "ENOENT") return [];
      throw readFailure(folder, error);
    }
  },

  async *filesUnder(folder) {
    const pending = [""];
    for (let prefix = pending.pop(); prefix !== undefined; prefix = pending.pop()) {
      for (const name of await fileStore.namesIn(join(folder, prefix))) {
        const stats = statOf(join(folder, prefix, name));
        if (stats?.isDirectory()) pending.push(`${prefix}${name}/`);
        else if (stats) yield { name: prefix + name, bytes: stats.size, modifiedMs: stats.mtimeMs };
      }
    }
  },

  linkTargetOf: (location) =>
    existsSync(location) && lstatSync(location).isSymbolicLink() ? realPath(location) : undefined,

  writer: {
    createFile: (location, temporary, { mode }) => new PendingFile(location, temporary, mode),
    makeFolder: async (location) => void writing(location, () => mkdirSync(location, { recursive: true })),
    removeFile: async (location) => removeLocalFile(location),
    async removeFiles(folder, names) {
      for (const name of names) removeLocalFile(join(folder, name));
    },
    removeTree: removeLocalTree,
  },
};
