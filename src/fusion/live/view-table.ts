// The views of one volume, in shared memory. A request for a fused chunk carries the table by reference, so it costs
// the main thread the same whether the chunk needs one view or 17,000.

import { asBuffer } from "../../base/data-type.js";
import { type Affine, transformBounds } from "../../geometry/affine.js";
import type { Bounds } from "../../geometry/box.js";
import { perAxis, type Vec3 } from "../../geometry/vector.js";
import { isTurnSpent, turnEnd } from "../../loader/pace.js";
import type { ViewLevel } from "../../loader/pyramids.js";
import { allocateShared } from "../../runtime/shared-memory.js";
import { isObject } from "../../storage/io/json.js";
import type { Warp } from "../warp/tree.js";

export interface LiveView {
  readonly setup: number;
  readonly voxelToWorld: Affine;
  readonly pyramid: readonly ViewLevel[];
  /** The index of the level from which the finest level of the fusion is made. */
  readonly finestLevel: number;
  readonly warp?: Warp;
}

export interface ViewTable {
  /** For each view: the low and the high corner of its bounds in the world, and where its record ends. */
  readonly rows: Float64Array;
  /** For each view, the group by which a part of the views can be fused alone. All 0 until someone sets them. */
  readonly groups: Uint8Array;
  readonly records: Uint8Array;
  /** The float32 arrays of all records, such as the points of a warp. */
  readonly floats: Float32Array;
}

const ROW = 7;

/** Where a record's float32 array lies in the table's `floats`. */
interface Span {
  readonly floatsFrom: number;
  readonly length: number;
}

/**
 * Records are JSON, with fill values as text, because they may be NaN, infinite or −0. V8's own serializer takes 6 KiB
 * for each record.
 */
function encode(view: LiveView, spanOf: (floats: Float32Array) => Span): string {
  const asText = (value: unknown): string => (Object.is(value, -0) ? "-0" : String(value));
  return JSON.stringify(view, (key, value: unknown) =>
    key === "fillValue" ? asText(value) : value instanceof Float32Array ? spanOf(value) : value,
  );
}

function decode(record: Uint8Array, floats: Float32Array): LiveView {
  return JSON.parse(asBuffer(record).toString(), (key, value: unknown) => {
    if (key === "fillValue") return Number(value);
    if (!isObject(value) || !("floatsFrom" in value)) return value;
    const { floatsFrom, length } = value as unknown as Span;
    return floats.subarray(floatsFrom, floatsFrom + length);
  }) as LiveView;
}

export function sizeOfView({ pyramid }: LiveView): Vec3 {
  return pyramid[0].array.layout.size;
}

/** All that the view covers without a warp, in the world. */
export function boundsOfView(view: LiveView): Bounds {
  const high = perAxis((axis) => sizeOfView(view)[axis] - 0.5);
  return transformBounds(view.voxelToWorld, { low: [-0.5, -0.5, -0.5], high });
}

export async function createViewTable(views: readonly LiveView[]): Promise<ViewTable> {
  const starts = new Map<Float32Array, number>();
  let [recordBytes, floatCount] = [0, 0];
  const spanOf = (array: Float32Array): Span => {
    const floatsFrom = starts.get(array) ?? floatCount;
    floatCount = Math.max(floatCount, floatsFrom + array.length);
    starts.set(array, floatsFrom);
    return { floatsFrom, length: array.length };
  };
  for (const view of views) {
    while (isTurnSpent()) await turnEnd();
    recordBytes += Buffer.byteLength(encode(view, spanOf));
  }
  const { length } = views;
  const memory = allocateShared((8 * ROW + 1) * length + recordBytes);
  const table = {
    rows: new Float64Array(memory, 0, ROW * length),
    groups: new Uint8Array(memory, 8 * ROW * length, length),
    records: new Uint8Array(memory, (8 * ROW + 1) * length),
    floats: new Float32Array(allocateShared(4 * floatCount)),
  };
  for (const [array, start] of starts) table.floats.set(array, start);
  for (let i = 0, end = 0; i < length; i++) {
    while (isTurnSpent()) await turnEnd();
    const { low, high } = boundsOfView(views[i]);
    end += asBuffer(table.records).write(encode(views[i], spanOf), end);
    const reach = views[i].warp?.reach ?? 0;
    table.rows.set([...low.map((at) => at - reach), ...high.map((at) => at + reach), end], ROW * i);
  }
  return table;
}

/** The views whose bounds meet some bounds in the world, in their fixed order. */
export function* viewsWithin(
  { rows, groups, records, floats }: ViewTable,
  { low, high }: Bounds,
  group?: number,
): Generator<LiveView> {
  for (let i = 0, at = 0; i < groups.length; i++, at += ROW) {
    let meets = group === undefined || groups[i] === group;
    for (let axis = 0; meets && axis < 3; axis++)
      meets = rows[at + axis] <= high[axis] && rows[at + 3 + axis] >= low[axis];
    if (meets) yield decode(records.subarray(i > 0 ? rows[at - 1] : 0, rows[at + ROW - 1]), floats);
  }
}
