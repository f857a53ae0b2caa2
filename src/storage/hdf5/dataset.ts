// What the header of a dataset says about its values, and where they are.
import { formatVector } from "../../base/format.js";
import { corrupt } from "../store/read-errors.js";
import { type ChunkGrid, type ChunkIndex, INDEXES, oldTreeIndex, singleChunk } from "./chunk-index.js";
import type { Cursor } from "./cursor.js";
import { type Hdf5File, unsupported } from "./file.js";
import { type Filter, parseFilters } from "./filters.js";
import type { Header } from "./header.js";
import { type Datatype, parseDataspace, parseDatatype } from "./values.js";

/** Values that lie in one run count as one chunk. */
interface Storage {
  readonly chunkShape: readonly number[];
  readonly index: ChunkIndex;
  /** The values of a compact dataset, which are in its header. */
  readonly inline?: Uint8Array;
  /** Whether chunks that reach over the edge bypass the filters. */
  readonly hasPlainEdges?: boolean;
}

export interface Dataset extends Storage {
  readonly file: Hdf5File;
  /** Its path in the file, for messages. */
  readonly name: string;
  readonly shape: readonly number[];
  readonly type: Datatype;
  readonly filters: readonly Filter[];
  /** One value, as it would be stored; empty for 0. */
  readonly fill: Uint8Array;
}

type Extent = Omit<ChunkGrid, "chunkShape" | "chunkBytes"> & { readonly shape: readonly number[] };

const [COMPACT, CONTIGUOUS, CHUNKED] = [0, 1, 2];
const NOTHING: ChunkIndex = async () => undefined;

function gridOf(message: Cursor, extent: Extent, type: Datatype, sizes: readonly number[]): ChunkGrid {
  const chunkShape = sizes.slice(0, -1);
  if (chunkShape.length !== extent.shape.length || chunkShape.includes(0) || sizes.at(-1) !== type.bytes) {
    throw message.damaged(`has chunks of ${formatVector(sizes)} for ${formatVector([...extent.shape, type.bytes])}`);
  }
  return { ...extent, chunkShape, chunkBytes: sizes.reduce((a, b) => a * b) };
}

function parseChunked(message: Cursor, version: number, extent: Extent, type: Datatype): Storage {
  const readSizes = (length: number, width: number): number[] => Array.from({ length }, () => message.integer(width));
  if (version === 3) {
    const [rank, address] = [message.integer(1), message.address()];
    const grid = gridOf(message, extent, type, readSizes(rank, 4));
    return { chunkShape: grid.chunkShape, index: address === undefined ? NOTHING : oldTreeIndex(grid, address) };
  }
  const flags = message.integer(1);
  const grid = gridOf(message, extent, type, readSizes(message.integer(1), message.integer(1)));
  const kind = message.integer(1);
  const common = { chunkShape: grid.chunkShape, hasPlainEdges: (flags & 1) === 1 };
  if (kind === 1) {
    const [bytes, skipped] = flags & 2 ? [message.length(), message.integer(4)] : [grid.chunkBytes, 0];
    return { ...common, index: singleChunk(message.address(), bytes, skipped) };
  }
  const known = INDEXES[kind];
  if (!known) throw unsupported(extent.file.path, `it has a chunk index of kind ${kind}`);
  const address = message.skip(known.parameterBytes).address();
  return { ...common, index: address === undefined ? NOTHING : known.open(grid, address) };
}

function parseLayout(message: Cursor, name: string, extent: Extent, type: Datatype): Storage {
  const { file, shape } = extent;
  const version = message.version(1, 5);
  if (version < 3) throw unsupported(file.path, `${name} has the layout of HDF5 before 1.6.3`);
  const kind = message.integer(1);
  if (kind === CHUNKED) return parseChunked(message, version, extent, type);
  if (kind !== COMPACT && kind !== CONTIGUOUS) throw unsupported(file.path, `${name} is a virtual dataset`);
  const bytes = shape.reduce((a, b) => a * b, type.bytes);
  const address = kind === COMPACT ? 0 : message.address();
  const stated = kind === COMPACT ? message.integer(2) : message.length();
  if (stated !== bytes) throw message.damaged(`gives ${stated} bytes to ${formatVector(shape)} ${type.name} values`);
  const inline = kind === COMPACT ? new Uint8Array(message.take(bytes)) : undefined;
  if (!inline && address !== undefined) file.checkRange(address, bytes, name);
  return { chunkShape: shape, index: singleChunk(address, bytes, 0), inline };
}

async function readFill(header: Header, type: Datatype): Promise<Uint8Array> {
  let message = await header.first("fill value");
  if (message) {
    const isStated = message.version(1, 3) === 3 ? message.integer(1) & 32 : message.skip(2).integer(1);
    if (!isStated) return new Uint8Array(0);
  }
  message ??= await header.first("old fill value");
  return new Uint8Array(message?.optional(4) === type.bytes ? message.take(type.bytes) : []);
}

export async function readDataset(header: Header, name: string): Promise<Dataset> {
  const { file } = header;
  const [space, datatype, layout] = [
    await header.first("dataspace"),
    await header.first("datatype"),
    await header.first("layout"),
  ];
  if (!space || !datatype || !layout) throw corrupt(file.path, `${name} is not a dataset`);
  if (header.has("external storage")) throw unsupported(file.path, `${name} keeps its values in raw files beside it`);
  const { shape, maxShape } = parseDataspace(space);
  const type = parseDatatype(datatype);
  const filters = parseFilters(file.path, name, await header.first("filters"));
  const storage = parseLayout(layout, name, { file, shape, maxShape, isFiltered: filters.length > 0 }, type);
  return { ...storage, file, name, shape, type, filters, fill: await readFill(header, type) };
}
