import { badOption, FuseError } from "../base/errors.js";
import { groupBy } from "../base/group-by.js";
import { ascending } from "../base/math.js";
import { isInvertible } from "../geometry/affine.js";
import { ONE, sameVector } from "../geometry/vector.js";
import type { RunContext } from "../jobs/context.js";
import { type Catalog, conflictOf, nameOfView, type SizedView, type ViewEntry } from "../loader/catalog/catalog.js";
import { areSideBySide } from "../loader/catalog/side-by-side.js";
import { type Attribute, KnownIds } from "./id-choices.js";
import type { Options } from "./options.js";

export interface Selection {
  readonly views: readonly ViewEntry[];
  /** The views that the default grid covers: those of all channels and time points, so that separate runs overlay. */
  readonly gridViews: readonly ViewEntry[];
  readonly channels: readonly number[];
  readonly timepoints: readonly number[];
  /** True if single planes at different heights have been moved into one. */
  readonly isFlattened?: boolean;
  /** The ids that the options choose, in ascending order. */
  readonly chosen?: ChosenIds;
  readonly notices?: readonly string[];
}

type ChosenIds = Partial<Record<Attribute, number[]>>;

const ATTRIBUTES = ["tile", "angle", "illumination", "channel", "timepoint"] as const;

function idOf(view: ViewEntry, attribute: Attribute): number {
  return attribute === "timepoint" ? view.timepoint : view.setup[attribute];
}

function distinct(views: readonly ViewEntry[], attribute: Attribute): number[] {
  return ascending(views.map((view) => idOf(view, attribute)));
}

/** Channels come out in the order of their ids, so values that were typed in another order could land on the wrong one. */
function checkChannelOrder({ minIntensity = [], maxIntensity = [] }: Options, typed: number[], sorted: number[]): void {
  if (Math.max(minIntensity.length, maxIntensity.length) < 2 || sameVector(typed, sorted)) return;
  throw badOption(`with an intensity for each channel, list both in the order of the ids: --channel ${sorted}.`);
}

function chooseIds(catalog: Catalog, options: Options): { chosen: ChosenIds; notices: string[] } {
  const chosen: ChosenIds = {};
  const notices: string[] = [];
  for (const attribute of ATTRIBUTES) {
    const choices = options[attribute];
    if (!choices || typeof choices === "string") continue;
    const known = new KnownIds(catalog, attribute, distinct(catalog.views, attribute));
    const typed = known.resolve(choices);
    const sorted = ascending(typed);
    if (attribute === "channel") checkChannelOrder(options, typed, sorted);
    chosen[attribute] = sorted;
    notices.push(...known.noticesFor(choices));
  }
  return { chosen, notices };
}

function withoutExcluded({ path, views }: Catalog, { excludeView = [] }: Options): readonly ViewEntry[] {
  if (excludeView.length === 0) return views;
  const unmatched = new Set(excludeView.map(String));
  const kept = views.filter(({ timepoint, setup }) => !unmatched.delete(`${timepoint},${setup.id}`));
  if (unmatched.size > 0) {
    throw badOption(
      `${path}: it has no view ${[...unmatched][0]}. --exclude-view takes a time point id and a setup id.`,
    );
  }
  return kept;
}

export function selectViews(catalog: Catalog, options: Options): Selection {
  const { chosen, notices } = chooseIds(catalog, options);
  const narrow = (views: readonly ViewEntry[], attribute: Attribute): readonly ViewEntry[] => {
    const ids = new Set(chosen[attribute]);
    return ids.size > 0 ? views.filter((view) => ids.has(idOf(view, attribute))) : views;
  };
  const placed = (["tile", "angle", "illumination"] as const).reduce(narrow, withoutExcluded(catalog, options));
  const views = (["channel", "timepoint"] as const).reduce(narrow, placed);
  if (catalog.views.length === 0) {
    throw new FuseError(
      "BAD_INPUT",
      `${catalog.path}: it has no view, or all are listed as missing. Check the dataset.`,
    );
  }
  if (views.length === 0) {
    const flags = "--channel, --timepoint, --tile, --angle, --illumination or --exclude-view";
    throw badOption(`${catalog.path}: no view meets all of the selection at once. Loosen ${flags}.`);
  }
  const singular = views.find(({ voxelToWorld }) => !isInvertible(voxelToWorld));
  if (singular) {
    const advice = `Register it again, or drop it with --exclude-view ${singular.timepoint},${singular.setup.id}.`;
    const problem = `the transform of ${nameOfView(singular)} is singular: it flattens the view`;
    throw new FuseError("BAD_INPUT", `${catalog.path}: ${problem}. ${advice}`);
  }
  const conflict = conflictOf(catalog, placed);
  if (conflict) throw conflict;
  return {
    views,
    gridViews: placed.filter(({ voxelToWorld }) => isInvertible(voxelToWorld)),
    channels: chosen.channel ?? distinct(views, "channel"),
    timepoints: chosen.timepoint ?? distinct(views, "timepoint"),
    chosen,
    notices,
  };
}

/** Single planes side by side were each taken in focus, so their heights do not make a volume. */
export function inOnePlane(selection: Selection, { notice }: RunContext): Selection {
  const { gridViews } = selection;
  const first = gridViews[0].voxelToWorld;
  const isLevelPlane = ({ setup, voxelToWorld: m }: ViewEntry): boolean =>
    setup.size?.[2] === 1 && [2, 6, 8, 9].every((i) => m[i] === 0);
  if (!gridViews.every(isLevelPlane) || gridViews.every(({ voxelToWorld: m }) => m[11] === first[11])) return selection;
  const volumes = groupBy(
    gridViews,
    ({ setup, timepoint }) => `${timepoint} ${setup.channel} ${setup.illumination} ${setup.angle}`,
  );
  const sized = (view: ViewEntry): SizedView => ({ ...view, size: view.setup.size ?? ONE });
  if (![...volumes.values()].every((views) => areSideBySide(views.map(sized)))) return selection;
  notice("The tiles are single planes side by side, so they are fused in one plane, whatever their z.");
  const moved = new Map(
    gridViews.map((view) => [
      view,
      { ...view, voxelToWorld: view.voxelToWorld.with(10, first[10]).with(11, first[11]) },
    ]),
  );
  return {
    ...selection,
    views: selection.views.map((view) => moved.get(view) ?? view),
    gridViews: [...moved.values()],
    isFlattened: true,
  };
}
