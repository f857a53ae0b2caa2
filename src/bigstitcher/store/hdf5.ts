// HDF5 containers. Workers cannot share one file, so blocks wait in FILE.partial. One writer then appends them to the
// file if they only fill its empty volumes. Otherwise it copies them, and all that the old file holds besides, into a
// new file, which takes the old one's name.

import { FuseError } from "../../base/errors.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { type JobPaths, jobPathsOf } from "../../jobs/state/paths.js";
import { arrayOf } from "../../output/formats/arrays.js";
import { partialPathsOf } from "../../output/state/locate.js";
import { readStoredJob, readTotals } from "../../output/state/stored-job.js";
import { volumeCount } from "../../output/volume/job.js";
import type { ArrayAddress } from "../../storage/array/chunked-array.js";
import type { TargetArray } from "../../storage/array/target-array.js";
import type { WholeArray } from "../../storage/formats/existing-array.js";
import { type Hdf5Object, openHdf5 } from "../../storage/hdf5/objects.js";
import { addShards, type Hdf5Target } from "../../storage/hdf5/writer/copy.js";
import { Hdf5Writer } from "../../storage/hdf5/writer/file.js";
import { type EmptyVolume, fillEmptyVolumes } from "../../storage/hdf5/writer/fill.js";
import { localStats, removeEmptyFolders } from "../../storage/io/file-system.js";
import type { JsonObject } from "../../storage/io/json.js";
import { kindAt } from "../../storage/io/read.js";
import { createFile, removeTree } from "../../storage/io/write.js";
import { StoredChunks } from "../../storage/zarr/stored-chunks.js";
import { FolderHierarchy, isSameLayout } from "./folder.js";
import {
  arrayFor,
  attributesIn,
  copyVolume,
  type ExistingNode,
  holdsVoxels,
  nativeAttributes,
  nodesIn,
  takesChunksOf,
} from "./hdf5-tree.js";
import type { Hierarchy, Node } from "./hierarchy.js";
import { withLock } from "./lock.js";

interface Entry extends ExistingNode {
  /** The fused array whose voxels go into the new file, instead of those of `dataset`. */
  readonly staged?: TargetArray;
}

/** The arrays of a job, if it is finished and still waits to be packed. */
async function stagedArrays(paths: JobPaths): Promise<TargetArray[]> {
  const job = (await readTotals(paths)) && (await readStoredJob(paths))?.job;
  if (!job) return [];
  const levels = [...job.levels.keys()].slice(job.stages[0].firstLevel);
  return Array.from({ length: volumeCount(job) }, (_, volume) =>
    levels.map((level) => arrayOf(job, level, volume)),
  ).flat();
}

export class Hdf5Hierarchy implements Hierarchy {
  readonly storage = "HDF5";
  readonly workFolder: string;
  readonly #staging: FolderHierarchy;

  constructor(
    readonly location: string,
    private readonly signal?: AbortSignal,
  ) {
    this.workFolder = partialPathsOf(location).output;
    this.#staging = new FolderHierarchy(this.workFolder, "ZARR", signal);
  }

  async attributesOf(key: string): Promise<JsonObject> {
    const object = await this.#find(key);
    return object ? attributesIn(object) : {};
  }

  async arrayAt(key: string): Promise<WholeArray | undefined> {
    const object = await this.#find(key);
    return object && (await object.shape()) && arrayFor(await object.dataset());
  }

  async holdsBlocks(key: string): Promise<boolean> {
    const object = await this.#find(key);
    if (!object || !(await object.shape())) return false;
    const dataset = await object.dataset();
    const array = arrayFor(dataset);
    return !array || holdsVoxels({ key, array, dataset });
  }

  addressOf(key: string): ArrayAddress {
    return { format: "hdf5", path: this.location, dataset: key };
  }

  async check(nodes: readonly Node[]): Promise<void> {
    await this.#merged(nodes);
  }

  define(nodes: readonly Node[], obsolete: readonly string[] = []): Promise<void> {
    return withLock(this.workFolder, this.signal, async (lock) => {
      const entries = await this.#merged(nodes);
      for (const key of obsolete) entries.delete(key);
      for (const { key, array } of nodes) {
        const { dataset, ...entry } = entries.get(key) ?? { key };
        const old = dataset && arrayFor(dataset);
        entries.set(key, { ...entry, dataset: old && array && isSameLayout(old, array) ? dataset : undefined });
      }
      await this.#write(entries.values(), lock.temporary());
    });
  }

  async open(nodes: readonly Node[]): Promise<void> {
    await mapConcurrent(
      nodes.filter(({ array }) => array),
      ({ key, array }) => this.#staging.defineNode({ key, array }),
    );
  }

  close(nodes: readonly Node[], jobs: readonly string[]): Promise<void> {
    return this.pack(
      jobs.map((name) => jobPathsOf(this.workFolder, name)),
      nodes,
    );
  }

