// Finds the files that a dataset names. It may have been written on another machine or system, and moved since.

import { FuseError } from "../../base/errors.js";
import { formatCount, quote } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { isAbsolute, resolve } from "../../runtime/paths.js";
import {
  absolute,
  displayLocation,
  folderOf,
  isGivenStore,
  isRemote,
  isS3,
  joinLocation,
  nameOf,
  originOf,
  unescaped,
} from "../store/location.js";
import { kindAt, namesIn } from "./read.js";
import { storeOf } from "./stores.js";

const WINDOWS_ROOT = /^([a-z]:[\\/]|\\\\)/i;
/** How many of a path's last names are looked for in another folder. */
const MAX_TAIL = 12;

/** A path as a dataset gives it. */
interface Written {
  readonly text: string;
  /** The location that the path means if nothing has moved. */
  readonly stated: string;
  readonly names: readonly string[];
  readonly isRelative: boolean;
}

function parseWritten(base: string, text: string): Written {
  const isUri = /^file:/i.test(text);
  const plain = isUri ? unescaped(text).replace(/^file:(\/\/(localhost)?(?=\/))?(\/(?=[a-z]:))?/i, "") : text;
  if (isRemote(plain)) {
    const stated = absolute(isS3(plain) ? unescaped(plain) : plain);
    return { text, stated, names: unescaped(stated).split("/").slice(3), isRelative: false };
  }
  const names = plain.split(/[\\/]/).filter((name) => name !== "" && name !== ".");
  if (isAbsolute(plain)) return { text, stated: resolve(plain), names, isRelative: false };
  if (WINDOWS_ROOT.test(plain)) return { text, stated: plain, names, isRelative: false };
  return { text, stated: joinLocation(base, isRemote(base) ? names.join("/") : plain), names, isRelative: true };
}

/** Windows and macOS ignore letter case, and how accents are encoded. */
function fold(name: string): string {
  return name.normalize("NFC").toLowerCase();
}

/** A location that may not be read counts as absent. Opening the stated path then reports why. */
export function exists(location: string): Promise<boolean> {
  return kindAt(location).then(Boolean, () => false);
}

async function markedAt(location: string, marks: readonly string[]): Promise<string | undefined> {
  for (const mark of marks) if (await exists(joinLocation(location, mark))) return location;
  return undefined;
}

/** The ends of a path that can lie in another folder, longest first. */
function tailsOf({ names }: Written): string[][] {
  const usable = names.slice(names.lastIndexOf("..") + 1).slice(-MAX_TAIL);
  return usable.map((_, start) => usable.slice(start));
}

/** Like `tailsOf`, less the ends that two paths share: `a/1.tif` and `b/1.tif` must not both become `1.tif`. */
function distinctTails(all: readonly Written[]): (path: Written) => string[][] {
  const keyOf = (names: readonly string[]): string => fold(names.join("/"));
  let byName: Map<string, Written[]> | undefined;
  const shared = new Map<string, Set<string>>();
  const sharedAmong = (namesakes: readonly Written[]): Set<string> => {
    const [seen, twice] = [new Set<string>(), new Set<string>()];
    for (const path of new Map(namesakes.map((each) => [keyOf(each.names), each])).values()) {
      for (const key of tailsOf(path).map(keyOf)) (seen.has(key) ? twice : seen).add(key);
    }
    return twice;
  };
  return (path) => {
    byName ??= groupBy(all, ({ names }) => keyOf(names.slice(-1)));
    const name = keyOf(path.names.slice(-1));
    const namesakes = byName.get(name) ?? [];
    if (namesakes.length < 2) return tailsOf(path);
    const taken = shared.get(name) ?? sharedAmong(namesakes);
    shared.set(name, taken);
    return tailsOf(path).filter((tail) => !taken.has(keyOf(tail)));
  };
}

