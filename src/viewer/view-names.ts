// What the page calls each view: the name by which its user would look for it.

import { groupBy } from "../base/group-by.js";
import type { Catalog, ViewEntry } from "../loader/catalog/catalog.js";
import { nameOf } from "../storage/store/location.js";
import { pathFrom } from "../storage/store/uri.js";

const SUFFIX = /\.[a-z]\w*$/i;

/** Makes each name that occurs twice longer. */
function toldApart(names: readonly string[], longer: (index: number) => string): string[] {
  const namesakes = groupBy(names, (name) => name);
  return names.map((name, i) => (namesakes.get(name)?.length === 1 ? name : longer(i)));
}

/** A view is named by its own file. Where it has none, or many, the name of its tile serves. */
export async function namesOfViews(
  { images, names, basePath }: Catalog,
  views: readonly ViewEntry[],
): Promise<string[]> {
  const files: (readonly string[])[] = [];
  for (const view of views) files.push(await images.filesOf(view));
  const users = groupBy(files.flat(), (file) => file);
  const labels = views.map(({ setup }, i) => {
    const own = files[i].filter((file) => users.get(file)?.length === 1 && SUFFIX.test(file));
    const tile = names.tile.get(setup.tile) ?? String(setup.tile);
    const isNumber = /^\d+$/.test(tile);
    const file = own.length === 1 || isNumber ? own.at(-1) : undefined;
    const short = file === undefined ? (isNumber ? `tile ${tile}` : tile) : nameOf(file);
    return { short, long: (file && pathFrom(basePath, file)) ?? short };
  });
  const withFolders = toldApart(
    labels.map(({ short }) => short),
    (i) => labels[i].long,
  );
  return toldApart(withFolders, (i) => `${withFolders[i]} (setup ${views[i].setup.id})`);
}
