// Pictures of the worst seams, before and after.

import type * as Pngjs from "pngjs";
import { clamp } from "../../base/math.js";
import { invert, transformPoint } from "../../geometry/affine.js";
import { boxOfSize, centreOf } from "../../geometry/box.js";
import { applyMatrix } from "../../geometry/matrix.js";
import { perAxis, type Vec3, ZERO } from "../../geometry/vector.js";
import type { SizedView } from "../../loader/catalog/catalog.js";
import { coveredBox } from "../../overlaps/overlaps.js";
import { requirePackage } from "../../runtime/packages.js";
import type { SeamPicture, ViewPair } from "../images/protocol.js";
import type { Alignment } from "../job/align.js";
import type { TileLink } from "../tiles/links.js";
import type { Measurer } from "../tiles/measurer.js";
import { type MosaicResult, placerOf, viewPairsOf } from "../tiles/mosaic.js";
import { mosaicFrameOf } from "../tiles/tiles.js";

const SEAM_COUNT = 6;
const PICTURE_SIZE: Vec3 = [224, 224, 12];

export interface Seam {
  readonly result: MosaicResult;
  readonly link: TileLink;
  /** These are PNG files as data URLs. */
  readonly before: string;
  readonly after: string;
}

/** The first view is magenta and the second green, so that they are white where they agree. */
function overlayOf({ width, height, first, second }: SeamPicture): string {
  const { PNG } = requirePackage<typeof Pngjs>("pngjs");
  const png = new PNG({ width, height });
  for (let i = 0; i < width * height; i++) png.data.set([first[i], second[i], first[i], 255], 4 * i);
  return `data:image/png;base64,${PNG.sync.write(png, { filterType: 1, deflateLevel: 1 }).toString("base64")}`;
}

export function drawWorstSeams({ mosaics }: Alignment, measurer: Measurer): Promise<Seam[]> {
  const all = mosaics.flatMap((result) => result.links.flatMap((link) => (link.measured ? [{ result, link }] : [])));
  const worst = all.sort((a, b) => (b.link.residual ?? 0) - (a.link.residual ?? 0)).slice(0, SEAM_COUNT);
  return measurer.map(worst, async ({ result, link }) => {
    const { mosaic, corrections } = result;
    const [[before], [after]] = [viewPairsOf(mosaic, link), viewPairsOf(mosaic, link, placerOf(mosaic, corrections))];
    const { first, second } = after;
    const overlap = coveredBox(first.size, second.size, after.secondToFirst) ?? boxOfSize(first.size);
    const point = transformPoint(
      invert(first.voxelToWorld),
      applyMatrix(mosaicFrameOf(mosaic), link.measured?.point ?? ZERO),
    );
    const size = perAxis((axis) =>
      Math.min(PICTURE_SIZE[axis], axis === 2 ? overlap.size[axis] : overlap.size[axis] + 64),
    );
    const min = perAxis((axis) => {
      const slack = Math.max(0, overlap.size[axis] - size[axis]) / 2;
      const middle = centreOf(overlap)[axis];
      return Math.round(clamp(point[axis], middle - slack, middle + slack) - (size[axis] - 1) / 2);
    });
    const draw = async (pair: ViewPair<SizedView>): Promise<string> =>
      overlayOf(await measurer.picture(pair, { min, size }));
    return { result, link, before: await draw(before), after: await draw(after) };
  });
}
