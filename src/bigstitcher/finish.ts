// The extra steps of `fuse finish` for an HDF5 container.
import { FuseError } from "../base/errors.js";
import type { JobPaths } from "../jobs/state/paths.js";
import { openHdf5 } from "../storage/hdf5/objects.js";
import { ATTRIBUTE } from "./steps/description.js";
import { Hdf5Hierarchy } from "./store/hdf5.js";
import { type ExistingNode, holdsVoxels, nodesIn } from "./store/hdf5-tree.js";

/** Whether a file is an HDF5 container from create-fusion-container. It refuses one that nothing was fused into. */
export async function isFilledContainer(file: string): Promise<boolean> {
  const nodes: ExistingNode[] = [];
  try {
    for await (const node of nodesIn(file, await openHdf5(file))) nodes.push(node);
  } catch {
    // No fusion could have filled a file that cannot be read.
    return false;
  }
  if (!nodes.some(({ attributes }) => attributes?.[ATTRIBUTE])) return false;
  for (const node of nodes) if (await holdsVoxels(node)) return true;
  const advice = "Run `fuse fusion --parts N --part K` for each part first.";
  throw new FuseError("MISSING_INPUT", `${file}: it holds no voxel, and no part waits to be packed into it. ${advice}`);
}

/** Moves the volumes of these finished jobs into the file. */
export function packJobs(file: string, allPaths: readonly JobPaths[], signal?: AbortSignal): Promise<void> {
  return new Hdf5Hierarchy(file, signal).pack(allPaths);
}
