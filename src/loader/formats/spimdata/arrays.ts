// Our own image loader, for voxels that none of BigStitcher's can describe. It lists the arrays of each view.

import { FuseError } from "../../../base/errors.js";
import { filesOfPattern } from "../../../storage/tiff/pattern.js";
import { type ImageSource, keyOfView, type LevelEntry, nameOfView, type ViewEntry } from "../../catalog/catalog.js";
import type { LoaderContext } from "./context.js";

export const ARRAYS_LOADER = { format: "volfuse.arrays", version: 1 };

export async function arraysLoader({ element, lists, resolver }: LoaderContext): Promise<ImageSource> {
  if (element.id("version") > ARRAYS_LOADER.version)
    throw new FuseError("UNSUPPORTED", `${element.file}: a later version of volfuse wrote it. Upgrade volfuse.`);
  const arrays = lists.viewArrays.in(element.child("arrays"));
  const files = await resolver.files([...arrays.values()].flat().map(({ address }) => address.path));
  const levelsOf = (view: ViewEntry): LevelEntry[] => {
    const levels = arrays.get(keyOfView(view));
    if (!levels?.length) throw element.fault(`${nameOfView(view)} has no <ViewArrays> and is no <MissingView>`);
    return levels.map((level) => ({
      ...level,
      address: { ...level.address, path: files.get(level.address.path) as string },
    }));
  };
  const filesOf = ({ address: { path, grouped } }: LevelEntry): string[] => (grouped ? filesOfPattern(path) : [path]);
  return {
    paths: [...files.values()],
    filesOf: async (view) => filesOf(levelsOf(view)[0]),
    levelsOf: async (view) => levelsOf(view),
  };
}
