import { badOption } from "../base/errors.js";
import { quote } from "../base/format.js";
import { type Dataset, openViews } from "../loader/dataset.js";
import { OPENING_OPTIONS, type Options, parseOptions, type TypedOptions } from "../options/options.js";
import type { ReadableStore } from "../storage/given/files.js";
import { mountStore } from "../storage/given/mounts.js";
import { withAccess } from "../storage/store/access.js";
import { joinLocation, originOf } from "../storage/store/location.js";

/** `anonymous` reads public buckets without AWS credentials. The others are the flags that say how an input is opened. */
export interface DatasetOptions extends Pick<TypedOptions, "anonymous" | (typeof OPENING_OPTIONS)[number]> {
  /** One of zarrita's readable stores. The input and `data` are then paths within it. */
  readonly store?: ReadableStore;
}

async function openInStore(input: string, options: Options, store: ReadableStore): Promise<Dataset> {
  if (originOf(input)) throw badOption(`with a store, the input is a path within it. Found the URL ${quote(input)}.`);
  const { root, unmount } = mountStore(store);
  try {
    const data = options.data === undefined || originOf(options.data) ? options.data : joinLocation(root, options.data);
    const dataset = await openViews(joinLocation(root, input), { ...options, data });
    const { close } = dataset;
    return Object.assign(dataset, { close: () => close().finally(unmount) });
  } catch (error) {
    unmount();
    throw error;
  }
}

/** Opens any input of `fuse`. It reads metadata only, and starts no thread. */
export async function openDataset(location: string | URL, typed: DatasetOptions = {}): Promise<Dataset> {
  const input = location instanceof URL ? location.href : location;
  const names = ["anonymous", ...OPENING_OPTIONS] as const;
  // A program may pass the options of a whole job.
  const options = parseOptions(Object.fromEntries(names.map((name) => [name, typed[name]])));
  const { store } = typed;
  return withAccess({ anonymous: options.anonymous }, () =>
    store === undefined ? openViews(input, options) : openInStore(input, options, store),
  );
}
