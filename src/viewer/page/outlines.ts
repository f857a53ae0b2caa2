// Draws where the slice cuts each view.
import type { Outline } from "../protocol.js";
import type { Camera } from "./camera.js";
import { resetCanvas } from "./dom.js";
import { GROUP_COLORS } from "./layers.js";

const COLOR = "#ffd75e";
/** A view that is smaller than this many CSS pixels gets no label. */
const LEAST_LABELLED = 56;

function cornersOf({ size, toGrid: m }: Outline): number[][] {
  return [0, 1, 2, 3, 4, 5, 6, 7].map((bits) => {
    const [x, y, z] = size.map((length, axis) => (bits & (1 << axis) ? length : 0) - 0.5);
    return [0, 4, 8].map((row) => m[row] * x + m[row + 1] * y + m[row + 2] * z + m[row + 3]);
  });
}

function middleOf(points: readonly number[][]): number[] {
  return [0, 1].map((i) => points.reduce((sum, point) => sum + point[i], 0) / points.length);
}

/** The corners of the cut on the screen, in order around it; none if the slice misses the view. */
function cutOf(outline: Outline, camera: Camera): number[][] {
  const { axes, slice } = camera;
  const corners = cornersOf(outline);
  const points: number[][] = [];
  for (const [bits, from] of corners.entries()) {
    for (const bit of [1, 2, 4]) {
      const to = corners[bits | bit];
      const [before, after] = [from[axes[2]] - slice, to[axes[2]] - slice];
      if (before <= 0 === after <= 0) continue;
      const share = before / (before - after);
      points.push([0, 1].map((i) => camera.toScreen(i, from[axes[i]] + share * (to[axes[i]] - from[axes[i]]))));
    }
  }
  const [x, y] = middleOf(points);
  return points.sort((a, b) => Math.atan2(a[1] - y, a[0] - x) - Math.atan2(b[1] - y, b[0] - x));
}

export function drawOutlines(
  canvas: HTMLCanvasElement,
  camera: Camera,
  outlines: readonly Outline[],
  byGroup: boolean,
): void {
  const [width, height] = camera.extent.map((length) => Math.round(length * devicePixelRatio));
  const context = resetCanvas(canvas, width, height);
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  for (const outline of outlines) {
    const points = cutOf(outline, camera);
    if (points.length === 0) continue;
    const color = byGroup ? GROUP_COLORS[outline.group] : COLOR;
    Object.assign(context, { strokeStyle: color, fillStyle: color, lineWidth: 1 });
    context.beginPath();
    for (const [x, y] of points) context.lineTo(Math.floor(x) + 0.5, Math.floor(y) + 0.5);
    context.closePath();
    context.stroke();
    const xs = points.map(([x]) => x);
    if (Math.max(...xs) - Math.min(...xs) < LEAST_LABELLED) continue;
    const [x, y] = points.reduce((best, point) => (point[0] + point[1] < best[0] + best[1] ? point : best));
    Object.assign(context, { strokeStyle: "black", lineWidth: 3 });
    context.strokeText(`setup ${outline.setup}`, x + 6, y + 16);
    context.fillText(`setup ${outline.setup}`, x + 6, y + 16);
  }
}
