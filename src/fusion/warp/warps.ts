// Computes the warp of each selected view from a dataset's interest points.

import { asBuffer } from "../../base/data-type.js";
import { badOption, FuseError } from "../../base/errors.js";
import { formatCount, formatList, MIB, quote } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { columnLengths, invert, transformBounds } from "../../geometry/affine.js";
import { AXES, perAxis, type Vec3 } from "../../geometry/vector.js";
import {
  type Catalog,
  type InterestPointsEntry,
  keyOfView,
  type SizedView,
  type ViewEntry,
  viewKey,
} from "../../loader/catalog/catalog.js";
import { isTurnSpent, turnEnd } from "../../loader/pace.js";
import type { ListName } from "../../loader/points/point-list.js";
import { nameOfList, PointLists } from "../../loader/points/points.js";
import { sha256 } from "../../runtime/bytes.js";
import { trimHeap } from "../../runtime/garbage.js";
import { findTargets, type MatchedView, MIN_CORRESPONDENCES, type Pairs } from "./targets.js";
import { buildTree, MAX_POINTS, POINT_LENGTH, shareTree, type Tree, type Warp } from "./tree.js";
import { spillTree } from "./tree-spill.js";

/** As in BigStitcher, a warp may carry a view this many of its voxels further than any of its points. */
const REACH_VOXELS = 50;
/** Points whose scatter across some plane is less than this, in voxels, say nothing about the slope across it. */
const LEAST_THICKNESS = 0.01;
/** Trees beyond this many bytes are kept on disk. */
const HELD_BYTES = 16 * MIB;

type Keep = (tree: Tree, hash: string) => Warp["tree"];

function treeKeeper(): Keep {
  let bytes = 0;
  return (tree, hash) => {
    bytes += tree.points.byteLength + tree.cells.byteLength;
    return (bytes > HELD_BYTES && spillTree(tree, hash)) || shareTree(tree);
  };
}

function checkLabels({ path, interestPoints }: Catalog, labels: readonly string[]): void {
  const known = [...new Set(interestPoints.map(({ label }) => label))].sort();
  const unknown = labels.find((label) => !known.includes(label));
  if (unknown === undefined) return;
  const advice =
    known.length > 0
      ? `Give --non-rigid one of its labels: ${formatList(known.map(quote))}.`
      : "It has none at all: detect and match them in BigStitcher, or fuse without --non-rigid.";
  throw badOption(`${path}: it has no interest points labelled ${quote(unknown)}. ${advice}`);
}

/** Whether points span all the axes on which their view has more than one voxel. */
function spansView(seen: Float64Array, size: Vec3): boolean {
  const count = seen.length / 3;
  const [means, c] = [new Float64Array(3), new Float64Array(9)];
  for (let at = 0; at < seen.length; at++) means[at % 3] += seen[at] / count;
  for (let i = 0; i < 3; i++) {
    for (let k = i; k < 3; k++) {
      let sum = 0;
      for (let at = 0; at < seen.length; at += 3) sum += (seen[at + i] - means[i]) * (seen[at + k] - means[k]);
      c[3 * i + k] = sum / count;
    }
  }
  // The covariance less the least thickness must be positive definite, which its leading minors tell.
  for (const axis of AXES) c[4 * axis] += (size[axis] === 1 ? 1 : 0) - LEAST_THICKNESS ** 2;
  const [xx, xy, xz, , yy, yz, , , zz] = c;
  return (
    xx > 0 && xx * yy > xy * xy && xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz) > 0
  );
}

/** Returns undefined if the points are too few or too flat for an affine fit. */
function warpOf({ voxelToWorld, size }: SizedView, { seen, targets }: Pairs, keep: Keep): Warp | undefined {
  if (!spansView(seen, size)) return undefined;
  const middle = perAxis((axis) => size[axis] / 2);
  const centre = transformBounds(voxelToWorld, { low: middle, high: middle }).low;
  const m = invert(voxelToWorld);
  const points = new Float32Array((POINT_LENGTH * seen.length) / 3);
  const largest = [0, 0, 0];
  for (let at = 0, to = 0; at < seen.length; at += 3, to += POINT_LENGTH) {
    for (let axis = 0, row = 0; axis < 3; axis++, row += 4) {
      const affine = m[row] * targets[at] + m[row + 1] * targets[at + 1] + m[row + 2] * targets[at + 2] + m[row + 3];
      points[to + axis] = targets[at + axis] - centre[axis];
      points[to + 3 + axis] = seen[at + axis] - affine;
      largest[axis] = Math.max(largest[axis], Math.abs(seen[at + axis] - affine));
    }
  }
  const sides = columnLengths(voxelToWorld);
  const reach = AXES.reduce<number>(
    (sum, axis) => sum + largest[axis] * sides[axis],
    REACH_VOXELS * Math.min(...sides),
  );
  const hash = sha256([asBuffer(points), String(centre)]).slice(0, 24);
  return { tree: keep(buildTree(points), hash), centre, reach, hash };
}

