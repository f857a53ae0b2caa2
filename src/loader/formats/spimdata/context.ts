import { FuseError } from "../../../base/errors.js";
import type { PathResolver } from "../../../storage/io/path-resolver.js";
import { kindAt } from "../../../storage/io/read.js";
import { hasLatency } from "../../../storage/io/stores.js";
import type { ImageSource, ViewEntry } from "../../catalog/catalog.js";
import { RESAVE_STEP } from "../../images/names.js";
import type { XmlElement } from "../../images/xml.js";
import type { Lists } from "./lists.js";
import type { Sequence } from "./sequence.js";

/** Everything that an image loader is given. */
export interface LoaderContext {
  /** The `<ImageLoader>` element. */
  readonly element: XmlElement;
  readonly sequence: Sequence;
  /** The views that the loader will be asked for. */
  readonly views: readonly ViewEntry[];
  readonly lists: Lists;
  readonly resolver: PathResolver;
}

/** A loader may look for local files, but contacts no host unless the XML itself lies on one. */
export type Loader = (context: LoaderContext) => Promise<ImageSource>;

/** Refuses a local file or folder that is not there, with the ways to say where it is. */
export async function checkContainer(root: string, { file }: XmlElement): Promise<void> {
  if (hasLatency(root) || (await kindAt(root))) return;
  const advice = "Put them there or beside the XML, or say where they are with --data.";
  throw new FuseError("MISSING_INPUT", `${file}: its voxels should be in ${root}, which does not exist. ${advice}`);
}

/** A loader that we cannot read fails only when voxels are wanted, so that its dataset can still be described. */
export function unsupportedSource({ file }: XmlElement, what: string): ImageSource {
  const message = `${file}: ${what} is not supported. ${RESAVE_STEP}`;
  return { paths: [], filesOf: async () => [], levelsOf: () => Promise.reject(new FuseError("UNSUPPORTED", message)) };
}
