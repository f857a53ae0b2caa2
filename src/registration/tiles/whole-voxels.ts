// A mosaic may be moved as a whole. That freedom is used to spare as many voxels as possible an interpolation.

import { shiftOf, translation } from "../../geometry/affine.js";
import { applyMatrix, invertMatrix } from "../../geometry/matrix.js";
import { AXES, addVectors, perAxis, snap, subtractVectors } from "../../geometry/vector.js";
import type { MosaicResult } from "./mosaic.js";
import { mosaicFrameOf } from "./tiles.js";

/** If all linked tiles lie this close to one lattice along an axis, they are put onto it. */
const SNAP_VOXELS = 0.02;

/** The mosaics are the time points of one angle, with corrections that are shifts. They all move by the same fraction. */
export function onWholeVoxels(series: readonly MosaicResult[]): MosaicResult[] {
  const [frame, [{ mosaic, corrections, links }]] = [mosaicFrameOf(series[0].mosaic), series];
  const toFrame = invertMatrix(frame);
  const anchor = links.find(({ isUsed }) => isUsed)?.from ?? 0;
  const moved = applyMatrix(toFrame, shiftOf(corrections[anchor]));
  const fraction = perAxis((axis) => moved[axis] - Math.round(moved[axis]));
  const origin = applyMatrix(
    toFrame,
    addVectors(shiftOf(mosaic[anchor].compared[0].voxelToWorld), shiftOf(corrections[anchor])),
  );
  return series.map((result) => {
    const linked = new Set(result.links.flatMap(({ isUsed, from, to }) => (isUsed ? [from, to] : [])));
    const shifts = result.corrections.map((correction) => applyMatrix(toFrame, shiftOf(correction)));
    const offLattice = result.mosaic.map(({ compared: [lead] }, tile) => {
      const position = subtractVectors(
        addVectors(applyMatrix(toFrame, shiftOf(lead.voxelToWorld)), shifts[tile]),
        origin,
      );
      return perAxis((axis) => position[axis] - Math.round(position[axis]));
    });
    const snaps = AXES.map(
      (axis) => linked.size > 0 && [...linked].every((tile) => Math.abs(offLattice[tile][axis]) <= SNAP_VOXELS),
    );
    const settled = shifts.map((shift, tile) =>
      perAxis((axis) => snap(shift[axis] - fraction[axis] - (snaps[axis] ? offLattice[tile][axis] : 0), 1e-9)),
    );
    return { ...result, corrections: settled.map((shift) => translation(applyMatrix(frame, shift))) };
  });
}
