import type { Info } from "../protocol.js";
import { Camera, clamp } from "./camera.js";

export interface ChannelState {
  isShown: boolean;
  /** The colour is written as #rrggbb. */
  color: string;
  /** The values that are drawn as black and at full brightness. */
  low: number;
  high: number;
  /** The ends of the sliders. They reach further where the values do. */
  span: [number, number];
  /** While set, the contrast follows the tiles as they arrive. It ends with the first complete picture that has any signal. */
  isAuto: boolean;
}

/** More channels than this add up to white. */
const MOST_SHOWN_AT_FIRST = 4;

/** Of many channels, the first picture has those whose colours can add up without clipping. */
function shownAtFirst({ channels }: Info): boolean[] {
  let sum = [0, 0, 0];
  return channels.map(({ color }) => {
    const added = sum.map((value, i) => value + Number.parseInt(color.slice(2 * i, 2 * i + 2), 16));
    const fits = Math.max(...added) <= 255;
    if (fits) sum = added;
    return fits || channels.length <= MOST_SHOWN_AT_FIRST;
  });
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
    const shown = shownAtFirst(info);
    this.channels = info.channels.map(({ color }, i) => ({
      isShown: shown[i],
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
}