  /** Moves the arrays of finished jobs into the file. Those that another run has packed meanwhile are passed over. */
  pack(allPaths: readonly JobPaths[], nodes: readonly Node[] = []): Promise<void> {
    return withLock(this.workFolder, this.signal, async (lock) => {
      const found = await mapConcurrent(allPaths, stagedArrays);
      const arrays = found.flat();
      if (arrays.length === 0) return;
      if (!(await this.#fillInPlace(arrays, nodes))) {
        const entries = await this.#merged(nodes);
        for (const staged of arrays) entries.set(staged.key, { ...entries.get(staged.key), key: staged.key, staged });
        await this.#write(entries.values(), lock.temporary());
      }
      // The state goes first, so that no job counts as finished without its blocks.
      for (const { state } of allPaths.filter((_, i) => found[i].length > 0)) {
        await removeTree(state);
        removeEmptyFolders(this.workFolder, state.slice(this.workFolder.length));
      }
      await mapConcurrent(arrays, ({ key }) => this.#staging.removeArray(key));
    });
  }

  /** Returns false, and changes nothing, if more has to be done than to fill empty volumes. */
  async #fillInPlace(arrays: readonly TargetArray[], nodes: readonly Node[]): Promise<boolean> {
    const keys = new Set(arrays.map(({ key }) => key));
    if (!localStats(this.location) || nodes.some(({ key, attributes }) => attributes || !keys.has(key))) return false;
    const volumes: EmptyVolume[] = [];
    for (const array of arrays) {
      const object = await this.#find(array.key);
      const dataset = object && (await object.shape()) && (await object.dataset());
      if (!object || !dataset || dataset.file.path !== this.location || !takesChunksOf(dataset, array)) return false;
      volumes.push({ address: object.address, chunks: new StoredChunks(this.workFolder, array) });
    }
    return fillEmptyVolumes(this.location, volumes, this.signal);
  }

  async #find(key: string): Promise<Hdf5Object | undefined> {
    return (await kindAt(this.location)) ? (await openHdf5(this.location)).get(key) : undefined;
  }

  /** Returns the nodes of the file, with these nodes added. */
  async #merged(nodes: readonly Node[]): Promise<Map<string, Entry>> {
    const [root, entries] = [await this.#find(""), new Map<string, Entry>()];
    if (root) for await (const node of nodesIn(this.location, root)) entries.set(node.key, node);
    const isDataset = (node?: Node): boolean => (node?.array ?? node?.table) !== undefined;
    for (const node of nodes) {
      const old = entries.get(node.key);
      const names = node.key.split("/");
      const holder = names
        .map((_, depth) => names.slice(0, depth).join("/"))
        .find((key) => isDataset(entries.get(key)));
      if (holder !== undefined || (old && isDataset(old) !== isDataset(node))) {
        const problem = `/${node.key} cannot be created, because /${holder ?? node.key} is a ${holder || isDataset(old) ? "dataset" : "group"}`;
        throw new FuseError("OUTPUT_EXISTS", `${this.location}: ${problem}. Choose another name, or another file.`);
      }
      const attributes = { ...old?.attributes, ...node.attributes };
      entries.set(node.key, { ...node, ...(old?.dataset && { dataset: old.dataset }), attributes });
    }
    return entries;
  }

  async #write(entries: Iterable<Entry>, temporary: string): Promise<void> {
    const file = createFile(this.location, temporary, { model: this.location });
    try {
      const target = { hdf5: new Hdf5Writer(file), file, signal: this.signal };
      for (const entry of entries) await this.#add(target, entry);
      target.hdf5.finish();
      await file.commit(true);
    } finally {
      await file.abandon();
    }
  }

  async #add(target: Hdf5Target, { key, array, table, dataset, staged, ...entry }: Entry): Promise<void> {
    const [{ hdf5 }, attributes] = [target, nativeAttributes(entry.attributes)];
    const old = dataset && arrayFor(dataset);
    if (staged) {
      await addShards(target, key, new StoredChunks(this.workFolder, staged), attributes);
    } else if (dataset && old) {
      await copyVolume(target, key, old, dataset, attributes);
    } else if (array) {
      const { size, blockSize: chunkSize, dataType, compression } = array;
      const deflateLevel = compression.useZlib ? compression.level : undefined;
      hdf5.beginVolume(key, { size, chunkSize, dataType, deflateLevel, attributes }).end();
    } else if (table) {
      const values = table.type === "int32" ? Int32Array.from(table.rows.flat()) : Float64Array.from(table.rows.flat());
      hdf5.addTable(key, { values, shape: [table.rows.length, 3] }, attributes);
    } else {
      hdf5.addGroup(key, attributes);
    }
  }
}
