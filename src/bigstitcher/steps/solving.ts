// What the solvers for shifts and for points share.

import { badOption } from "../../base/errors.js";
import { groupBy } from "../../base/group-by.js";
import { transformBounds } from "../../geometry/affine.js";
import { type Bounds, boxOfSize, centresOf } from "../../geometry/box.js";
import { ONE } from "../../geometry/vector.js";
import { type Catalog, keyOfView, type ViewEntry, viewKey } from "../../loader/catalog/catalog.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { SOLVER_FLAGS } from "../syntax/registration-tables.js";

type Values = ValuesOf<typeof SOLVER_FLAGS>;

export const MODEL_OF = {
  IDENTITY: "translation",
  TRANSLATION: "translation",
  RIGID: "rigid",
  AFFINE: "affine",
} as const;
const CLASS_OF = { TRANSLATION: "TranslationModel3D", RIGID: "RigidModel3D", AFFINE: "AffineModel3D" };
/** An error below this many world units is never a reason to drop a link. */
export const HARMLESS_ERROR = 0.75;

export function boundsOf({ voxelToWorld, setup }: ViewEntry): Bounds {
  return transformBounds(voxelToWorld, centresOf(boxOfSize(setup.size ?? ONE)));
}

/** The name of the new transform in the XML. */
export function transformNameOf({ model, regularizer }: Values): string {
  return regularizer === "NONE" ? CLASS_OF[model] : "InterpolatedAffineModel3D";
}

/** The keys of the views that stay. By default those are the first of each time point among `anchored`. */
export function fixedViewsOf(
  { views, path }: Catalog,
  { fixedViews, hasNoFixedViews }: Values,
  anchored: readonly ViewEntry[] = views,
): Set<string> {
  const firsts = Array.from(groupBy(anchored, ({ timepoint }) => timepoint).values(), ([{ timepoint, setup }]) => [
    timepoint,
    setup.id,
  ]);
  const fixed = new Set(
    (hasNoFixedViews ? [] : fixedViews.length > 0 ? fixedViews : firsts).map(([timepoint, setup]) =>
      viewKey(timepoint, setup),
    ),
  );
  const known = new Set(views.map(keyOfView));
  const unknown = [...fixed].find((key) => !known.has(key));
  if (unknown) throw badOption(`${path}: -fv names the view ${unknown}, which is not among the selected ones.`);
  return fixed;
}
