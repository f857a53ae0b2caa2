// This thread's instance of the kernels, and its memory. The arguments are described in assembly/.

import { kernelsBinary } from "../runtime/packages.js";

type Procedure = (...args: (number | boolean)[]) => void;
type Decoder = (source: number, length: number, out: number, capacity: number) => number;

interface Exports {
  readonly memory: WebAssembly.Memory;
  readonly heapBase: () => number;
  readonly isZero: (at: number, length: number) => number;
  readonly decodeBloscLz: Decoder;
  readonly decodeLz4: Decoder;
  readonly decodeSnappy: Decoder;
  readonly encodeLz: (source: number, length: number, out: number, asBloscLz: boolean) => number;
  readonly foldForCrc: (source: number, length: number) => number;
  readonly takeClipped: () => number;
  readonly addToXxHash: (at: number, end: number) => number;
  readonly finishXxHash: (at: number, end: number, total: number) => number;
  readonly decodeZstdBlock: (length: number, history: number, out: number, room: number) => number;
  readonly encodeZstdBlock: (length: number, isLast: boolean) => number;
  readonly zstdBlockInput: () => number;
  readonly zstdBlockOutput: () => number;
  readonly zstdEncoderInput: (length: number) => number;
  readonly sumValues: (at: number, count: number, squares: boolean) => number;
  readonly addScaled: Procedure;
  readonly despeckle: Procedure;
  readonly filterAxis: Procedure;
  readonly fourierAxis: Procedure;
  readonly multiplyValues: Procedure;
  readonly projectExtremes: Procedure;
  readonly squareComplex: Procedure;
  readonly sumMoments: Procedure;
  readonly transposeFloats: Procedure;
  readonly startXxHash: Procedure;
  readonly startZstdDecoding: Procedure;
  readonly startZstdEncoding: Procedure;
  readonly addCellsToFit: Procedure;
  readonly addPointsToFit: Procedure;
  readonly copyColumn: Procedure;
  readonly correctRow: Procedure;
  readonly cutIntoStrips: Procedure;
  readonly fuseColumns: Procedure;
  readonly transposeWindow: Procedure;
  readonly filterSlices: Procedure;
  readonly findGaps: Procedure;
  readonly replaceNaN: Procedure;
  readonly setZerosAreGaps: Procedure;
  readonly fusePiece: Procedure;
  readonly halveLabels: Procedure;
  readonly halveRows: Procedure;
  readonly measureCells: Procedure;
  readonly occupyCells: Procedure;
  readonly setAxisExtent: Procedure;
  readonly setAxisMap: Procedure;
  readonly setAxisWindow: Procedure;
  readonly setBoxes: Procedure;
  readonly setContent: Procedure;
  readonly setCorrection: Procedure;
  readonly setFusion: Procedure;
  readonly setMayClip: Procedure;
  readonly setRampSample: Procedure;
  readonly setRange: Procedure;
  readonly setBackground: Procedure;
  readonly setView: Procedure;
  readonly setWarp: Procedure;
  readonly setWarpReach: Procedure;
  readonly setWarpSlack: Procedure;
  readonly shuffle: Procedure;
  readonly shuffleBits: Procedure;
  readonly solveFit: Procedure;
  readonly startFit: Procedure;
  readonly unpackPlanes: Procedure;
  readonly unpackRows: Procedure;
  readonly unshuffle: Procedure;
}

const PAGE_BYTES = 65536;
const RAMP_SEGMENTS = 30;
/** Loops run in whole vectors, so they may touch this much beyond a buffer. */
const OVERRUN_BYTES = 64;

let compiled: WebAssembly.Module | undefined;

export class Kernels {
  readonly call: Exports;
  #top: number;
  #heap: Uint8Array;

  constructor() {
    compiled ??= new WebAssembly.Module(kernelsBinary());
    this.call = new WebAssembly.Instance(compiled).exports as unknown as Exports;
    this.#top = this.call.heapBase();
    this.#heap = new Uint8Array(this.call.memory.buffer);
    const ramp = (k: number): number => (1 - Math.cos((Math.PI * Math.min(k, RAMP_SEGMENTS)) / RAMP_SEGMENTS)) / 2;
    for (let k = 0; k <= RAMP_SEGMENTS; k++) this.call.setRampSample(k, ramp(k), ramp(k + 1) - ramp(k));
  }

  /** All of the memory. `allocate` replaces it, and empties every view of the old one. */
  get heap(): Uint8Array {
    return this.#heap;
  }

  /** The address of `length` new bytes, which are never freed. Pages count as resident only once they are written. */
  allocate(length: number): number {
    const address = Math.ceil(this.#top / 64) * 64;
    this.#top = address + length + OVERRUN_BYTES;
    const lacking = this.#top - this.#heap.length;
    if (lacking > 0) {
      this.call.memory.grow(Math.ceil(lacking / PAGE_BYTES));
      this.#heap = new Uint8Array(this.call.memory.buffer);
    }
    return address;
  }

  bytes(address: number, length: number): Uint8Array {
    return this.#heap.subarray(address, address + length);
  }
}

let instance: Kernels | undefined;

/** Whether these bytes lie in this thread's kernels' memory. */
export function isInKernels(bytes: Uint8Array): boolean {
  return bytes.buffer === instance?.heap.buffer;
}

export function kernels(): Kernels {
  instance ??= new Kernels();
  return instance;
}
