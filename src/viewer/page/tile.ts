import type { DataType, Voxels } from "../../base/data-type.js";
import type { Downloads } from "./downloads.js";
import type { Layer, TileSpec } from "./layers.js";

const ARRAYS: Readonly<Record<DataType, new (buffer: ArrayBuffer) => Voxels>> = {
  uint8: Uint8Array,
  int8: Int8Array,
  uint16: Uint16Array,
  int16: Int16Array,
  uint32: Uint32Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};

export interface Tile extends TileSpec {
  /** The values run row by row. */
  readonly data: Voxels;
}

/** A layer with those of its tiles that have arrived. */
export interface LoadedLayer extends Layer {
  readonly preview: readonly Tile[];
  readonly sharp: readonly Tile[];
  /** Whether they cover the screen, and whether more are to come. */
  readonly isCovered: boolean;
  readonly isLoading: boolean;
}

/** Returns those of the tiles that have arrived. */
export function arrivedTiles(specs: readonly TileSpec[], downloads: Downloads, dataType: DataType): Tile[] {
  return specs.flatMap((spec) => {
    const body = downloads.get(spec.url);
    return body ? [{ ...spec, data: new ARRAYS[dataType](body) }] : [];
  });
}
