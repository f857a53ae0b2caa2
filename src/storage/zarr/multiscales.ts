// Writes the group attributes of an OME-Zarr image, for outputs and for images that are served on demand.

import { roundOffNoise } from "../../base/math.js";
import { perAxis, type Vec3 } from "../../geometry/vector.js";
import { packageVersion } from "../../runtime/version.js";
import type { JsonObject } from "../io/json.js";

export interface MultiscaleImage {
  readonly version: "0.4" | "0.5";
  readonly name: string;
  /** Voxel i of level 0 lies at origin + i * voxelSize, in `unit`. */
  readonly origin: Vec3;
  readonly voxelSize: Vec3;
  readonly unit?: string;
  /** The path of a level is its number, unless it has another. */
  readonly levels: readonly { readonly factors: Vec3; readonly path?: string }[];
  /** Undefined for arrays that have only the axes z, y and x. */
  readonly time?: { readonly step?: number; readonly unit?: string };
  /** How the coarser levels are made. */
  readonly method?: { readonly type: string; readonly description: string };
  readonly omero?: JsonObject;
}

/** Where voxel 0 of a level lies, and how large the level's voxels are. */
export function placeLevel(
  { origin, voxelSize }: Pick<MultiscaleImage, "origin" | "voxelSize">,
  factors: Vec3,
): { origin: Vec3; voxelSize: Vec3 } {
  return {
    origin: perAxis((axis) => roundOffNoise(origin[axis] + ((factors[axis] - 1) / 2) * voxelSize[axis])),
    voxelSize: perAxis((axis) => roundOffNoise(voxelSize[axis] * factors[axis])),
  };
}

export function multiscalesAttributes(image: MultiscaleImage): JsonObject {
  const { version, name, unit, time, method, omero } = image;
  const leadingAxes = time
    ? [
        { name: "t", type: "time", unit: time.unit },
        { name: "c", type: "channel" },
      ]
    : [];
  const multiscale = {
    name,
    axes: [...leadingAxes, ...["z", "y", "x"].map((axis) => ({ name: axis, type: "space", unit }))],
    datasets: image.levels.map(({ factors, path }, level) => {
      const { origin, voxelSize } = placeLevel(image, factors);
      const coordinateTransformations = [
        { type: "scale", scale: [...(time ? [time.step ?? 1, 1] : []), ...voxelSize.toReversed()] },
        { type: "translation", translation: [...(time ? [0, 0] : []), ...origin.toReversed()] },
      ];
      return { path: path ?? String(level), coordinateTransformations };
    }),
    ...(method && {
      type: method.type,
      metadata: { description: method.description, method: "volfuse", version: packageVersion() },
    }),
  };
  // Neuroglancer 2.41 looks for `omero` only at the top of the attributes, whatever the version.
  return version === "0.5"
    ? { ome: { version, multiscales: [multiscale], omero }, ...(omero && { omero }) }
    : { multiscales: [{ version, ...multiscale }], ...(omero && { omero: { version, ...omero } }) };
}

/** The time axis for a step in seconds, which may be unknown. */
export function timeAxis(seconds: number | undefined): MultiscaleImage["time"] {
  return seconds ? { step: seconds, unit: "second" } : {};
}
