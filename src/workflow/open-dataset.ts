import { type Dataset, openViews } from "../loader/dataset.js";
import { OPENING_OPTIONS, parseOptions, type TypedOptions } from "../options/options.js";
import { withAccess } from "../storage/store/access.js";

/** `anonymous` reads public buckets without AWS credentials. The others are the flags that say how an input is opened. */
export type DatasetOptions = Pick<TypedOptions, "anonymous" | (typeof OPENING_OPTIONS)[number]>;

/** Opens any input of `fuse`. It reads metadata only, and starts no thread. */
export async function openDataset(input: string, typed: DatasetOptions = {}): Promise<Dataset> {
  const names = ["anonymous", ...OPENING_OPTIONS] as const;
  // A program may pass the options of a whole job.
  const options = parseOptions(Object.fromEntries(names.map((name) => [name, typed[name]])));
  return withAccess({ anonymous: options.anonymous }, () => openViews(input, options));
}
