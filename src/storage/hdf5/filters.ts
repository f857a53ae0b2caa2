// The filters that a chunk went through, and how to undo each.
import { asBuffer } from "../../base/data-type.js";
import { decodeLz, unshuffle } from "../../kernels/bytes.js";
import { fletcher32 } from "../bytes/checksum.js";
import type { Scratch } from "../bytes/scratch.js";
import { tooLarge } from "../codecs/codec.js";
import { CODECS, type CodecName, loadCodec } from "../codecs/registry.js";
import type { Cursor } from "./cursor.js";
import { unsupported } from "./file.js";
import { packsIntegers, undoScaleOffset } from "./scale-offset.js";

interface Method {
  undo(
    bytes: Uint8Array,
    settings: readonly number[],
    maxBytes: number,
    scratch: Scratch,
  ): Uint8Array | Promise<Uint8Array>;
  /** The memory that undoing one chunk takes, with its result. */
  workBytes(plainBytes: number): number;
}

export interface Filter extends Method {
  /** The filter's registered number. */
  readonly id: number;
  readonly settings: readonly number[];
}

function codec(name: CodecName): Method {
  return {
    undo: async (bytes, _settings, maxBytes, scratch) => (await loadCodec(name)).decode(bytes, maxBytes, scratch),
    workBytes: (plainBytes) => CODECS[name].decodeBytes(plainBytes) - plainBytes,
  };
}

function undoShuffle(bytes: Uint8Array, [width]: readonly number[], _maxBytes: number, scratch: Scratch): Uint8Array {
  if (!(width >= 1 && width <= 255)) throw new Error(`it is shuffled in values of ${width} bytes`);
  return scratch.copy(unshuffle(bytes, width));
}

function checkFletcher(bytes: Uint8Array): Uint8Array {
  const payload = bytes.subarray(0, -4);
  if (bytes.length < 4 || fletcher32(payload) !== asBuffer(bytes).readUInt32LE(payload.length)) {
    throw new Error("its checksum is wrong");
  }
  return payload;
}

/** Decodes h5py's LZF, which has runs of literals and copies from up to 8 KiB back. */
function undoLzf(bytes: Uint8Array, _settings: readonly number[], maxBytes: number, scratch: Scratch): Uint8Array {
  const out = scratch.take(maxBytes);
  let done = 0;
  for (let at = 0; at < bytes.length; ) {
    const control = bytes[at++];
    const length = control < 32 ? control + 1 : (control >> 5) + 2 + (control >= 224 ? bytes[at++] : 0);
    const source = control < 32 ? bytes : out;
    let from = control < 32 ? at : done - ((control & 31) << 8) - bytes[at] - 1;
    at += control < 32 ? length : 1;
    if (at > bytes.length || from < 0) throw new Error("its LZF stream does not decode");
    if (done + length > maxBytes) throw tooLarge(maxBytes);
    for (const end = done + length; done < end; ) out[done++] = source[from++];
  }
  return out.subarray(0, done);
}

/**
 * Decodes the LZ4 filter of newer Imaris files. It has the big-endian sizes of the whole and of a block, and then each
 * block after its length.
 */
function undoLz4(stored: Uint8Array, _settings: readonly number[], maxBytes: number, scratch: Scratch): Uint8Array {
  const bytes = asBuffer(stored);
  if (bytes.length < 12 || bytes.readUInt32BE(8) === 0) throw new Error("its LZ4 header is wrong");
  const [total, blockBytes] = [Number(bytes.readBigUInt64BE(0)), bytes.readUInt32BE(8)];
  if (total > maxBytes) throw tooLarge(maxBytes);
  const out = scratch.take(total);
  for (let at = 12, done = 0; done < total; done += blockBytes) {
    const wanted = Math.min(blockBytes, total - done);
    const length = at + 4 <= bytes.length ? bytes.readUInt32BE(at) : Infinity;
    const packed = bytes.subarray(at + 4, at + 4 + length);
    const plain = length === wanted || packed.length < length ? packed : decodeLz("LZ4", packed, wanted);
    if (packed.length < length || plain.length !== wanted) throw new Error("its LZ4 stream is cut short");
    out.set(plain, done);
    at += 4 + length;
  }
  return out;
}

const SCALE_OFFSET = 6;

/** The filters by their registered numbers. The kernels hold a chunk twice. */
const METHODS: Readonly<Record<number, Method | undefined>> = {
  1: codec("gzip"),
  2: { undo: undoShuffle, workBytes: (plainBytes) => 3 * plainBytes },
  3: { undo: checkFletcher, workBytes: () => 0 },
  [SCALE_OFFSET]: { undo: undoScaleOffset, workBytes: (plainBytes) => plainBytes },
  307: codec("bzip2"),
  32000: { undo: undoLzf, workBytes: (plainBytes) => plainBytes },
  32001: codec("blosc"),
  32004: { undo: undoLz4, workBytes: (plainBytes) => 3 * plainBytes },
  32015: codec("zstd"),
};

const REFUSED: Readonly<Record<number, string | undefined>> = {
  4: "szip",
  5: "n-bit",
  [SCALE_OFFSET]: "scale-offset for floats",
  32008: "bitshuffle",
  32013: "zfp",
  32016: "B3D",
  32026: "Blosc 2",
};

/** Returns the filters in the order in which they were applied. */
export function parseFilters(path: string, dataset: string, message: Cursor | undefined): Filter[] {
  if (!message) return [];
  const isOld = message.version(1, 2) === 1;
  const length = message.integer(1);
  if (length > 32) throw message.damaged(`claims ${length} filters`);
  message.skip(isOld ? 6 : 0);
  return Array.from({ length }, () => {
    const id = message.integer(2);
    const nameBytes = isOld || id >= 256 ? message.integer(2) : 0;
    const count = message.skip(2).integer(2);
    const values = message.skip(nameBytes).part(4 * (count + (isOld ? count % 2 : 0)));
    const settings = Array.from({ length: count }, () => values.integer(4));
    const method = METHODS[id];
    if (method && (id !== SCALE_OFFSET || packsIntegers(settings))) return { ...method, id, settings };
    throw unsupported(path, `${dataset} is compressed with the HDF5 filter ${REFUSED[id] ?? id}`);
  });
}
