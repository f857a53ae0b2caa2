// The groups, arrays and attributes that BigStitcher-Spark gives one pyramid.

import { DATA_TYPES, type DataType } from "../../base/data-type.js";
import { badOption } from "../../base/errors.js";
import { parseUnit } from "../../base/units.js";
import type { Vec3 } from "../../geometry/vector.js";
import { bdvSetupPath, bdvViewPath } from "../../output/formats/bdv-paths.js";
import { bdvViewAttributes } from "../../output/formats/n5.js";
import type { Grid } from "../../output/volume/job.js";
import { levelSize } from "../../output/volume/levels.js";
import { n5Attributes } from "../../storage/array/target-array.js";
import type { WholeArray } from "../../storage/formats/existing-array.js";
import { multiscalesAttributes } from "../../storage/zarr/multiscales.js";
import type { Node } from "../store/hierarchy.js";
import { type ArrayRequest, formOf, isZarr, type Storage } from "../store/storage.js";
import type { VoxelValues } from "../syntax/tables.js";
import type { CommandContext } from "./command.js";

export interface Pyramid extends Omit<ArrayRequest, "size"> {
  readonly storage: Storage;
  readonly grid: Grid;
  readonly factors: readonly Vec3[];
}

export interface ArrayNode extends Node {
  readonly array: WholeArray;
}

interface VoxelChoice {
  readonly dataType: DataType;
  /** For integers, the intensities that become 0 and the largest value. */
  readonly range?: readonly [number, number];
}

export function chooseVoxels(
  { dataType: name, minIntensity, maxIntensity }: VoxelValues,
  { warn }: CommandContext,
): VoxelChoice {
  const dataType = ({ UINT8: "uint8", UINT16: "uint16", FLOAT32: "float32" } as const)[name];
  if (dataType === "float32") {
    if ((minIntensity ?? maxIntensity) !== undefined)
      warn("--minIntensity and --maxIntensity have no effect on FLOAT32, as in BigStitcher-Spark.");
    return { dataType };
  }
  const [low = 0, high = DATA_TYPES[dataType].max] = [minIntensity, maxIntensity];
  if (!(low < high)) throw badOption(`--minIntensity (${low}) must be below --maxIntensity (${high}).`);
  return { dataType, range: [low, high] };
}

/** A vector of x, y, z as N5's API gives it for this array: in five dimensions, c and t follow. */
export function inAllAxes(array: WholeArray, vector: Vec3, rest = [1, 1]): readonly number[] {
  return array.isSpatial === false ? [...vector, ...rest] : vector;
}

/** Returns a node for each level. With `statesFirst`, level 0 states its factors too. */
export function levelNodes(pyramid: Pyramid, keyOf: (level: number) => string, statesFirst = false): ArrayNode[] {
  const { storage, grid, factors } = pyramid;
  // N5 Viewer and Neuroglancer multiply this by the factors.
  const calibration = { pixelResolution: { dimensions: grid.voxelSize, unit: parseUnit(grid.unit)?.symbol ?? "" } };
  return factors.map((own, level) => {
    const array = formOf(storage, { ...pyramid, size: levelSize(grid.size, own) });
    const stated = (level > 0 || statesFirst) && { downsamplingFactors: inAllAxes(array, own) };
    return { key: keyOf(level), array, attributes: { ...stated, ...(storage === "N5" && calibration) } };
  });
}

/** The OME-Zarr group of these levels. */
export function imageNode({ storage, grid, factors }: Pyramid, key: string, levels: readonly ArrayNode[]): Node {
  const attributes = multiscalesAttributes({
    version: storage === "ZARR" ? "0.5" : "0.4",
    name: "/",
    origin: grid.physicalOrigin,
    voxelSize: grid.voxelSize,
    unit: grid.unit,
    time: levels[0].array.isSpatial ? undefined : { unit: "millisecond" },
    levels: levels.map((level, i) => ({
      factors: factors[i],
      path: key === "" ? level.key : level.key.slice(key.length + 1),
    })),
  });
  return { key, attributes };
}

/** The group that holds the levels of a view of a BigDataViewer project. */
export function viewGroup(storage: Storage, timepoint: number, setup: number): string {
  if (isZarr(storage)) return `s${setup}-t${timepoint}.zarr`;
  return storage === "N5" ? `setup${setup}/timepoint${timepoint}` : bdvViewPath(timepoint, setup);
}

/** The key of a level within that group. */
export function viewLevel(storage: Storage, level: number): string {
  return storage === "N5" ? `s${level}` : storage === "HDF5" ? `${level}/cells` : String(level);
}

export interface PyramidNodes {
  readonly levels: readonly ArrayNode[];
  /** The groups and tables that describe the levels. */
  readonly others: readonly Node[];
}

export function allOf({ levels, others }: PyramidNodes): Node[] {
  return [...others, ...levels];
}

/** A view of a BigDataViewer project. The views of one setup repeat its nodes. */
export function viewNodes(pyramid: Pyramid, timepoint: number, setup: number): PyramidNodes {
  const { storage, factors, dataType, blockSize, grid } = pyramid;
  const group = viewGroup(storage, timepoint, setup);
  const keyOf = (level: number): string => `${group}/${viewLevel(storage, level)}`;
  const levels = levelNodes({ ...pyramid, channels: 1, timepoints: 1 }, keyOf, storage === "N5");
  if (isZarr(storage)) return { levels, others: [imageNode(pyramid, group, levels)] };
  const setupKey = bdvSetupPath(setup);
  const others: Node[] =
    storage === "N5"
      ? [
          { key: `setup${setup}`, attributes: { ...n5Attributes(levels[0].array), downsamplingFactors: factors } },
          { key: group, attributes: bdvViewAttributes(grid) },
        ]
      : [
          { key: setupKey, attributes: { dataType } },
          { key: `${setupKey}/resolutions`, table: { type: "float64", rows: factors } },
          { key: `${setupKey}/subdivisions`, table: { type: "int32", rows: factors.map(() => blockSize) } },
        ];
  return { levels, others };
}
