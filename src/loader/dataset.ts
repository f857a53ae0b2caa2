import { FuseError } from "../base/errors.js";
import { type Catalog, conflictOf, type ViewEntry } from "./catalog/catalog.js";
import { Client } from "./client.js";
import { isTurnSpent, turnEnd } from "./pace.js";
import { PyramidOpener, type ViewLevel } from "./pyramids.js";
import { type CatalogOptions, readCatalog } from "./read-catalog.js";
import { StoredView, type View } from "./view.js";

export interface Dataset {
  /** The absolute path of the file that describes it. */
  readonly path: string;
  /** The views are sorted by time point and then by setup. Missing views are left out. */
  readonly views: readonly View[];
  /** What the command would say of how it was read, such as that its files were found in another place. */
  readonly notices: readonly string[];
  /**
   * Rejects the reads of its views and fused sources, and takes their chunks out of the queue and the cache, at once.
   * It resolves when the loads that were under way are gone too.
   */
  close(): Promise<void>;
}

/** What fusion needs of a dataset. */
export interface OpenDataset {
  readonly catalog: Catalog;
  readonly client: Client;
  pyramidOf(view: ViewEntry): Promise<readonly ViewLevel[]>;
  readonly mapViews: PyramidOpener["mapViews"];
}

const contentsByDataset = new WeakMap<Dataset, OpenDataset>();

/** Reads a dataset's description. Each view's arrays are opened when they are first asked for. */
export async function openContents(input: string, options?: CatalogOptions): Promise<OpenDataset> {
  const catalog = await readCatalog(input, options);
  const client = new Client(catalog.path);
  const pyramids = new PyramidOpener(catalog, () => client.nextArrayId());
  const opened = new Map<ViewEntry, readonly ViewLevel[]>();
  return {
    catalog,
    client,
    mapViews: (views, work) => pyramids.mapViews(views, work),
    async pyramidOf(view: ViewEntry): Promise<readonly ViewLevel[]> {
      while (isTurnSpent()) await turnEnd();
      const pyramid = opened.get(view) ?? (await pyramids.openAll(view));
      opened.set(view, pyramid);
      return pyramid;
    },
  };
}

export function contentsOf(dataset: Dataset): OpenDataset {
  const contents = contentsByDataset.get(dataset);
  if (!contents) throw new FuseError("BAD_OPTION", "this is no dataset. Give what `await openDataset(path)` returns.");
  contents.client.checkOpen();
  return contents;
}

export async function openViews(input: string, options: CatalogOptions): Promise<Dataset> {
  const contents = await openContents(input, options);
  const { catalog, client } = contents;
  const views = await contents.mapViews(
    catalog.views,
    async (entry) => new StoredView(entry, await contents.pyramidOf(entry), client),
  );
  const dataset = {
    path: catalog.path,
    views,
    notices: [...catalog.warnings, ...catalog.notices].concat(conflictOf(catalog)?.message ?? []),
    close: () => client.close(),
  };
  contentsByDataset.set(dataset, contents);
  return dataset;
}
