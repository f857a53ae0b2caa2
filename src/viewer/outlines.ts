// Where the views of a volume lie, and the seams between them.

import type { LiveVolume } from "../fusion/live/live-fusion.js";
import { type LiveView, sizeOfView } from "../fusion/live/view-table.js";
import { type Affine, compose, invert, transformBounds, translation } from "../geometry/affine.js";
import { boxOfCentres, boxOfSize, centresOf, intersect } from "../geometry/box.js";
import { type Catalog, type ViewEntry, viewKey } from "../loader/catalog/catalog.js";
import type { Grid } from "../output/volume/job.js";
import { colorOfResidual } from "../registration/result/map.js";
import type { StoredLinks } from "../registration/result/stored-links.js";
import type { Layout, Seam, Shape } from "./protocol.js";
import { namesOfViews } from "./view-names.js";

function toGrid(voxelToWorld: Affine, { origin, step }: Grid): number[] {
  return voxelToWorld.map((value, i) => (i % 4 === 3 ? value - origin[i >> 2] : value) / step[i >> 2]);
}

/** The box of the first view that the second reaches into. */
function overlapOf(first: LiveView, second: LiveView, grid: Grid): Shape | undefined {
  const secondToFirst = compose(invert(first.voxelToWorld), second.voxelToWorld);
  const reached = boxOfCentres(transformBounds(secondToFirst, centresOf(boxOfSize(sizeOfView(second)))));
  const box = intersect(reached, boxOfSize(sizeOfView(first)));
  return box && { size: box.size, toGrid: toGrid(compose(first.voxelToWorld, translation(box.min)), grid) };
}

function seamsOf(views: readonly LiveView[], timepoint: number, { links }: StoredLinks, grid: Grid): Seam[] {
  const indexes = new Map(views.map(({ setup }, index) => [viewKey(timepoint, setup), index]));
  const seams = links.flatMap(({ groups, residual }) => {
    const [[a], [b]] = groups.map((group) => group.flatMap((view) => indexes.get(viewKey(...view)) ?? []));
    const shape = a === undefined || b === undefined ? undefined : overlapOf(views[a], views[b], grid);
    return shape ? { ...shape, views: [a, b] as const, residual, color: colorOfResidual(residual) } : [];
  });
  return seams.sort((a, b) => b.residual - a.residual);
}

export async function layoutOf(
  catalog: Catalog,
  stored: StoredLinks,
  grid: Grid,
  { views, table }: LiveVolume,
  timepoint: number,
): Promise<Layout> {
  const entries = new Map(
    catalog.views.flatMap((view) => (view.timepoint === timepoint ? [[view.setup.id, view]] : [])),
  );
  const names = await namesOfViews(
    catalog,
    views.map(({ setup }) => entries.get(setup) as ViewEntry),
  );
  const outlines = views.map((view, i) => ({
    setup: view.setup,
    name: names[i],
    size: sizeOfView(view),
    toGrid: toGrid(view.voxelToWorld, grid),
    group: table.groups[i],
    isUnplaced: stored.unplaced.has(viewKey(timepoint, view.setup)) || undefined,
  }));
  return { outlines, seams: seamsOf(views, timepoint, stored, grid) };
}
