// The fragment of the page's address holds all that the user has chosen: first the place, and then what differs from
// the first picture. An example is #xy,280,100,10,2,0&fusion=max&outlines=1&channel=1,00ff00,10,1000,DAPI

import { PLANES } from "./camera.js";
import { State } from "./state.js";

/** Browsers limit how often a page may change its address. */
const PAUSE_MS = 300;
const CHANNEL = /^([01]),([\da-f]{6})?,([^,]*),([^,]*),(.*)$/s;

function fragmentOf(state: State): string {
  const { info, camera, channels, timepoint, fusion } = state;
  const numbers = [...camera.centre.map((at) => at.toFixed(5)), camera.scale.toPrecision(10), timepoint].map(Number);
  const [first, labels] = [new State(info), labelsOf(state)];
  const changedChannels = channels.flatMap(({ isShown, color, low, high, isAuto }, i) => {
    const isUntouched = isAuto && isShown === first.channels[i].isShown && color === first.channels[i].color;
    const limits = isAuto ? ["", ""] : [low, high];
    const ownColor = color === first.channels[i].color ? "" : color.slice(1);
    return isUntouched ? [] : [["channel", [Number(isShown), ownColor, ...limits, labels[i]].join()]];
  });
  const settings = new URLSearchParams([
    ...(fusion && fusion !== first.fusion ? [["fusion", fusion]] : []),
    ...(state.showsOutlines ? [["outlines", "1"]] : []),
    ...(state.showsRegistration ? [["neighbours", "1"]] : []),
    ...changedChannels,
  ]);
  return `#${camera.plane},${numbers}${settings.size > 0 ? "&" : ""}${String(settings).replaceAll("%2C", ",")}`;
}

/** Channels are known by their names, so that their settings stay with them if the server shows other ones. */
function labelsOf({ info }: State): string[] {
  const names = info.channels.map(({ name }) => name);
  return names.map((name, i) => (names.indexOf(name) === i ? name : `${name} (${i})`));
}

function restorePlace(state: State, text: string): void {
  const { camera } = state;
  const [name, ...words] = text.split(",");
  const [plane, numbers] = [PLANES.find((known) => known === name), words.map(Number)];
  camera.fit();
  if (!plane || numbers.length !== 5 || !numbers.every(Number.isFinite)) return;
  camera.plane = plane;
  camera.moveTo(numbers);
  camera.zoom(numbers[3] / camera.scale);
  state.setTimepoint(numbers[4]);
}

function restoreChannel(state: State, text: string): void {
  const [, shown, color, low, high, label] = CHANNEL.exec(text) ?? [];
  const channel = state.channels[labelsOf(state).indexOf(label)];
  if (!channel) return;
  channel.isShown = shown === "1";
  if (color) channel.color = `#${color}`;
  const limits = [low, high].map(Number.parseFloat);
  if (limits.every(Number.isFinite)) Object.assign(channel, { low: limits[0], high: limits[1], isAuto: false });
}

/** A place alone changes nothing else. With settings, those that are left out are as in the first picture. */
export function restoreAddress(state: State): void {
  const [place, ...rest] = location.hash.slice(1).split("&");
  const [settings, first] = [new URLSearchParams(rest.join("&")), new State(state.info)];
  const { fusion } = state.info;
  restorePlace(state, place);
  if (rest.length === 0) return;
  state.fusion = fusion?.types.find((type) => type === settings.get("fusion")) ?? first.fusion;
  state.showsOutlines = fusion !== undefined && settings.has("outlines");
  state.showsRegistration = fusion !== undefined && settings.has("neighbours");
  for (const [i, channel] of state.channels.entries()) Object.assign(channel, first.channels[i]);
  for (const text of settings.getAll("channel")) restoreChannel(state, text);
}

export class AddressWriter {
  readonly #state: State;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #writtenAt = -Infinity;

  constructor(state: State) {
    this.#state = state;
    // An address that the user has just entered must not be replaced before it is read.
    addEventListener("hashchange", () => clearTimeout(this.#timer));
  }

  writeNow(): void {
    clearTimeout(this.#timer);
    const fragment = fragmentOf(this.#state);
    if (fragment === location.hash) return;
    this.#writtenAt = performance.now();
    history.replaceState(null, "", fragment);
  }

  writeSoon(): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.writeNow(), this.#writtenAt + PAUSE_MS - performance.now());
  }
}