/** The folders in which two paths begin to differ, seen from their ends. */
function changeOfFolder(from: Written, to: string): string {
  const [before, after] = [from.stated, to].map((path) => unescaped(path).split(/[\\/]/).map(fold));
  while (before.length > 0 && before.at(-1) === after.at(-1)) {
    before.pop();
    after.pop();
  }
  return JSON.stringify([before, after]);
}

export class PathResolver {
  readonly notices: string[] = [];
  readonly warnings: string[] = [];
  /** The file that describes the dataset, and its folder. */
  readonly #file: string;
  #home: string;
  readonly #data: string | undefined;
  /**
   * The entries of folders, by their names in lower case. Null stands for several entries, between which we do not
   * choose.
   */
  readonly #listings = new Map<string, Map<string, string | null>>();
  #base: string;
  #baseText = ".";
  #isHomeChosen = false;
  readonly #needsAllFiles: boolean;

  /**
   * `data` is where the user says that the voxels are. A list of tiles `needsAllFiles`, whereas an XML often names time
   * points that have not been copied.
   */
  constructor(file: string, data?: string, needsAllFiles = false) {
    this.#needsAllFiles = needsAllFiles;
    this.#file = file;
    this.#home = folderOf(file);
    this.#base = this.#home;
    this.#data = data && absolute(data);
  }

  /** The folder to which paths are relative. */
  get base(): string {
    return this.#base;
  }

