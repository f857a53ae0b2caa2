import { DATA_TYPES } from "../../base/data-type.js";
import { type Affine, compose, IDENTITY, invert, scaling, transformBounds } from "../../geometry/affine.js";
import { boxOfSize, centresOf, intersect } from "../../geometry/box.js";
import { cellBox, cellsUnder, rasterOrder } from "../../geometry/cells.js";
import { ONE, perAxis, product, withAxis, ZERO } from "../../geometry/vector.js";
import { type ArrayRef, isRechunked, reserveArrayIds, storedArrayOf } from "../../loader/chunks/chunk.js";
import { fileNameOf, fileSizeOf, RechunkedArrays } from "../../loader/rechunk/layout.js";
import { fusedBox, type Job } from "../../output/volume/job.js";
import { stagesOf } from "../../output/volume/tasks.js";
import type { InputView } from "./placement.js";
import { ViewIndex } from "./view-index.js";

// Views that are read through temporary files in small chunks, and how long each of those files is needed.

/** The views with their oversized chunks cut, or undefined if they have none. The files go into `folder`. */
export function rechunkedViews({ groups }: ViewIndex, job: Job, folder: string): ViewIndex | undefined {
  const arrays = new RechunkedArrays(folder, () => reserveArrayIds(1));
  let isChanged = false;
  const rechunk = (view: InputView): InputView => {
    const array = arrays.of(view.level.array);
    if (array === view.level.array) return view;
    isChanged = true;
    return { ...view, level: { ...view.level, array } };
  };
  const rechunked = new Map([...groups].map(([volume, views]) => [volume, views.map(rechunk)]));
  return isChanged ? new ViewIndex(rechunked, job) : undefined;
}

/** A temporary file, and the first and the last task that read it. */
export interface FileLifetime {
  readonly name: string;
  readonly bytes: number;
  readonly first: number;
  readonly last: number;
}

/** The transform from the voxels of a view's stored array to those of the array that is fused. */
function storedToView(array: ArrayRef): Affine {
  const { inputs, offset = ZERO, factors = ONE } = array.computed ?? {};
  if (!inputs) return IDENTITY;
  const own = scaling(
    perAxis((axis) => 1 / factors[axis]),
    perAxis((axis) => -offset[axis]),
  );
  return compose(own, storedToView(inputs[0]));
}

/** The files of one volume, in the order in which their use ends. One that is needed after all is made again. */
export function fileLifetimes(viewIndex: ViewIndex, job: Job, volume: number): FileLifetime[] {
  const [[stage], whole] = [stagesOf(job), fusedBox(job, boxOfSize(job.grid.size))];
  const files = new Map<string, FileLifetime>();
  for (const { array, box, gridToView, warp } of viewIndex.viewsIn(volume, whole)) {
    const [stored, covered] = [storedArrayOf(array), intersect(box, whole)];
    if (!isRechunked(array) || !covered) continue;
    const { size, dataType } = stored.layout;
    const [toView, toGrid, fileSize] = [storedToView(array), invert(gridToView), fileSizeOf(stored.layout)];
    for (const cell of rasterOrder(cellsUnder(boxOfSize(size), fileSize))) {
      const voxels = cellBox(cell, fileSize, size);
      const inView = transformBounds(toView, centresOf(voxels));
      const near = { low: perAxis((a) => inView.low[a] - 2), high: perAxis((a) => inView.high[a] + 2) };
      const { low, high } = transformBounds(toGrid, near);
      const margin = perAxis((a) => Math.ceil((warp?.reach ?? 0) / job.grid.step[a]));
      const min = perAxis((a) => Math.floor(low[a]) - margin[a]);
      const reading = intersect({ min, size: perAxis((a) => Math.ceil(high[a]) + margin[a] + 1 - min[a]) }, covered);
      if (!reading) continue;
      const written = job.projection
        ? { min: withAxis(reading.min, 2, 0), size: withAxis(reading.size, 2, 1) }
        : reading;
      const tasks = centresOf(cellsUnder(cellsUnder(written, stage.factors), stage.taskSize));
      const name = fileNameOf(stored, cell);
      const { first = Infinity, last = 0 } = files.get(name) ?? {};
      files.set(name, {
        name,
        bytes: product(voxels.size) * DATA_TYPES[dataType].bytes,
        first: Math.min(first, stage.indexOf(volume, tasks.low)),
        last: Math.max(last, stage.indexOf(volume, tasks.high)),
      });
    }
  }
  return [...files.values()].sort((a, b) => a.last - b.last);
}

/** The most that these files hold at a time, if each lasts `slack` tasks beyond its last. */
export function peakBytesOf(files: readonly FileLifetime[], slack: number): number {
  let [held, peak, ended] = [0, 0, 0];
  for (const { first, bytes } of files.toSorted((a, b) => a.first - b.first)) {
    for (; files[ended].last + slack < first; ended++) held -= files[ended].bytes;
    held += bytes;
    peak = Math.max(peak, held);
  }
  return peak;
}
