// How well the transforms of an XML agree with the shifts that were measured and stored in it, by us or by BigStitcher.

import { type Affine, compose, IDENTITY, invert, isInvertible, transformPoint } from "../../geometry/affine.js";
import { perAxis, subtractVectors, ZERO } from "../../geometry/vector.js";
import { type Catalog, viewKey } from "../../loader/catalog/catalog.js";
import { viewKeyOf } from "../../loader/formats/spimdata/lists.js";
import { parseTransforms } from "../../loader/formats/spimdata/read.js";
import {
  parseStitchingResult,
  type StitchingResult,
  wasMeasuredAt,
} from "../../loader/formats/spimdata/stitching-results.js";
import { readXml } from "../../loader/images/xml.js";
import { parseRecord } from "./registered-xml.js";

export interface StoredLink extends Pick<StitchingResult, "groups"> {
  /** By how many voxels of the first tile the present transforms depart from the measurement. */
  readonly residual: number;
}

export interface StoredLinks {
  readonly links: readonly StoredLink[];
  /** The views that our registration could link to no other, by `viewKey`. */
  readonly unplaced: ReadonlySet<string>;
}

/** The places that a view has had, the present one first. Each step of a registration adds a transform in front. */
function placesOf(transforms: readonly Affine[]): Affine[] {
  return transforms.map((_, first) => transforms.slice(first).reduce(compose, IDENTITY)).filter(isInvertible);
}

/** It is undefined if the views were never where the shift was measured. */
function residualOf(result: StitchingResult, first: readonly Affine[], second: readonly Affine[]): number | undefined {
  const { shift, overlap } = result;
  const point = overlap ? perAxis((axis) => (overlap.low[axis] + overlap.high[axis]) / 2) : ZERO;
  const residuals = first.flatMap((a) =>
    second.flatMap((b) => {
      if (!isInvertible(shift) || !wasMeasuredAt(result, a, b)) return [];
      const inSecond = transformPoint(invert(compose(shift, b)), point);
      const arrived = transformPoint(compose(invert(first[0]), second[0]), inSecond);
      return Math.hypot(...subtractVectors(arrived, transformPoint(invert(a), point)));
    }),
  );
  // The hash is a plain sum, which a correction such as (1, −1, 0) leaves as it is.
  return residuals.length > 0 ? Math.min(...residuals) : undefined;
}

export const NO_LINKS: StoredLinks = { links: [], unplaced: new Set() };

export async function readStoredLinks({ path, hasStitchingResults }: Catalog): Promise<StoredLinks> {
  if (!hasStitchingResults) return NO_LINKS;
  const [transforms, unplaced] = [new Map<string, Affine[]>(), new Set<string>()];
  const results: StitchingResult[] = [];
  await readXml(path, () => {}, {
    "SpimData/ViewRegistrations/ViewRegistration": (element) =>
      transforms.set(viewKeyOf(element), parseTransforms(element)),
    "StitchingResults/PairwiseResult": (element) => results.push(parseStitchingResult(element)),
    "SpimData/Registration": (element) => {
      for (const { timepoint, setups } of parseRecord(element)?.summary.unplaced ?? [])
        for (const setup of setups) unplaced.add(viewKey(timepoint, setup));
    },
  });
  const links = results.flatMap((result) => {
    const [first, second] = result.groups.map(([view]) => placesOf(transforms.get(viewKey(...view)) ?? []));
    const residual = residualOf(result, first, second);
    return residual === undefined ? [] : { groups: result.groups, residual };
  });
  return { links, unplaced };
}
