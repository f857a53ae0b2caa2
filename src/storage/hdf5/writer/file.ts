// Writes an HDF5 file in one pass, from chunks that are compressed already, and in memory that does not grow with their
// number. h5wasm 0.10 cannot take such chunks, so it compresses the volume on one thread: 32 MB/s at gzip 1, where this
// copies 1,400.
import { asBuffer, DATA_TYPES, type DataType } from "../../../base/data-type.js";
import { perAxis, type Vec3 } from "../../../geometry/vector.js";
import { joined, padded, u8, u16, u32, u64 } from "../../bytes/fields.js";
import type { Sink } from "../../bytes/sink.js";
import { BTreeWriter, NOWHERE } from "./b-tree.js";
import { MEMBERS_PER_NODE, NODES_PER_BRANCH, symbolEntry, writeGroup } from "./groups.js";
import {
  type Attributes,
  append,
  attributeMessages,
  dataspace,
  type Message,
  numberType,
  type Table,
  typeOfTable,
  writeObjectHeader,
} from "./messages.js";

/** A dataset of z, y, x. The vectors here are x, y, z. */
export interface VolumeLayout {
  readonly size: Vec3;
  readonly chunkSize: Vec3;
  readonly dataType: DataType;
  /** If set, every chunk is a zlib stream. */
  readonly deflateLevel?: number;
  readonly attributes?: Attributes;
}

/** Takes the chunks of one volume, x fastest. Those that are left out are zeros. */
export interface VolumeWriter {
  /** What was written to the file from `start` on is the chunk at `cell`: little-endian, and whole even at the edge. */
  add(cell: Vec3, start: number): void;
  end(): void;
}

interface Group {
  /** A dataset is the address of its header. */
  readonly members: Map<string, Group | number>;
  attributes?: Attributes;
}

/** The signature, the versions and widths, the sizes of a group's nodes, no flags, and the base address. */
export const SUPERBLOCK_START = joined(
  u8(0x89, 0x48, 0x44, 0x46, 0x0d, 0x0a, 0x1a, 0x0a),
  u8(0, 0, 0, 0, 0, 8, 8, 0),
  u16(MEMBERS_PER_NODE / 2, NODES_PER_BRANCH / 2),
  u32(0),
  u64(0),
);
const SUPERBLOCK_BYTES = 96;
/** A version 0 superblock cannot state another. */
const CHUNKS_PER_NODE = 64;
const DEFLATE = 1;
/** Space is taken as chunks come, and the library's own fill value holds, which is 0. */
const FILL = joined(u8(2, 3, 2, 1), u32(0));

function namesOf(path: string): string[] {
  return path.split("/").filter((name) => name !== "" && name !== ".");
}

function deflateFilter(level: number): Message {
  const [name, isOptional] = ["deflate\0", 1];
  return ["filters", joined(padded(u8(1, 1)), u16(DEFLATE, name.length, isOptional, 1), name, u32(level, 0))];
}

/** Indexes the chunks of one volume, x fastest. */
export class ChunkIndexWriter implements Pick<VolumeWriter, "add"> {
  readonly #file: Sink;
  readonly #chunkSize: Vec3;
  readonly #tree: BTreeWriter;
  #last: Vec3 = [0, 0, 0];

  constructor(file: Sink, chunkSize: Vec3) {
    this.#file = file;
    this.#chunkSize = chunkSize;
    this.#tree = new BTreeWriter(file, { type: 1, capacity: CHUNKS_PER_NODE, keyBytes: 40 });
  }

  add(cell: Vec3, start: number): void {
    this.#tree.add(this.#keyOf(cell, this.#file.position - start), start);
    this.#last = cell;
  }

  /** Returns the address of the index. */
  finish(): number {
    const beyond = perAxis((axis) => this.#last[axis] + 1);
    return this.#tree.isEmpty ? NOWHERE : this.#tree.finish(this.#keyOf(beyond, 0));
  }

  #keyOf(cell: Vec3, bytes: number): Buffer {
    return joined(u32(bytes, 0), u64(...perAxis((axis) => cell[axis] * this.#chunkSize[axis]).toReversed(), 0));
  }
}

/** Paths are names with `/` between them, and the groups on the way come by themselves. */
export class Hdf5Writer {
  readonly #file: Sink;
  readonly #root: Group = { members: new Map() };

  /** `file` must be empty. Between calls, anything may be written to it: HDF5 allows bytes that belong to nothing. */
  constructor(file: Sink) {
    this.#file = file;
    file.skip(SUPERBLOCK_BYTES);
  }

  addGroup(path: string, attributes?: Attributes): void {
    const group = this.#groupAt(namesOf(path));
    group.attributes = { ...group.attributes, ...attributes };
  }

  /** A small dataset, stored in one piece. */
  addTable(path: string, table: Table, attributes?: Attributes): void {
    const bytes = asBuffer(table.values);
    const layout = joined(u8(3, 1), u64(append(this.#file, bytes), bytes.length));
    const messages: Message[] = [
      ["space", dataspace(table.shape)],
      ["type", typeOfTable(table)],
      ["layout", layout],
    ];
    this.#addDataset(path, messages, attributes);
  }

  beginVolume(path: string, { size, chunkSize, dataType, deflateLevel, attributes }: VolumeLayout): VolumeWriter {
    const { bytes: voxelBytes, numpy } = DATA_TYPES[dataType];
    const chunks = new ChunkIndexWriter(this.#file, chunkSize);
    return {
      add: (cell, start) => chunks.add(cell, start),
      end: () => {
        const index = chunks.finish();
        // A chunk may not be larger than the dataset can become.
        const mostSize = perAxis((axis) => Math.max(size[axis], chunkSize[axis]));
        const messages: Message[] = [
          ["space", dataspace(size.toReversed(), mostSize.toReversed())],
          ["type", numberType(numpy)],
          ["fill", FILL],
          ...(deflateLevel === undefined ? [] : [deflateFilter(deflateLevel)]),
          ["layout", joined(u8(3, 2, 4), u64(index), u32(...chunkSize.toReversed(), voxelBytes))],
        ];
        this.#addDataset(path, messages, attributes);
      },
    };
  }

  /** Completes the file, but for `trailerBytes` that the caller will append and that then count as part of it. */
  finish(trailerBytes = 0): void {
    const store = ({ members, attributes }: Group): number => {
      const headers = new Map<string, number>();
      for (const [name, member] of members) headers.set(name, typeof member === "number" ? member : store(member));
      return writeGroup(this.#file, headers, attributes);
    };
    const root = symbolEntry(0, store(this.#root));
    const addresses = u64(NOWHERE, this.#file.position + trailerBytes, NOWHERE);
    this.#file.patch(0, joined(SUPERBLOCK_START, addresses, root));
  }

  #groupAt(names: readonly string[]): Group {
    return names.reduce((group, name) => {
      const member = group.members.get(name) ?? { members: new Map() };
      if (typeof member === "number") throw new Error(`${names.join("/")} lies in a dataset`);
      group.members.set(name, member);
      return member;
    }, this.#root);
  }

  #addDataset(path: string, messages: readonly Message[], attributes?: Attributes): void {
    const names = namesOf(path);
    const name = names.pop();
    const { members } = this.#groupAt(names);
    if (name === undefined || members.has(name)) throw new Error(`${path} is taken`);
    members.set(name, writeObjectHeader(this.#file, [...messages, ...attributeMessages(this.#file, attributes)]));
  }
}
