import type { FuseError } from "../../base/errors.js";
import type { Scratch } from "../bytes/scratch.js";
import type { Sink } from "../bytes/sink.js";

export interface ByteRange {
  readonly position: number;
  readonly length: number;
}

/** A file on its way to its location. Nothing is there until `commit`. */
export interface OutputFile extends Sink {
  /**
   * Lets go of what has been written so far, which outside `kept` can then no longer be patched. Call it often: it
   * bounds memory. During a `commit` it waits until the thread has room for another file.
   */
  drain(kept?: ByteRange): Promise<void>;
  /** With `durable`, the file also survives a power cut. */
  commit(durable?: boolean): Promise<FileSummary>;
  /** Gives back the descriptor; the next write takes a new one. */
  close(): void;
  /** Frees what an uncommitted file holds. It never fails. */
  abandon(): Promise<void>;
}

export interface FileSummary {
  readonly bytes: number;
  /** The checksum is a CRC-32. */
  readonly checksum: number;
}

/** Random access to one stored object. */
export interface Reader {
  readonly size: number;
  /** Fills `into` from `position`, or throws if the object ends first. */
  read(position: number, into: Uint8Array): Promise<Uint8Array>;
}

export interface StoredFile {
  /** Its path below the folder that was listed, with `/` between names. */
  readonly name: string;
  readonly bytes: number;
  readonly modifiedMs: number;
}

/** Where bytes are kept: the file system, a web server or an S3 bucket. `storeOf` finds the store of a location. */
export interface Store {
  /** Whether a request mostly waits for a server, so that requests should be few, large and concurrent. */
  readonly hasLatency: boolean;
  /** Whether `namesIn` and `filesUnder` work. A store that cannot list cannot tell a folder from nothing either. */
  readonly canList: boolean;
  /** Whether it has real folders and links, and files that can be edited in place and that any program can open. */
  readonly isFileSystem: boolean;
  /** Undefined if the store is read-only. */
  readonly writer?: StoreWriter;
  withReader<T>(location: string, use: (reader: Reader) => Promise<T>, firstBytes?: number): Promise<T | undefined>;
  readAll(location: string, maxBytes: number, scratch?: Scratch): Promise<Uint8Array | undefined>;
  kindAt(location: string): Promise<"file" | "folder" | undefined>;
  sizeOf(location: string): Promise<number | undefined>;
  versionOf(location: string): Promise<string | undefined>;
  namesIn(folder: string): Promise<string[]>;
  filesUnder(folder: string): AsyncGenerator<StoredFile>;
  /** For a store that has links: the file that a location leads to, if it is one. */
  linkTargetOf?(location: string): string | undefined;
}

export interface FileOptions {
  /** The permissions of a local file. */
  readonly mode?: number;
  /** About how long the file may become. A bucket needs it for a file of more than 40 GiB. */
  readonly mostBytes?: number;
}

export interface StoreWriter {
  createFile(location: string, temporary: string, options: FileOptions): OutputFile;
  makeFolder(location: string): Promise<void>;
  removeFile(location: string): Promise<void>;
  removeFiles(folder: string, names: readonly string[]): Promise<void>;
  removeTree(location: string, signal?: AbortSignal): Promise<void>;
  /** These two exist only where an interrupted upload leaves something behind. */
  abortUploads?(folder: string, startedBefore?: Date): Promise<void>;
  abortUploadsOf?(location: string): Promise<void>;
}

/** The settings that hold for all reading within one call. */
export interface Access {
  /** Reads buckets without credentials. */
  readonly anonymous?: boolean;
  /** Where the call writes. That bucket is exempt from `anonymous`. */
  readonly output?: string;
  /** The id of the array whose chunk is being loaded. Its files do not change, so what is learnt of them is kept. */
  readonly arrayId?: number;
  readonly search?: Search;
}

/** A search for the metadata of an input, which tries names that may not exist. */
export interface Search {
  /** The first refusal that was taken for a missing file, because the server refuses every name that it lacks. */
  denial?: FuseError;
}
