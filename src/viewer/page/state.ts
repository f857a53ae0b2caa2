import type { Info } from "../protocol.js";
import { Camera, clamp, PLANES } from "./camera.js";

export interface ChannelState {
  isShown: boolean;
  /** The colour is written as #rrggbb. */
  color: string;
  /** The values that are drawn as black and at full brightness. */
  low: number;
  high: number;
  /** The ends of the sliders. */
  span: [number, number];
  /** While set, the contrast follows the tiles as they arrive. It ends with the first complete picture that has any signal. */
  isAuto: boolean;
}

/** All that the user has chosen. */
export class State {
  readonly info: Info;
  readonly camera: Camera;
  readonly channels: readonly ChannelState[];
  /** A position in the list of time points. */
  timepoint = 0;
  fusion: string | undefined;
  showsOutlines = false;
  showsRegistration = false;
  /** On the screen, in CSS pixels. */
  pointer: [number, number] | undefined;

  constructor(info: Info) {
    this.info = info;
    this.camera = new Camera(info);
    this.fusion = info.fusion?.type;
    this.channels = info.channels.map(({ color }) => ({
      isShown: true,
      color: `#${color.toLowerCase()}`,
      low: 0,
      high: 1,
      span: [0, 1],
      isAuto: true,
    }));
  }

  /** The channel whose views are outlined and coloured. */
  get leadingChannel(): number {
    return Math.max(
      0,
      this.channels.findIndex(({ isShown }) => isShown),
    );
  }

  setTimepoint(timepoint: number): void {
    this.timepoint = clamp(Math.round(timepoint), 0, this.info.timepoints.length - 1);
  }

  /** The place, as the fragment of a URL that leads back to it. */
  get bookmark(): string {
    const { plane, centre, scale } = this.camera;
    return `#${plane},${centre.map((at) => Number(at.toFixed(2)))},${Number(scale.toPrecision(6))},${this.timepoint}`;
  }

  /** Anything but a bookmark shows the whole slice. */
  restore(bookmark: string): void {
    const [name, ...words] = bookmark.slice(1).split(",");
    const [plane, numbers] = [PLANES.find((known) => known === name), words.map(Number)];
    this.camera.fit();
    if (!plane || numbers.length !== 5 || !numbers.every(Number.isFinite)) return;
    this.camera.plane = plane;
    this.camera.moveTo(numbers);
    this.camera.zoom(numbers[3] / this.camera.scale);
    this.setTimepoint(numbers[4]);
  }
}
