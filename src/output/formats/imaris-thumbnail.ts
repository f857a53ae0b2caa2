// The picture that Imaris shows for a file: the maximum along z, in the channels' colours.

import type { Voxels } from "../../base/data-type.js";
import { groupBy } from "../../base/group-by.js";
import { clamp } from "../../base/math.js";
import type { Table } from "../../storage/hdf5/writer/messages.js";
import type { DisplayRange } from "../volume/display.js";
import type { Grid, LevelLayout } from "../volume/job.js";

const EDGE = 256;

export class Thumbnail {
  readonly #pixels = new Uint8ClampedArray(4 * EDGE * EDGE).map((_, i) => (i % 4 === 3 ? 255 : 0));
  /** For x and y, the voxel that each pixel shows. It lies outside the array in the margins. */
  readonly #shown: readonly Int32Array[];
  readonly #maxima = new Float32Array(EDGE * EDGE).fill(-Infinity);
  readonly #rowsByY: Map<number, number[]>;

  constructor({ size, factors }: LevelLayout, { voxelSize }: Grid) {
    const sides = [0, 1].map((axis) => voxelSize[axis] * factors[axis]);
    const longest = Math.max(size[0] * sides[0], size[1] * sides[1]);

    this.#shown = sides.map((side, axis) =>
      Int32Array.from({ length: EDGE }, (_, i) =>
        Math.floor(size[axis] / 2 + ((i + 0.5) / EDGE - 0.5) * (longest / side)),
      ),
    );
    this.#rowsByY = groupBy(this.#shown[1].keys(), (row) => this.#shown[1][row]);
  }

  get table(): Table {
    return { values: new Uint8Array(this.#pixels.buffer), shape: [EDGE, 4 * EDGE] };
  }

  addRow(row: Voxels, x: number, y: number): void {
    for (const line of this.#rowsByY.get(y) ?? []) {
      for (let i = 0; i < EDGE; i++) {
        const at = this.#shown[0][i] - x;
        if (at >= 0 && at < row.length && row[at] > this.#maxima[line * EDGE + i])
          this.#maxima[line * EDGE + i] = row[at];
      }
    }
  }

  /** Adds the rows since the last call in a colour, which is RRGGBB. */
  endChannel(color: string, { start, end }: DisplayRange): void {
    const parts = Buffer.from(color, "hex");
    for (const [i, value] of this.#maxima.entries())
      for (const [part, most] of parts.entries())
        this.#pixels[4 * i + part] += most * clamp((value - start) / (end - start), 0, 1);
    this.#maxima.fill(-Infinity);
  }
}
