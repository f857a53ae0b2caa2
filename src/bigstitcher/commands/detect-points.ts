// The command detect-interestpoints finds points of a given size and strength.

import { badOption } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { sumOf } from "../../base/math.js";
import { transformPoint } from "../../geometry/affine.js";
import { perAxis, product } from "../../geometry/vector.js";
import { nameOfView, type SizedView, viewKey } from "../../loader/catalog/catalog.js";
import type { ListName } from "../../loader/points/point-list.js";
import { NO_CORRESPONDENCES, type PointList, withoutPartners } from "../../output/points/store.js";
import { coverageBy } from "../../overlaps/overlaps.js";
import type { DetectionSettings } from "../../registration/images/protocol.js";
import type { Measurer } from "../../registration/tiles/measurer.js";
import { type DetectedPoints, detectPoints } from "../../registration/views/detection.js";
import type { CommandContext, XmlCommand, XmlOutcome } from "../steps/command.js";
import { measuringCommand, planInPlace, sizedViewsOf } from "../steps/measuring.js";
import { readLists, saveLists } from "../steps/point-groups.js";
import { narrow, readXmlProject } from "../steps/views.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { DETECT_FLAGS } from "../syntax/registration-tables.js";

type Values = ValuesOf<typeof DETECT_FLAGS>;

/** The ratio of the two sigmas, and the blur that an image is taken to have already. */
const [RATIO, OWN_BLUR] = [2 ** 0.25, 0.5];
const [LEAST_SIGMA, MOST_SIGMA] = [0.7, 10];
const SIGNS = { MAX: [1], MIN: [-1], BOTH: [1, -1] };

function settingsFor({ size }: SizedView, values: Values): DetectionSettings {
  const [inner, outer] = [1, RATIO].map((ratio) =>
    perAxis(() => Math.sqrt((ratio * values.sigma) ** 2 - OWN_BLUR ** 2)),
  );
  return {
    ...{ inner, outer, signs: SIGNS[values.type], isOnWholeVoxels: values.localization === "NONE" },
    bins: perAxis((axis) => Math.min(size[axis], axis < 2 ? values.downsampleXY : values.downsampleZ)),
    threshold: values.threshold * (RATIO - 1) * (values.maxIntensity - values.minIntensity),
  };
}

function detectIn(
  view: SizedView,
  all: readonly SizedView[],
  values: Values,
  measurer: Measurer,
): Promise<DetectedPoints> {
  const isAlike = ({ setup }: SizedView): boolean =>
    (["channel", "illumination", "angle"] as const).every((name) => setup[name] === view.setup[name]);
  const isCovered = coverageBy(
    all.filter(
      (other) => other !== view && other.timepoint === view.timepoint && (!values.onlyTiles || isAlike(other)),
    ),
  );
  return detectPoints(view, values.label, settingsFor(view, values), measurer, (peaks, starts) => {
    const kept = values.overlappingOnly
      ? starts.filter((at) =>
          isCovered(
            transformPoint(
              view.voxelToWorld,
              perAxis((axis) => peaks[at + axis]),
            ),
          ),
        )
      : starts;
    const { maxSpots = 0, type } = values;
    return maxSpots > 0
      ? kept.sort((a, b) => SIGNS[type][0] * (peaks[b + 4] - peaks[a + 4])).subarray(0, maxSpots)
      : kept;
  });
}

export async function detectInterestPoints(values: Values, context: CommandContext): Promise<XmlCommand> {
  const { label, sigma, threshold, minIntensity, maxIntensity, downsampleXY, downsampleZ } = values;
  if (!(maxIntensity > minIntensity))
    throw badOption(`--maxIntensity must be above --minIntensity, found ${maxIntensity} and ${minIntensity}.`);
  if (sigma < LEAST_SIGMA || sigma > MOST_SIGMA)
    throw badOption(
      `--sigma must be from ${LEAST_SIGMA} to ${MOST_SIGMA}, found ${sigma}. For larger points, raise -dsxy and -dsz.`,
    );
  const all = await readXmlProject(values, context);
  const plan = await planInPlace(narrow(all, values, context), "points", context);
  const views = sizedViewsOf(plan);
  const measure = async (measurer: Measurer, expect: (voxels: number) => void): Promise<DetectedPoints[]> => {
    expect(sumOf(views, ({ size }) => product(size)));
    return mapConcurrent(views, (view) => detectIn(view, views, values, measurer), 1);
  };
  const conclude = async (found: readonly DetectedPoints[]): Promise<XmlOutcome> => {
    for (const view of views.filter((_, i) => found[i].ids.length === 0).slice(0, 5))
      context.warn(`No point was found in ${nameOfView(view)}. Lower --threshold or --maxIntensity.`);
    const params = `DOG s=${sigma} t=${threshold} downsampleXY=${downsampleXY} downsampleZ=${downsampleZ} minIntensity=${minIntensity} maxIntensity=${maxIntensity}`;
    const lists = found.map((detections): PointList => {
      const intensities = detections.intensities.subarray(0, values.storeIntensities ? undefined : 0);
      return { name: detections.name, params, detections, intensities, correspondences: NO_CORRESPONDENCES };
    });
    // The matches that other lists hold name points that are gone now.
    const keys = new Set(found.map(({ name }) => viewKey(name.timepoint, name.setup)));
    const isReplaced = (name: ListName): boolean =>
      name.label === label && keys.has(viewKey(name.timepoint, name.setup));
    const others = all.interestPoints.some(isReplaced)
      ? await readLists(
          all,
          all.interestPoints.filter((entry) => !isReplaced(entry)),
        )
      : [];
    const partners = others.filter(({ correspondences }) => [...correspondences.partners.values()].some(isReplaced));
    await saveLists(all, [...partners.map((list) => withoutPartners(list, isReplaced)), ...lists]);
    return {
      change: `stored ${formatCount(
        sumOf(found, ({ ids }) => ids.length),
        "point",
      )} of ${formatCount(views.length, "view")}.`,
    };
  };
  return measuringCommand({ plan, measure, conclude }, context);
}
