// Selects the views that a command takes.

import { badOption, FuseError } from "../../base/errors.js";
import { formatList } from "../../base/format.js";
import { ascending } from "../../base/math.js";
import { type Catalog, conflictOf, type ViewEntry, viewKey } from "../../loader/catalog/catalog.js";
import { readCatalog } from "../../loader/read-catalog.js";
import type { ProjectValues, ViewValues } from "../syntax/tables.js";
import type { CommandContext } from "./command.js";

const ID_FLAGS = {
  angleId: ({ setup }) => setup.angle,
  tileId: ({ setup }) => setup.tile,
  illuminationId: ({ setup }) => setup.illumination,
  channelId: ({ setup }) => setup.channel,
  timepointId: ({ timepoint }) => timepoint,
} satisfies Record<string, (view: ViewEntry) => number>;

const ID_FLAG_NAMES = Object.keys(ID_FLAGS) as (keyof typeof ID_FLAGS)[];

/** Reads a dataset that has at least one view, and reports its notices and warnings. */
export async function readProject({ xml, data }: ProjectValues, { notice, warn }: CommandContext): Promise<Catalog> {
  const catalog = await readCatalog(xml, { data });
  if (catalog.views.length === 0)
    throw new FuseError(
      "BAD_INPUT",
      `${catalog.path}: it has no view, or all are listed as missing. Check the dataset.`,
    );
  for (const text of catalog.notices) notice(text);
  for (const warning of catalog.warnings) warn(warning);
  return { ...catalog, notices: [], warnings: [] };
}

/** The ids in the order of a container's indices. */
export function listedIds({ listed, views }: Catalog): NonNullable<Catalog["listed"]> {
  const idsOf = (flag: keyof typeof ID_FLAGS): number[] => ascending(views.map(ID_FLAGS[flag]));
  return listed ?? { channels: idsOf("channelId"), timepoints: idsOf("timepointId") };
}

/** Warns if views of several channels or time points go into one volume. */
export function warnOfMixture(views: readonly ViewEntry[], { warn }: CommandContext, advice: string): void {
  if (new Set(views.map((view) => `${view.timepoint},${view.setup.channel}`)).size > 1)
    warn(`views of several channels or time points are fused into one volume. ${advice}`);
}

/** The first of the flags that select views, if any was given. */
export function selectingFlag(values: ViewValues): string | undefined {
  const name = ID_FLAG_NAMES.find((flag) => values[flag]);
  return name ? `--${name}` : values.viewIds.length > 0 ? "-vi" : undefined;
}

function byViewIds(
  { path, views }: Catalog,
  ids: readonly (readonly number[])[],
  { warn }: CommandContext,
): ViewEntry[] {
  const unmatched = new Set(ids.map(([timepoint, setup]) => viewKey(timepoint, setup)));
  const chosen = views.filter(({ timepoint, setup }) => unmatched.delete(viewKey(timepoint, setup.id)));
  const absent = formatList([...unmatched].map((key) => `(${key})`));
  if (unmatched.size > 0) warn(`${path}: -vi names views that it lacks or lists as missing: ${absent}.`);
  return chosen;
}

/** The catalog of the selected views. Ids that match nothing are passed over, as scripts for BigStitcher-Spark expect. */
export function narrow(catalog: Catalog, values: ViewValues, context: CommandContext): Catalog {
  const flags = ID_FLAG_NAMES.filter((flag) => values[flag]);
  if (values.viewIds.length > 0 && flags.length > 0)
    throw badOption(`-vi and --${flags[0]} are two ways to select views. Give only one of them.`);
  let views = values.viewIds.length > 0 ? byViewIds(catalog, values.viewIds, context) : catalog.views;
  for (const flag of flags) {
    const [wanted, known] = [new Set(values[flag]), new Set(catalog.views.map(ID_FLAGS[flag]))];
    const absent = [...wanted].filter((id) => !known.has(id));
    if (absent.length > 0)
      context.warn(
        `${catalog.path}: no view has --${flag} ${formatList(absent)}; its ids are ${formatList(ascending(known))}.`,
      );
    views = views.filter((view) => wanted.has(ID_FLAGS[flag](view)));
  }
  if (views.length === 0) throw badOption(`${catalog.path}: no view is selected. Check ${selectingFlag(values)}.`);
  const conflict = conflictOf(catalog, views);
  if (conflict) throw conflict;
  return { ...catalog, views };
}

/** Reads a project that is to be changed in place. */
export async function readXmlProject(values: ProjectValues, context: CommandContext): Promise<Catalog> {
  const catalog = await readProject(values, context);
  if (catalog.listed) return catalog;
  throw badOption(
    `${catalog.path}: it is no XML, so nothing can be stored in it. Use \`fuse register\`, which writes one.`,
  );
}