async function readView(
  { path }: Catalog,
  stored: PointLists,
  view: ViewEntry,
  entries: readonly InterestPointsEntry[],
): Promise<MatchedView> {
  const lists = await mapConcurrent(
    entries,
    async (entry) => ({ ...(await stored.readMatches(entry)), label: entry.label }),
    1,
  );
  if (lists.reduce((sum, { rows }) => sum + rows.length / 3, 0) <= MAX_POINTS) return { view, lists };
  const problem = `view ${keyOfView(view)} has more than ${MAX_POINTS} correspondences`;
  throw new FuseError("UNSUPPORTED", `${path}: ${problem}. Give --non-rigid fewer labels.`);
}

/** A partner whose list is gone would pin its point where it is. Such lists are added to `gone`. */
function withoutStalePartners({ view, lists }: MatchedView, stored: PointLists, gone: Set<string>): MatchedView {
  const exists = ([, name]: [number, ListName]): boolean => {
    if (!stored.has(name)) gone.add(nameOfList(name));
    return stored.has(name);
  };
  return { view, lists: lists.map((list) => ({ ...list, partners: new Map([...list.partners].filter(exists)) })) };
}

function staleWarnings(gone: ReadonlySet<string>): string[] {
  const problem = `Correspondences with interest points that the XML does not list are left out: ${formatList([...gone], 5)}`;
  return gone.size > 0 ? [`${problem}. Match the interest points again.`] : [];
}

function affineWarnings(views: readonly ViewEntry[], why: string): string[] {
  const names = formatList(
    views.map(({ timepoint, setup }) => `(${viewKey(timepoint, setup.id)})`),
    5,
  );
  const what = `${formatCount(views.length, "view")} ${views.length === 1 ? "stays" : "stay"} affine`;
  return views.length > 0 ? [`${what}, ${why}: (time point, setup) ${names}. Match more interest points there.`] : [];
}

export interface Warps {
  /** The key is `viewKey`. */
  readonly warps: ReadonlyMap<string, Warp>;
  readonly warnings: readonly string[];
}

/**
 * The warps of `views`. Their partners are taken from `all`, which holds every channel, so that a channel is bent the
 * same way whether or not the others are fused with it.
 */
export async function findWarps(
  catalog: Catalog,
  labels: readonly string[],
  views: readonly SizedView[],
  all: readonly ViewEntry[],
  signal?: AbortSignal,
): Promise<Warps> {
  checkLabels(catalog, labels);
  const labelled = labels.flatMap((wanted) => catalog.interestPoints.filter(({ label }) => label === wanted));
  const entries = groupBy(labelled, ({ timepoint, setup }) => viewKey(timepoint, setup));
  const partners = groupBy(all, ({ timepoint }) => timepoint);
  const [stored, gone] = [new PointLists(catalog), new Set<string>()];
  const [warps, keep] = [new Map<string, Warp>(), treeKeeper()];
  const [sparse, flat]: ViewEntry[][] = [[], []];
  for (const [timepoint, selected] of groupBy(views, (view) => view.timepoint)) {
    const matched = await mapConcurrent(
      partners.get(timepoint) ?? [],
      async (view) =>
        withoutStalePartners(await readView(catalog, stored, view, entries.get(keyOfView(view)) ?? []), stored, gone),
      4,
    );
    const pairsOfSetup = new Map(findTargets(matched).map((pairs, i) => [matched[i].view.setup.id, pairs]));
    for (const view of selected) {
      while (isTurnSpent()) await turnEnd();
      signal?.throwIfAborted();
      const pairs = pairsOfSetup.get(view.setup.id);
      const warp = pairs && warpOf(view, pairs, keep);
      if (warp) warps.set(keyOfView(view), warp);
      else (pairs ? flat : sparse).push(view);
    }
    trimHeap();
  }
  const few = `with fewer than ${MIN_CORRESPONDENCES} points of ${labels.map(quote).join(" or ")} matched to selected views`;
  return {
    warps,
    warnings: [
      ...staleWarnings(gone),
      ...affineWarnings(sparse, few),
      ...affineWarnings(flat, "with all matched points in one plane"),
    ],
  };
}
