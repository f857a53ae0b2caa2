// What part of the volume is on the screen. Positions are in voxels of level 0, whose centres are whole numbers.
import type { Info, Plane } from "../protocol.js";

export type Point = [number, number, number];

/** The axes that run to the right, down, and into the screen. */
const AXES: Readonly<Record<Plane, Point>> = { xy: [0, 1, 2], xz: [0, 2, 1], yz: [1, 2, 0] };
/** A level is sharp enough while its voxels are at most this many CSS pixels wide. */
const COARSEST_PIXELS = 1.5;
const MOST_PIXELS_PER_VOXEL = 128;

export const PLANES = Object.keys(AXES) as Plane[];

export function clamp(value: number, low: number, high: number): number {
  return Math.min(high, Math.max(low, value));
}

export class Camera {
  plane: Plane = "xy";
  readonly centre: Point = [0, 0, 0];
  /** CSS pixels for one physical unit, so that voxels keep their shape. */
  scale = 1;
  /** The size of the screen, in CSS pixels. */
  extent: [number, number] = [1, 1];
  readonly #info: Info;

  constructor(info: Info) {
    this.#info = info;
    this.moveTo(this.size.map((length) => Math.floor(length / 2)));
  }

  get size(): readonly number[] {
    return this.#info.levels[0].size;
  }

  get axes(): Point {
    return AXES[this.plane];
  }

  /** The slice of level 0 that is shown. */
  get slice(): number {
    const axis = this.axes[2];
    return clamp(Math.round(this.centre[axis]), 0, this.size[axis] - 1);
  }

  set slice(slice: number) {
    const axis = this.axes[2];
    this.centre[axis] = clamp(slice, 0, this.size[axis] - 1);
  }

  /** The coarsest level that looks sharp. */
  get level(): number {
    const isSharp = (factors: readonly number[]): boolean =>
      [0, 1].every((i) => factors[this.axes[i]] === 1 || factors[this.axes[i]] * this.#pixels(i) <= COARSEST_PIXELS);
    const { levels } = this.#info;
    const coarsest = levels[levels.findLastIndex(({ factors }) => isSharp(factors))].factors;
    // A level that is coarser only across the slice would skip slices and save nothing.
    return levels.findIndex(({ factors }) => [0, 1].every((i) => factors[this.axes[i]] === coarsest[this.axes[i]]));
  }

  /** Where a coordinate along the screen's axis `i` (0 or 1) is drawn. */
  toScreen(i: number, coordinate: number): number {
    return this.extent[i] / 2 + (coordinate - this.centre[this.axes[i]]) * this.#pixels(i);
  }

  pointAt(screen: readonly number[]): Point {
    const point: Point = [0, 0, 0];
    point[this.axes[2]] = this.slice;
    for (const i of [0, 1])
      point[this.axes[i]] = this.centre[this.axes[i]] + (screen[i] - this.extent[i] / 2) / this.#pixels(i);
    return point;
  }

  /** The first and the last voxel in sight, through the whole depth. */
  inSight(): { first: Point; last: Point } {
    const voxelAt = (screen: readonly number[], depth: number): Point =>
      this.pointAt(screen).map((at, axis) =>
        clamp(axis === this.axes[2] ? depth : Math.round(at), 0, this.size[axis] - 1),
      ) as Point;
    return { first: voxelAt([0, 0], 0), last: voxelAt(this.extent, Infinity) };
  }

  /** The centre stays within the volume, so that it cannot be lost from sight. */
  moveTo(point: readonly number[]): void {
    for (const axis of [0, 1, 2]) this.centre[axis] = clamp(point[axis], -0.5, this.size[axis] - 0.5);
  }

  pan(right: number, down: number): void {
    this.moveTo(this.pointAt([this.extent[0] / 2 + right, this.extent[1] / 2 + down]));
  }

  /** The point at `screen` stays where it is. */
  zoom(factor: number, screen: readonly number[] = this.extent.map((length) => length / 2)): void {
    const before = this.pointAt(screen);
    const most = MOST_PIXELS_PER_VOXEL / Math.min(...this.#info.voxelSize);
    const least = Math.min(most, this.#fittingScale()) / 4;
    this.scale = clamp(this.scale * factor, least, most);
    this.pan(this.toScreen(0, before[this.axes[0]]) - screen[0], this.toScreen(1, before[this.axes[1]]) - screen[1]);
  }

  /** Moves through the slices of the level that is shown. */
  scroll(steps: number): void {
    this.slice += steps * this.#info.levels[this.level].factors[this.axes[2]];
  }

  fit(): void {
    for (const i of [0, 1]) this.centre[this.axes[i]] = (this.size[this.axes[i]] - 1) / 2;
    this.scale = this.#fittingScale();
  }

  #fittingScale(): number {
    const lengthOf = (axis: number): number => this.size[axis] * this.#info.voxelSize[axis];
    return 0.94 * Math.min(...[0, 1].map((i) => this.extent[i] / lengthOf(this.axes[i])));
  }

  #pixels(i: number): number {
    return this.scale * this.#info.voxelSize[this.axes[i]];
  }
}
