import { badOption, FuseError } from "../../base/errors.js";
import { formatList } from "../../base/format.js";
import { isInvertible } from "../../geometry/affine.js";
import { type Catalog, nameOfView, type ViewEntry } from "../../loader/catalog/catalog.js";
import type { Options } from "../options/options.js";

export interface Selection {
  readonly views: readonly ViewEntry[];
  /** The views that the default grid covers: those of all channels and time points, so that separate runs overlay. */
  readonly gridViews: readonly ViewEntry[];
  readonly channels: readonly number[];
  readonly timepoints: readonly number[];
}

type Attribute = "tile" | "angle" | "illumination" | "channel" | "timepoint";

function idOf(view: ViewEntry, attribute: Attribute): number {
  return attribute === "timepoint" ? view.timepoint : view.setup[attribute];
}

function distinct(views: readonly ViewEntry[], attribute: Attribute): number[] {
  return [...new Set(views.map((view) => idOf(view, attribute)))].sort((a, b) => a - b);
}

function filterBy(
  catalog: Catalog,
  options: Options,
  views: readonly ViewEntry[],
  attribute: Attribute,
): readonly ViewEntry[] {
  const wanted = options[attribute];
  if (!wanted || wanted === "best") return views;
  const known = distinct(catalog.views, attribute);
  const unknown = new Set(wanted);
  for (const id of known) unknown.delete(id);
  if (unknown.size > 0) {
    const problem = `no view has the ${attribute} ${formatList([...unknown])}`;
    throw badOption(`${catalog.path}: ${problem}. Choose --${attribute} from the ids ${formatList(known)}.`);
  }
  const ids = new Set(wanted);
  return views.filter((view) => ids.has(idOf(view, attribute)));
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
  const narrow = (views: readonly ViewEntry[], attribute: Attribute): readonly ViewEntry[] =>
    filterBy(catalog, options, views, attribute);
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
  return {
    views,
    gridViews: placed.filter(({ voxelToWorld }) => isInvertible(voxelToWorld)),
    channels: options.channel ?? distinct(views, "channel"),
    timepoints: options.timepoint ?? distinct(views, "timepoint"),
  };
}
