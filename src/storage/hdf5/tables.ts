// The fixed and the extensible array: tables with an entry for each chunk, whose long blocks are cut into pages.
import type { Cursor } from "./cursor.js";
import type { Hdf5File } from "./file.js";

/** A table returns undefined for an entry in a part that was never written. */
export type Table = (index: number) => Promise<Cursor | undefined>;

const WHAT = "a table of chunks";
const CHECKSUM_BYTES = 4;

interface Entries {
  readonly file: Hdf5File;
  readonly entryBytes: number;
  readonly perPage: number;
}

/** A block of `count` entries behind a prefix. Its pages each have a checksum, and so has the prefix before them. */
async function entryOfBlock(
  { file, entryBytes, perPage }: Entries,
  address: number,
  prefixBytes: number,
  count: number,
  index: number,
): Promise<Cursor> {
  if (count <= perPage) {
    const block = await file.structure(address, prefixBytes + count * entryBytes, WHAT, true);
    return block.skip(prefixBytes + index * entryBytes).part(entryBytes);
  }
  const page = Math.floor(index / perPage);
  const pageAt = address + prefixBytes + CHECKSUM_BYTES + page * (perPage * entryBytes + CHECKSUM_BYTES);
  const entries = await file.structure(pageAt, Math.min(perPage, count - page * perPage) * entryBytes, WHAT, true);
  return entries.skip((index % perPage) * entryBytes).part(entryBytes);
}

function hasBit(bitmap: Cursor, bit: number): boolean {
  return (bitmap.skip(Math.floor(bit / 8)).integer(1) & (128 >> (bit % 8))) !== 0;
}

export async function fixedArray(file: Hdf5File, address: number): Promise<Table> {
  const head = (await file.structure(address, 8 + file.lengthBytes + file.addressBytes, WHAT, true)).expect("FAHD");
  const entries = { file, entryBytes: head.skip(2).integer(1), perPage: 2 ** head.integer(1) };
  const [count, blockAt] = [head.length(), head.address()];
  const bitmapAt = 6 + file.addressBytes;
  const prefixBytes = bitmapAt + (count > entries.perPage ? Math.ceil(count / entries.perPage / 8) : 0);
  return async (index) => {
    if (index >= count) throw head.damaged("is too short for its dataset");
    if (blockAt === undefined) return undefined;
    if (prefixBytes > bitmapAt) {
      const prefix = await file.structure(blockAt, prefixBytes, WHAT, true);
      if (!hasBit(prefix.skip(bitmapAt), Math.floor(index / entries.perPage))) return undefined;
    }
    return entryOfBlock(entries, blockAt, prefixBytes, count, index);
  };
}

/**
 * The first entries lie in its root. Row r of the rest has 2^⌊r/2⌋ blocks of 2^⌈r/2⌉ · `leastEntries`. The root points
 * to the blocks of the first rows, and to a list of blocks for each further row.
 */
export async function extensibleArray(file: Hdf5File, address: number): Promise<Table> {
  const { addressBytes, lengthBytes } = file;
  const head = (await file.structure(address, 12 + 6 * lengthBytes + addressBytes, WHAT, true)).expect("EAHD");
  const [entryBytes, indexBits, inRoot, leastEntries, leastBlocks, pageBits] = head.skip(2).take(6);
  const rootAt = head.skip(6 * lengthBytes).address();
  const entries = { file, entryBytes, perPage: 2 ** pageBits };
  const [rows, firstRows] = [1 + indexBits - Math.log2(leastEntries), 2 * Math.log2(leastBlocks)];
  if (!Number.isInteger(rows) || !Number.isInteger(firstRows)) throw head.damaged("has a wrong header");
  const blocksAt = 6 + addressBytes + inRoot * entryBytes;
  const listsAt = blocksAt + 2 * (leastBlocks - 1) * addressBytes;
  const prefixBytes = 6 + addressBytes + Math.ceil(indexBits / 8);
  return async (wanted) => {
    if (rootAt === undefined) return undefined;
    const root = await file.structure(rootAt, listsAt + (rows - firstRows) * addressBytes, WHAT, true);
    if (wanted < inRoot) return root.skip(6 + addressBytes + wanted * entryBytes).part(entryBytes);
    let [index, row, blocks, count, blocksBefore] = [wanted - inRoot, 0, 1, leastEntries, 0];
    for (; index >= blocks * count; row++) {
      if (row >= rows) throw head.damaged("is too short for its dataset");
      index -= blocks * count;
      blocksBefore += blocks;
      if (row % 2 === 0) count *= 2;
      else blocks *= 2;
    }
    const block = Math.floor(index / count);
    let blockAt: number | undefined;
    if (row < firstRows) {
      blockAt = root.skip(blocksAt + (blocksBefore + block) * addressBytes).address();
    } else {
      const listAt = root.skip(listsAt + (row - firstRows) * addressBytes).address();
      if (listAt === undefined) return undefined;
      const pages = count > entries.perPage ? count / entries.perPage : 0;
      const pointersAt = prefixBytes + blocks * Math.ceil(pages / 8);
      const list = await file.structure(listAt, pointersAt + blocks * addressBytes, WHAT, true);
      if (pages > 0 && !hasBit(list.skip(prefixBytes), Math.floor(index / entries.perPage))) return undefined;
      blockAt = list.seek(pointersAt + block * addressBytes).address();
    }
    return blockAt === undefined ? undefined : entryOfBlock(entries, blockAt, prefixBytes, count, index % count);
  };
}
