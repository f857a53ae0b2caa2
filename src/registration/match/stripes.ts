// Finds the offsets that a camera adds to whole columns and rows. They would pull neighbours into line with each other.

import { median, sumOf } from "../../base/math.js";
import { type Axis, ONE, perAxis } from "../../geometry/vector.js";
import type { ChunkAccess } from "../../loader/fetch/compute.js";
import { centreAndFillGaps } from "../images/cleaning.js";
import { binFilter, filterImage, identityFilter } from "../images/filters.js";
import { MAX_LINE, valuesOf, withImages } from "../images/image.js";
import type { Stripes, StripesTask } from "../images/protocol.js";
import { storedReader, type ViewReader } from "../images/readers.js";

/** Only a central band of this width is read along each axis of a large frame. */
const BAND = 64;
/** Stripes are found if two halves of the views agree on them by this many standard deviations of chance. */
const LEAST_SIGNIFICANCE = 6;
const SMOOTH_REACH = 8;

/** The mean across a band of the middle plane, for each position along an axis. */
async function profileOf(reader: ViewReader, along: Axis): Promise<number[]> {
  const size = reader.sizeAt(ONE);
  const extent = perAxis((axis) => (axis === along ? size[axis] : Math.min(size[axis], axis === 2 ? 1 : BAND)));
  const box = { min: perAxis((axis) => Math.floor((size[axis] - extent[axis]) / 2)), size: extent };
  return withImages(async () => {
    const image = await reader.read(box, ONE);
    centreAndFillGaps(image);
    return [
      ...valuesOf(
        filterImage(image, (axis) => (axis === along ? identityFilter(extent[axis]) : binFilter(1, extent[axis]))),
      ),
    ];
  });
}

function withoutLocalMean(profile: readonly number[], reach: number): number[] {
  return profile.map((value, i) => {
    const own = Math.min(reach, i, profile.length - 1 - i);
    return value - sumOf(profile.slice(i - own, i + own + 1), (near) => near) / (2 * own + 1);
  });
}

function medianProfile(profiles: readonly (readonly number[])[], reach: number): number[] {
  const fine = profiles.map((profile) => withoutLocalMean(profile, reach));
  return fine[0].map((_, i) => median(fine.map((profile) => profile[i])));
}

async function stripesAlong(readers: readonly ViewReader[], along: Axis): Promise<number[] | undefined> {
  if (readers[0].sizeAt(ONE)[along] > MAX_LINE) return undefined;
  const profiles: number[][] = [];
  for (const reader of readers) profiles.push(await profileOf(reader, along));
  // From one pixel to the next, the mean of a specimen hardly changes.
  const [a, b] = [0, 1].map((half) =>
    medianProfile(
      profiles.filter((_, i) => i % 2 === half),
      1,
    ),
  );
  const products = a.map((value, i) => value * b[i]);
  const significance = sumOf(products, (each) => each) / Math.hypot(...products);
  if (!(significance > LEAST_SIGNIFICANCE)) return undefined;
  return medianProfile(profiles, SMOOTH_REACH).map((offset) => Number(offset.toPrecision(4)));
}

/** The views are frames of one camera, of the same size. */
export async function findStripes({ views }: StripesTask, access: ChunkAccess): Promise<Stripes> {
  const readers = views.map((view) => storedReader(access, view, {}));
  return { columns: await stripesAlong(readers, 0), rows: await stripesAlong(readers, 1) };
}
