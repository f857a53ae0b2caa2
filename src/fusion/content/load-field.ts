// The field by which a view's weights are multiplied in a piece: its content weights, the ramps at its padding, or both.
import { asBuffer } from "../../base/data-type.js";
import { boxOfSize, intersect } from "../../geometry/box.js";
import { AXES } from "../../geometry/vector.js";
import { localBytes } from "../../loader/cache/pages.js";
import { windowBytes, windowStrides } from "../sampling/pieces.js";
import { type ChunkReader, type FusionContext, loadWindow, type Needs } from "../sampling/window.js";
import type { Placement } from "../views/placement.js";
import { floatsAt } from "./cells.js";
import type { FieldReading } from "./field.js";
import { paddingFactors } from "./padding.js";
import { weightsOf } from "./weights.js";

/** A view without detail still needs room for a ramp above the least weight that the kernel allows. */
const LEAST_CONTENT = 1e-14;

/** Fills the window of a reading at `address`. Returns false, and may fill nothing, if it would hold only ones. */
export async function loadField(
  view: Placement,
  { field, window }: FieldReading,
  address: number,
  needs: Needs,
  context: FusionContext,
): Promise<boolean> {
  const content = { input: view.array, field, ignoresZeros: needs.zeros, context };
  const read: ChunkReader = async (chunk, use) => use(localBytes(asBuffer(await weightsOf(content, chunk))));
  if (needs.content) await loadWindow(read, field.weights, window, address, false);
  if (!needs.padding) return true;
  const inner = intersect(window, boxOfSize(field.weights.layout.size)) ?? window;
  const factors = await paddingFactors(content, view.ramp, inner);
  if (!needs.content && factors.every((factor) => factor === 1)) return false;
  // Beyond the field, its edge is replicated.
  const [xs, ys, zs] = AXES.map((axis) =>
    Array.from({ length: window.size[axis] }, (_, i) =>
      Math.max(0, Math.min(inner.size[axis] - 1, window.min[axis] + i - inner.min[axis])),
    ),
  );
  const [out, strides] = [floatsAt(address, windowBytes(window) / 4), windowStrides(window.size)];
  for (const [k, z] of zs.entries()) {
    for (const [j, y] of ys.entries()) {
      const [from, to] = [(z * inner.size[1] + y) * inner.size[0], (k * strides[2] + j * strides[1]) / 4];
      for (let i = 0; i < xs.length; i++) {
        out[to + i] = factors[from + xs[i]] * (needs.content ? Math.max(out[to + i], LEAST_CONTENT) : 1);
      }
    }
  }
  return true;
}
