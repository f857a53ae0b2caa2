// The numbers around the picture: the scale bar, and what lies under the pointer.

import type { Outline } from "../protocol.js";
import { find, shortNumber } from "./dom.js";
import { voxelOnLevel } from "./layers.js";
import { cutOf, holdsPoint, isNear } from "./shapes.js";
import type { State } from "./state.js";
import type { LoadedLayer, Tile } from "./tile.js";

const LONGEST_BAR_PIXELS = 160;
const MOST_NAMES = 8;
const METRIC = ["pm", "nm", "µm", "mm", "m"];

function lengthText(length: number, unit = "px"): string {
  const from = METRIC.indexOf(unit);
  const to = from + Math.floor(Math.log10(length) / 3 + 1e-9);
  return from >= 0 && METRIC[to]
    ? `${shortNumber(length / 1000 ** (to - from))} ${METRIC[to]}`
    : `${shortNumber(length)} ${unit}`;
}

export function showScale({ camera, info }: State): void {
  const most = LONGEST_BAR_PIXELS / camera.scale;
  const power = 10 ** Math.floor(Math.log10(most));
  const length = ([5, 2].find((digit) => digit * power <= most) ?? 1) * power;
  find("#scale-bar").style.width = `${length * camera.scale}px`;
  find("#scale-label").textContent = lengthText(length, info.unit);
}

function valueIn(tiles: readonly Tile[], state: State, voxel: readonly number[]): string {
  for (const { level, first, size, data } of tiles) {
    const onLevel = voxelOnLevel(state, level, voxel);
    const [u, v] = [0, 1].map((i) => onLevel[state.camera.axes[i]] - first[i]);
    if (u < 0 || v < 0 || u >= size[0] || v >= size[1]) continue;
    return `${level > 0 ? "≈" : ""}${shortNumber(data[u + size[0] * v], 6)}`;
  }
  return "…";
}

/** A value from a coarser level is marked with ≈. */
export function showPointer(state: State, layers: readonly LoadedLayer[], outlines: readonly Outline[]): void {
  const { camera, info, pointer } = state;
  const voxel = pointer && camera.pointAt(pointer).map((at) => Math.round(at) + 0);
  const isInside = voxel?.every((at, axis) => at >= 0 && at < camera.size[axis]);
  let [position, values, tiles] = ["", "", ""];
  if (pointer && voxel && isInside) {
    const physical = voxel.map((at, axis) => shortNumber(info.origin[axis] + at * info.voxelSize[axis], 6));
    position = `voxel ${voxel.join(", ")}    at ${physical.join(", ")} ${info.unit ?? ""}`;
    const views = outlines.filter(
      (view) => isNear(view, camera, pointer, pointer) && holdsPoint(cutOf(view, camera), pointer),
    );
    const namesOf = (some: readonly Outline[]): string =>
      some
        .slice(0, MOST_NAMES)
        .map(({ name }) => name)
        .join(", ") + (some.length > MOST_NAMES ? ", …" : "");
    const nameOf = ({ channel, group }: LoadedLayer): string =>
      group === undefined ? info.channels[channel].name : namesOf(views.filter((view) => view.group === group));
    values = layers
      .flatMap((layer) => (nameOf(layer) ? `${nameOf(layer)}: ${valueIn(layer.sharp, state, voxel)}` : []))
      .join("    ");
    tiles = views.length > 0 && !state.showsRegistration ? `in ${namesOf(views)}` : "";
  }
  find("#position").textContent = position;
  find("#values").textContent = values;
  find("#tiles").textContent = tiles;
}
