// The x, y, z volume of one channel and time point, within an array of any dimensions and order.
import { FuseError } from "../../base/errors.js";
import { perAxis, product, type Vec3 } from "../../geometry/vector.js";
import type { Scratch } from "../bytes/scratch.js";
import { badField } from "../io/json.js";
import { type ArrayAddress, reshape } from "./chunked-array.js";

/** Every list here has an entry for each dimension of the array, slowest first. */
export interface Volume {
  readonly size: Vec3;
  /** The entries of x, y and z; `absent` for an axis that the array lacks. */
  spatial(values: readonly number[], absent: number): Vec3;
  /** Returns the coordinates of the stored chunk that holds a cell of the volume. */
  coordinatesOf(cell: Vec3, chunkShape: readonly number[]): number[];
  /** How far into any chunk of these strides the volume's channel and time point start. */
  startIn(chunkShape: readonly number[], strides: readonly number[]): number;
  /** Whether a chunk that was cut to `shape` still holds them. */
  startsWithin(chunkShape: readonly number[], shape: readonly number[]): boolean;
}

type Choice = Pick<ArrayAddress, "axes" | "channel" | "timepoint">;

/** The fixed index along each dimension that is not space, and 0 along the others. */
function selectionOf(file: string, shape: readonly number[], axes: string, { channel, timepoint }: Choice): number[] {
  const selected = [...axes].map((axis, i) => {
    if ("xyz".includes(axis)) return 0;
    const [name, index] = axis === "c" ? ["channel", channel] : ["time point", timepoint];
    if (index === undefined ? shape[i] === 1 : index < shape[i]) return index ?? 0;
    const asked = index === undefined ? "does not say which one to take" : `asks for index ${index}`;
    const problem = `its ${name} axis has size ${shape[i]}, but the dataset ${asked}`;
    throw new FuseError("BAD_INPUT", `${file}: ${problem}. Set indicies="channel timepoint" on the view's zgroup.`);
  });
  if ((channel && !axes.includes("c")) || (timepoint && !axes.includes("t"))) {
    const problem = `the dataset asks for a channel or time point on an axis that it lacks (it has ${axes})`;
    throw new FuseError("BAD_INPUT", `${file}: ${problem}. Correct indicies="channel timepoint" on the view's zgroup.`);
  }
  return selected;
}

export function volumeOf(file: string, shape: readonly number[], choice: Choice): Volume {
  const axes = choice.axes ?? "tczyx".slice(-Math.max(1, shape.length));
  if (shape.length !== axes.length) throw badField(file, "shape", `one size for each of ${axes}`, shape);
  const selected = selectionOf(file, shape, axes, choice);
  const dimensions = perAxis((axis) => axes.indexOf("xyz"[axis]));
  const spatial = (values: readonly number[], absent: number): Vec3 => perAxis((a) => values[dimensions[a]] ?? absent);
  return {
    size: spatial(shape, 1),
    spatial,
    coordinatesOf: (cell, chunkShape) =>
      selected.map((index, i) => cell[dimensions.indexOf(i)] ?? Math.floor(index / chunkShape[i])),
    startIn: (chunkShape, strides) => selected.reduce((sum, index, i) => sum + (index % chunkShape[i]) * strides[i], 0),
    startsWithin: (chunkShape, cut) => selected.every((index, i) => index % chunkShape[i] < cut[i]),
  };
}

export function stridesInCOrder(shape: readonly number[], voxelBytes = 1): number[] {
  return shape.map((_, i) => shape.slice(i + 1).reduce((a, b) => a * b, voxelBytes));
}

/** Voxels that start at byte `start` and lie `strides` bytes apart. */
export interface Strided {
  readonly bytes: Uint8Array;
  readonly start: number;
  readonly strides: Vec3;
}

/** From this length on, a native copy is worth the object that it takes. */
const NATIVE_RUN_WORDS = 64;

type Words = Int32Array | Int16Array | Uint8Array;

/** Copies `count` runs of `length` words. */
function copyRuns(
  from: Words,
  at: number,
  step: number,
  to: Words,
  out: number,
  outStep: number,
  count: number,
  length: number,
): void {
  for (; count > 0; count--, at += step, out += outStep) {
    if (length >= NATIVE_RUN_WORDS) to.set(from.subarray(at, at + length), out);
    else for (let i = 0; i < length; i++) to[out + i] = from[at + i];
  }
}

/** Copies a box of voxels. Along x they have no gaps in the target. */
export function copyVoxels(source: Strided, target: Strided, size: Vec3): void {
  const hasRows = source.strides[0] === target.strides[0];
  const runBytes = (hasRows ? size[0] : 1) * target.strides[0];
  // It goes in the widest words that every offset is a multiple of.
  const offsetsOf = ({ bytes, start, strides }: Strided): number =>
    bytes.byteOffset | start | strides[1] | strides[2] | (hasRows ? 0 : strides[0]);
  const offsets = runBytes | offsetsOf(source) | offsetsOf(target) | 4;
  const width = offsets & -offsets;
  const type = width === 4 ? Int32Array : width === 2 ? Int16Array : Uint8Array;
  const wordsOf = ({ bytes }: Strided): Words =>
    new type(bytes.buffer as ArrayBuffer, bytes.byteOffset, Math.floor(bytes.length / width));
  const [from, to] = [wordsOf(source), wordsOf(target)];
  const along = hasRows ? 1 : 0;
  const [step, outStep, length] = [
    (source.strides[along] / width) | 0,
    (target.strides[along] / width) | 0,
    (runBytes / width) | 0,
  ];
  for (let z = 0; z < size[2]; z++) {
    for (let y = 0; y < (hasRows ? 1 : size[1]); y++) {
      const at = (source.start + z * source.strides[2] + y * source.strides[1]) / width;
      const out = (target.start + z * target.strides[2] + y * target.strides[1]) / width;
      copyRuns(from, at | 0, step, to, out | 0, outStep, size[along], length);
    }
  }
}

export function denseStrides(size: Vec3, voxelBytes: number): Vec3 {
  return [voxelBytes, voxelBytes * size[0], voxelBytes * size[0] * size[1]];
}

/** The first `wanted` voxels of a decoded chunk that has `stored`, with x fastest. What it lacks becomes 0. */
export function cutFromChunk(
  source: Strided,
  stored: Vec3,
  wanted: Vec3,
  voxelBytes: number,
  scratch: Scratch,
): Uint8Array {
  if (denseStrides(stored, voxelBytes).every((stride, axis) => stored[axis] === 1 || stride === source.strides[axis])) {
    return reshape(source.bytes.subarray(source.start), stored, wanted, voxelBytes, scratch);
  }
  const bytes = scratch.take(product(wanted) * voxelBytes).fill(0);
  const common = perAxis((axis) => Math.min(stored[axis], wanted[axis]));
  copyVoxels(source, { bytes, start: 0, strides: denseStrides(wanted, voxelBytes) }, common);
  return bytes;
}
