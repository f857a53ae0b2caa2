// Finds the place of a chunk in the file from its coordinates. An index is searched where it lies, and never listed.
import type { Cursor } from "./cursor.js";
import type { Hdf5File } from "./file.js";
import { extensibleArray, fixedArray, type Table } from "./tables.js";
import { firstWhere, type OldNode, readOldNode, Tree } from "./trees.js";

export interface StoredChunk {
  readonly address: number;
  readonly bytes: number;
  /** A bit for each filter that it bypassed. */
  readonly skipped: number;
}

/** An index returns undefined for a chunk that was never written. */
export type ChunkIndex = (coordinates: readonly number[]) => Promise<StoredChunk | undefined>;

export interface ChunkGrid {
  readonly file: Hdf5File;
  readonly maxShape: readonly number[];
  readonly chunkShape: readonly number[];
  readonly chunkBytes: number;
  readonly isFiltered: boolean;
}

export function singleChunk(address: number | undefined, bytes: number, skipped: number): ChunkIndex {
  return async () => (address === undefined ? undefined : { address, bytes, skipped });
}

/** Compares the 64-bit numbers at a cursor with some others, in lexical order. */
function compare(key: Cursor, wanted: readonly number[]): number {
  for (const value of wanted) {
    const difference = key.integer(8) - value;
    if (difference !== 0) return difference;
  }
  return 0;
}

/** A key is the stored size, the skipped filters, and the first voxel of the first chunk of its child. */
export function oldTreeIndex({ file, chunkShape }: ChunkGrid, address: number): ChunkIndex {
  const keyBytes = 16 + 8 * chunkShape.length;
  let lastLeaf: OldNode | undefined;
  /** These nodes have no checksum. A key that is out of place would read as a chunk that was never written. */
  const checkKeys = (node: OldNode): void => {
    let previous: number[] | undefined;
    for (let i = 0; i < node.count; i++) {
      const key = node.key(i).skip(8);
      const start = chunkShape.map(() => key.integer(8));
      const isOffGrid = start.some((value, axis) => value % chunkShape[axis] !== 0);
      if (isOffGrid || (previous && compare(node.key(i).skip(8), previous) <= 0)) throw key.damaged("is out of order");
      previous = start;
    }
  };
  let lastChecked: number | undefined;
  return async (coordinates) => {
    const start = coordinates.map((value, axis) => value * chunkShape[axis]);
    const order = (node: OldNode, index: number): number => compare(node.key(index).skip(8), start);
    const isNear = lastLeaf && order(lastLeaf, 0) <= 0 && order(lastLeaf, lastLeaf.count - 1) >= 0;
    let node = lastLeaf && isNear ? lastLeaf : await readOldNode(file, address, keyBytes);
    for (;;) {
      const index = firstWhere(node.count, (i) => order(node, i) > 0) - 1;
      if (index >= 0 && node.level > 0) {
        node = await readOldNode(file, node.child(index), keyBytes, node);
      } else if (index >= 0 && order(node, index) === 0) {
        lastLeaf = node;
        const key = node.key(index);
        return { bytes: key.integer(4), skipped: key.integer(4), address: node.child(index) };
      } else {
        if (node.count > 0 && node.child(0) !== lastChecked) checkKeys(node);
        lastChecked = node.count > 0 ? node.child(0) : undefined;
        return undefined;
      }
    }
  };
}

function parseEntry(entry: Cursor | undefined, { isFiltered, chunkBytes }: ChunkGrid): StoredChunk | undefined {
  const address = entry?.address();
  if (!entry || address === undefined) return undefined;
  if (!isFiltered) return { address, bytes: chunkBytes, skipped: 0 };
  return { address, bytes: entry.integer(entry.left - 4), skipped: entry.integer(4) };
}

/** The rank of a chunk in C order on the largest grid that the dataset may have, with its unlimited axis first. */
function rankOf(coordinates: readonly number[], { maxShape, chunkShape }: ChunkGrid): number {
  const unlimited = maxShape.indexOf(Infinity);
  return coordinates.reduce(
    (rank, value, axis) => (axis === unlimited ? rank : rank * Math.ceil(maxShape[axis] / chunkShape[axis]) + value),
    coordinates[unlimited] ?? 0,
  );
}

function tableIndex(open: (file: Hdf5File, address: number) => Promise<Table>): IndexKind["open"] {
  return (grid, address) => {
    let table: Table | undefined;
    return async (coordinates) => {
      table ??= await open(grid.file, address);
      return parseEntry(await table(rankOf(coordinates, grid)), grid);
    };
  };
}

function implicitIndex(grid: ChunkGrid, address: number): ChunkIndex {
  const bytes = grid.chunkBytes;
  return async (coordinates) => ({ address: address + rankOf(coordinates, grid) * bytes, bytes, skipped: 0 });
}

function treeIndex(grid: ChunkGrid, address: number): ChunkIndex {
  let tree: Tree | undefined;
  return async (coordinates) => {
    tree ??= await Tree.open(grid.file, address);
    const entryBytes = tree.recordBytes - 8 * coordinates.length;
    const [record] = await tree.find((each) => compare(each.skip(entryBytes), coordinates));
    return parseEntry(record?.part(entryBytes), grid);
  };
}

interface IndexKind {
  /** The length of the index's parameters in the layout message, which the index's own header repeats. */
  readonly parameterBytes: number;
  open(grid: ChunkGrid, address: number): ChunkIndex;
}

/** The indexes of HDF5 1.10 and later, by their number. */
export const INDEXES: Readonly<Record<number, IndexKind | undefined>> = {
  2: { parameterBytes: 0, open: implicitIndex },
  3: { parameterBytes: 1, open: tableIndex(fixedArray) },
  4: { parameterBytes: 5, open: tableIndex(extensibleArray) },
  5: { parameterBytes: 6, open: treeIndex },
};
