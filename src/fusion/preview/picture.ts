// The preview: maximum projections of the first time point, in true proportions, with the channels in their colours.

import { perAxis } from "../../geometry/vector.js";
import { openOutputArray } from "../../output/formats/arrays.js";
import { displayRange } from "../../output/volume/display.js";
import { type Job, volumeAt } from "../../output/volume/job.js";
import { Scratch } from "../../storage/bytes/scratch.js";
import { replaceFile } from "../../storage/io/write.js";
import { previewLevel } from "./level.js";
import { withPreviewMark } from "./mark.js";
import { type Projection, project } from "./projections.js";

/** Bounds of the picture's longer side, in pixels. */
const [LEAST_SIDE, MOST_SIDE] = [512, 1280];
const GAP = 6;
const BACKGROUND = 48;
const CONTRAST_SAMPLES = 65536;

interface Panel {
  readonly name: "xy" | "xz" | "zy";
  readonly left: number;
  readonly top: number;
  readonly width: number;
  readonly height: number;
}

function contrastOf({ values }: Projection): { start: number; end: number } {
  const step = Math.ceil(values.length / CONTRAST_SAMPLES) | 1;
  const sampled = values.filter((value, i) => i % step === 0 && Number.isFinite(value));
  const { start, end } = displayRange(sampled.length > 64 ? sampled : values.filter(Number.isFinite), "float32");
  // Black lies a little below the background, so that covered space can be told from uncovered.
  return { start: start - 0.08 * (end - start), end };
}

function paint(
  pixels: Uint8ClampedArray,
  rowPixels: number,
  panel: Panel,
  shade: (x: number, y: number) => number,
  color: Uint8Array,
): void {
  for (let y = 0; y < panel.height; y++) {
    for (let x = 0; x < panel.width; x++) {
      const brightness = shade(x, y);
      const at = 3 * ((panel.top + y) * rowPixels + panel.left + x);
      for (let c = 0; c < 3; c++) pixels[at + c] += brightness * color[c];
    }
  }
}

/** `volumes` are the ones to overlay, by default all channels of the first time point. */
export async function writePreview(
  path: string,
  output: string,
  job: Job,
  signal?: AbortSignal,
  volumes: readonly number[] = [...job.channels.keys()],
): Promise<void> {
  const level = previewLevel(job);
  const { size } = job.levels[level];
  const isFlat = job.grid.size[2] === 1;
  const extent = perAxis((axis) => job.grid.size[axis] * job.grid.voxelSize[axis]);
  const longer = Math.max(extent[0], extent[1]) + (isFlat ? 0 : extent[2]);
  const native = longer * Math.max(size[0] / extent[0], size[1] / extent[1]);
  const scale = Math.min(MOST_SIDE, native * Math.ceil(LEAST_SIDE / native)) / longer;
  const [nx, ny, nz] = extent.map((length) => Math.max(1, Math.round(length * scale)));
  const panels: Panel[] = [{ name: "xy", left: 0, top: 0, width: nx, height: ny }];
  if (!isFlat) {
    panels.push(
      { name: "xz", left: 0, top: ny + GAP, width: nx, height: nz },
      { name: "zy", left: nx + GAP, top: 0, width: nz, height: ny },
    );
  }
  const [width, height] = isFlat ? [nx, ny] : [nx + GAP + nz, ny + GAP + nz];
  const pixels = new Uint8ClampedArray(3 * width * height).fill(BACKGROUND);
  for (const panel of panels) paint(pixels, width, panel, () => -1, Uint8Array.of(255, 255, 255));

  const scratch = new Scratch();
  const bins = perAxis((axis) => Math.min(size[axis], [nx, ny, nz][axis]));
  for (const volume of volumes) {
    const { color } = job.channels[volumeAt(job, volume).channel];
    const projections = await project(await openOutputArray(output, job, level, volume), bins, scratch, signal);
    const { start, end } = contrastOf(projections.xy);
    for (const panel of panels) {
      const { values, width: columns, height: rows } = projections[panel.name];
      const shade = (x: number, y: number): number => {
        const value = values[Math.floor((y * rows) / panel.height) * columns + Math.floor((x * columns) / panel.width)];
        return Math.min(1, Math.max(0, (value - start) / (end - start)));
      };
      paint(pixels, width, panel, shade, Buffer.from(color, "hex"));
    }
  }
  const { default: sharp } = await import("sharp");
  const png = withPreviewMark(
    await sharp(pixels, { raw: { width, height, channels: 3 } })
      .png()
      .toBuffer(),
  );
  await replaceFile(path, png);
}