  /**
   * A file that is a link, as Nextflow stages it, has its data beside its target. With git-annex it is beside the link.
   * The first files that are asked for decide, and the link's folder wins a tie.
   */
  async #chooseHome(texts: readonly string[]): Promise<void> {
    const linked = this.#isHomeChosen ? undefined : storeOf(this.#file).linkTargetOf?.(this.#file);
    if (linked === undefined) return;
    this.#isHomeChosen = true;
    const target = new PathResolver(linked);
    await target.setBase(this.#baseText);
    if ((await target.#countFound(texts)) <= (await this.#countFound(texts))) return;
    [this.#home, this.#base] = [target.#home, target.#base];
    this.notices.splice(0, Infinity, ...target.notices);
  }

  async #countFound(texts: readonly string[]): Promise<number> {
    const paths = texts.map((text) => parseWritten(this.#base, text));
    const beside = this.#searcher(paths, this.#home);
    let count = 0;
    for (const path of paths) if ((await this.#inPlace(path)) ?? (await this.#beside(path, beside))) count++;
    return count;
  }

  async setBase(text: string): Promise<void> {
    this.#baseText = text;
    const { stated, isRelative } = parseWritten(this.#home, text);
    const isUsable =
      isRemote(stated) || (!this.#isForbidden(stated) && (await kindAt(stated).catch(() => undefined)) === "folder");
    if (isUsable) this.#base = stated;
    else if (!isRelative)
      this.notices.push(`There is no folder ${stated}, so paths start at ${displayLocation(this.#home)}.`);
  }

  /**
   * The one file or folder that holds the voxels. A folder has `marks`, files of which it holds at least one, because a
   * server cannot be asked for the folder itself. BigStitcher writes the paths of folders as URIs.
   */
  async container(text: string, marks?: readonly string[]): Promise<string> {
    await this.#chooseHome([text]);
    const path = parseWritten(this.#base, marks && isRemote(this.#base) && !isRemote(text) ? unescaped(text) : text);
    return this.#data === undefined
      ? (await this.#findAll([path], marks))[0]
      : this.#containerIn(this.#data, path, marks);
  }

  /** Like `container`, for a location in a bucket. */
  async remote(location: string, marks: readonly string[]): Promise<string> {
    return this.#data === undefined
      ? location
      : this.#containerIn(this.#data, parseWritten(this.#base, location), marks);
  }

  async #containerIn(data: string, path: Written, marks?: readonly string[]): Promise<string> {
    const name = path.names.at(-1) ?? "";
    if (isRemote(data) && nameOf(data) === name) return data;
    if ((await this.#dataFolder(data)) !== data) return data;
    return (await this.#firstIn(data, tailsOf(path), marks)) ?? (marks ? data : joinLocation(data, name));
  }

  /**
   * Files of voxels, by the text that names each. One that is not found has the place where it should be.
   * Where they are the parts of a `master`, they have moved with it.
   */
  async files(texts: Iterable<string>, master?: string): Promise<Map<string, string>> {
    const distinct = [...new Set(texts)];
    if (distinct.length === 0) return new Map();
    await this.#chooseHome(distinct);
    const paths = distinct.map((text) => parseWritten(this.#base, text));
    const data = this.#data && master ? folderOf(master) : this.#data;
    const found = data === undefined ? await this.#findAll(paths) : await this.#findInData(paths, data);
    return new Map(paths.map(({ text }, i) => [text, found[i]]));
  }

  /** Like `files`, for those that need not have moved with the voxels. */
  async sideFiles(texts: Iterable<string>): Promise<Map<string, string>> {
    const paths = [...new Set(texts)].map((text) => parseWritten(this.#base, text));
    const found = await this.#findAll(paths, undefined, {
      lastResort: this.#data && (await this.#dataFolder(this.#data)),
    });
    return new Map(paths.map(({ text }, i) => [text, found[i]]));
  }

  /** A path within a container, written as a URI or as a file name. */
  async inside(container: string, text: string): Promise<string> {
    const names = text.split(/[\\/]/);
    if (isRemote(container)) return joinLocation(container, ...names.map(unescaped));
    if (isRemote(this.#home) && names.map(unescaped).includes("..")) throw this.#forbidden(text);
    const stated = joinLocation(container, text);
    return (await exists(stated)) ? stated : ((await this.#firstIn(container, [names])) ?? stated);
  }

  async #dataFolder(data: string): Promise<string> {
    const kind = isRemote(data) ? await kindAt(data).catch(() => undefined) : await kindAt(data);
    if (kind || isRemote(data)) return kind === "file" ? folderOf(data) : data;
    const advice = "Give --data the file or folder that holds the voxels.";
    throw new FuseError("MISSING_INPUT", `${data}: it does not exist. ${advice}`);
  }

  async #findInData(paths: readonly Written[], data: string): Promise<string[]> {
    const folder = await this.#dataFolder(data);
    if (folder !== data && paths.length === 1) return [data];
    const search = this.#searcher(paths, folder);
    const found: string[] = [];
    for (const path of paths) found.push((await search(path)) ?? joinLocation(folder, ...(tailsOf(path)[0] ?? [])));
    return found;
  }

  /** Whoever serves a dataset must not get to choose which of the user's files are read. */
  #isForbidden(location: string): boolean {
    if (isGivenStore(location)) return originOf(location) !== originOf(this.#home);
    return isRemote(this.#home) && !isRemote(location);
  }

  #forbidden(text: string): FuseError {
    const problem = `it comes from a server and names the local file ${quote(text)}, which is not read`;
    return new FuseError(
      "BAD_INPUT",
      `${this.#file}: ${problem}. If you do mean that file, give its folder with --data.`,
    );
  }

  /**
   * Files of voxels are taken from another place only if one change of folder explains all that are missing. Otherwise a
   * file of the same name is more likely another one. Side files, for which `side` is given, may each lie elsewhere.
   */
  async #findAll(
    paths: readonly Written[],
    marks?: readonly string[],
    side?: { lastResort?: string },
  ): Promise<string[]> {
    const beside = this.#searcher(paths, this.#home, marks);
    const elsewhere = side?.lastResort === undefined ? undefined : this.#searcher(paths, side.lastResort, marks);
    const inPlace = new Map<Written, string>();
    const moved = new Map<Written, string>();
    for (const path of paths) {
      const own = await this.#inPlace(path);
      const other = own ? undefined : ((await this.#beside(path, beside)) ?? (await elsewhere?.(path)));
      if (own) inPlace.set(path, own);
      if (other) moved.set(path, other);
    }
    const changes = new Set([...moved].map(([from, to]) => changeOfFolder(from, to)));
    const areSomeLost = this.#needsAllFiles && inPlace.size + moved.size < paths.length;
    if (!side && moved.size > 0 && (changes.size > 1 || areSomeLost)) {
      const [[, example]] = moved;
      const problem = "no single change of folder explains all files that are missing";
      this.notices.push(
        `Files such as ${displayLocation(example)} are not read, because ${problem}. --data names their folder.`,
      );
      moved.clear();
    }
    if (moved.size > 0) {
      const [[from, to]] = moved;
      const others = moved.size > 1 ? `, and so for ${formatCount(moved.size - 1, "other file")}` : "";
      this.warnings.push(`There is no ${from.stated}, so ${displayLocation(to)} is read instead${others}.`);
    }
    return paths.map((path) => {
      const found = inPlace.get(path) ?? moved.get(path);
      if (!found && this.#isForbidden(path.stated)) throw this.#forbidden(path.text);
      return found ?? path.stated;
    });
  }

  /** A remote location is assumed to exist, so that no host is contacted before voxels are wanted. */
  async #inPlace({ stated, names, isRelative }: Written): Promise<string | undefined> {
    if (this.#isForbidden(stated)) return undefined;
    if (isRemote(stated) || (await exists(stated))) return stated;
    if (isRelative) return this.#firstIn(this.#base, [names]);
    return isAbsolute(stated) && stated.startsWith(this.#home) ? this.#firstIn("/", [names]) : undefined;
  }

  /** A path below the base keeps its folders: a file of that name elsewhere is more likely another one. */
  #beside(path: Written, search: (path: Written) => Promise<string | undefined>): Promise<string | undefined> {
    return path.isRelative && path.names[0] !== ".." ? this.#firstIn(this.#home, [path.names]) : search(path);
  }

  /** Looks for the ends of paths in a folder. On a server, one file that is found answers for its whole folder. */
  #searcher(
    paths: readonly Written[],
    folder: string,
    marks?: readonly string[],
  ): (path: Written) => Promise<string | undefined> {
    const tails = distinctTails(paths);
    const remoteFolders = new Map<string, string>();
    return async (path) => {
      const key = path.names.slice(0, -1).join("/");
      const known = remoteFolders.get(key);
      if (known) return joinLocation(known, path.names[path.names.length - 1]);
      const found = await this.#firstIn(folder, tails(path), marks);
      if (found && isRemote(found)) remoteFolders.set(key, folderOf(found));
      return found;
    };
  }

  async #firstIn(
    folder: string,
    tails: readonly (readonly string[])[],
    marks: readonly string[] = [""],
  ): Promise<string | undefined> {
    for (const tail of tails) {
      for (const names of tail.some((name) => name.includes("%")) ? [tail, tail.map(unescaped)] : [tail]) {
        const found = isRemote(folder)
          ? await markedAt(joinLocation(folder, ...names), marks)
          : await this.#respell(folder, names);
        if (found) return found;
      }
    }
    return undefined;
  }

  async #respell(folder: string, names: readonly string[]): Promise<string | undefined> {
    let path = folder;
    for (const name of names) {
      const entry = /^\.{0,2}$/.test(name) ? name : (await this.#list(path)).get(fold(name));
      if (entry === undefined) return undefined;
      path = joinLocation(path, entry ?? name);
    }
    return (await exists(path)) ? path : undefined;
  }

  async #list(folder: string): Promise<Map<string, string | null>> {
    const known = this.#listings.get(folder);
    if (known) return known;
    const entries = new Map<string, string | null>();
    for (const name of await namesIn(folder).catch(() => [])) {
      entries.set(fold(name), entries.has(fold(name)) ? null : name);
    }
    this.#listings.set(folder, entries);
    return entries;
  }
}
