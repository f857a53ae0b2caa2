// Draws where the slice cuts each view, the names of the views, and the seams.

import type { Layout, Outline, Shape } from "../protocol.js";
import { type Camera, clamp } from "./camera.js";
import { resetCanvas } from "./dom.js";
import { GROUP_COLORS } from "./layers.js";
import { cutOf, holdsPoint, isNear, middleOf, type Polygon, partOnScreen } from "./shapes.js";
import type { State } from "./state.js";

const COLOR = "#ffd75e";
export const UNPLACED_COLOR = "#ff5c5c";
/** A view that is smaller than this many CSS pixels gets no label. */
const LEAST_LABELLED = 40;
const [MARGIN, LINE_HEIGHT] = [6, 15];

interface Cut<S extends Shape> {
  readonly shape: S;
  readonly polygon: Polygon;
  readonly onScreen: Polygon;
}

/** The cuts of those shapes that are in sight. */
function cutsInSight<S extends Shape>(shapes: readonly S[], camera: Camera): Cut<S>[] {
  return shapes.flatMap((shape) => {
    const polygon = isNear(shape, camera, [0, 0], camera.extent) ? cutOf(shape, camera) : [];
    const onScreen = partOnScreen(polygon, camera.extent);
    return onScreen.length > 2 ? { shape, polygon, onScreen } : [];
  });
}

function stroke(context: CanvasRenderingContext2D, polygon: Polygon, color: string, lineWidth: number): void {
  Object.assign(context, { strokeStyle: color, lineWidth });
  context.beginPath();
  for (const [x, y] of polygon) context.lineTo(Math.floor(x) + 0.5, Math.floor(y) + 0.5);
  context.closePath();
  context.stroke();
}

/** The names of files differ at their ends, so a name that is too wide loses its start. */
function shortened(context: CanvasRenderingContext2D, name: string, width: number): string {
  let text = name;
  for (let start = 1; start < name.length && context.measureText(text).width > width; start++)
    text = `…${name.slice(start)}`;
  return text;
}

/** The middle of a view lies in no neighbour. If that is out of sight, the name goes into the corner of what is not. */
function anchorOf({ polygon, onScreen }: Cut<Outline>, length: number): number[] {
  const [x, y] = middleOf(polygon);
  if (holdsPoint(onScreen, [x, y])) return [x - length / 2, y];
  const [left, top] = onScreen.reduce((best, point) => (point[0] + point[1] < best[0] + best[1] ? point : best));
  return [left + MARGIN, top + LINE_HEIGHT];
}

/** A name that would cover another goes below it. */
function drawNames(context: CanvasRenderingContext2D, cuts: readonly Cut<Outline>[], state: State): void {
  const taken: { left: number; right: number; y: number }[] = [];
  context.font = "12px system-ui, sans-serif";
  for (const cut of cuts) {
    const { shape, polygon } = cut;
    const width = Math.max(...polygon.map(([x]) => x)) - Math.min(...polygon.map(([x]) => x));
    if (width < LEAST_LABELLED) continue;
    const text = shortened(context, shape.name, width - 2 * MARGIN);
    const [length, [screenWidth, screenHeight]] = [context.measureText(text).width, state.camera.extent];
    const anchor = anchorOf(cut, length);
    const left = Math.max(MARGIN, Math.min(anchor[0], screenWidth - length - MARGIN));
    let y = clamp(anchor[1], LINE_HEIGHT, screenHeight - MARGIN);
    const step = y > screenHeight - 3 * LINE_HEIGHT ? -LINE_HEIGHT : LINE_HEIGHT;
    const near = taken.filter((label) => label.left < left + length && left < label.right);
    while (near.some((label) => Math.abs(label.y - y) < LINE_HEIGHT - 1)) y += step;
    if (y < 0 || y > screenHeight) continue;
    taken.push({ left, right: left + length, y });
    Object.assign(context, { strokeStyle: "black", lineWidth: 3, fillStyle: colorOf(shape, state) });
    context.strokeText(text, left, y);
    context.fillText(text, left, y);
  }
}

function colorOf({ group, isUnplaced }: Outline, { showsRegistration }: State): string {
  return showsRegistration ? GROUP_COLORS[group] : isUnplaced ? UNPLACED_COLOR : COLOR;
}

export function drawOutlines(canvas: HTMLCanvasElement, state: State, { outlines, seams }: Layout): void {
  const [width, height] = state.camera.extent.map((length) => Math.round(length * devicePixelRatio));
  const context = resetCanvas(canvas, width, height);
  context.scale(devicePixelRatio, devicePixelRatio);
  if (!state.showsOutlines && !state.showsRegistration) return;
  const cuts = cutsInSight(outlines, state.camera);
  if (state.showsOutlines) {
    for (const { shape, polygon } of cuts) stroke(context, polygon, colorOf(shape, state), 1);
    for (const { shape, polygon } of cutsInSight(seams, state.camera).reverse())
      stroke(context, polygon, shape.color, 3);
  }
  drawNames(context, cuts, state);
}
