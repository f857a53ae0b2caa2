// BigDataViewer's HDF5, whole or in partitions, and its loader of Imaris files.

import { FuseError } from "../../../base/errors.js";
import { perAxis, type Vec3 } from "../../../geometry/vector.js";
import { voxelTypeOf } from "../../../storage/array/stored-types.js";
import { openHdf5 } from "../../../storage/hdf5/objects.js";
import { badField } from "../../../storage/io/json.js";
import { kindAt } from "../../../storage/io/read.js";
import { hasLatency } from "../../../storage/io/stores.js";
import type { ImageSource, LevelEntry, ViewEntry } from "../../catalog/catalog.js";
import { imarisLevels, imarisVolumeKey } from "../imaris.js";
import { checkContainer, type LoaderContext } from "./context.js";
import type { Partition } from "./lists.js";

interface Hdf5Setup {
  readonly factors: readonly Vec3[];
  readonly statedType?: string;
}

function setupKey(setup: number): string {
  return `s${String(setup).padStart(2, "0")}`;
}

function cellsKey(timepoint: number, setup: number, level: number): string {
  return `t${String(timepoint).padStart(5, "0")}/${setupKey(setup)}/${level}/cells`;
}

async function readSetup(path: string, setup: number): Promise<Hdf5Setup> {
  const group = await (await openHdf5(path)).get(setupKey(setup));
  const table = await (await group?.get("resolutions"))?.numbers();
  const name = `${setupKey(setup)}/resolutions`;
  if (!group || !table) {
    const advice = "Check that it is the file of this XML, or drop the setup's views with --exclude-view.";
    throw new FuseError("MISSING_INPUT", `${path}: it holds no ${name}, so setup ${setup} has no voxels. ${advice}`);
  }
  if (table.length === 0 || table.length % 3 !== 0 || !table.every((factor) => factor > 0 && factor < Infinity)) {
    throw badField(path, name, "3 positive numbers for each level", table);
  }
  const stated = (await group.attributes()).get("dataType");
  return {
    factors: Array.from({ length: table.length / 3 }, (_, level) => perAxis((axis) => table[3 * level + axis])),
    statedType: stated === undefined ? undefined : String(stated).toLowerCase(),
  };
}

/** A local file, and the file to which it links for `key`, if it does. */
async function withLinked(path: string, key: string): Promise<string[]> {
  if (hasLatency(path) || !(await kindAt(path))) return [path];
  const cut = key.lastIndexOf("/");
  const link = await (await (await openHdf5(path)).get(key.slice(0, cut)))?.link(key.slice(cut + 1));
  return link?.file ? [path, link.file] : [path];
}

/** Finds the partition of a view among thousands, which may be cut by time point, by setup or by both. */
function partitionFinder(partitions: ReadonlyMap<string, Partition>): (view: ViewEntry) => string | undefined {
  const [byTimepoint, bySetup] = (["timepoints", "setups"] as const).map((kind) => {
    const index = new Map<number, string[]>();
    for (const [text, partition] of partitions) {
      for (const id of partition[kind].keys())
        index
          .set(id, index.get(id) ?? [])
          .get(id)
          ?.push(text);
    }
    return index;
  });
  return ({ timepoint, setup }) => {
    const [a = [], b = []] = [byTimepoint.get(timepoint), bySetup.get(setup.id)];
    return (a.length < b.length ? a : b).find(
      (text) => partitions.get(text)?.timepoints.has(timepoint) && partitions.get(text)?.setups.has(setup.id),
    );
  };
}

export async function hdf5Loader({ element, lists, resolver }: LoaderContext, tag = "hdf5"): Promise<ImageSource> {
  const master = await resolver.container(element.required(tag).text);
  const partitions = lists.partitions.in(element);
  const files = await resolver.files(partitions.keys(), master);
  const partitionOf = partitionFinder(partitions);
  const usualType = /ulong$/i.test(element.attribute("format") ?? "") ? "uint64" : "uint16";
  // Partitions are read directly, because the master's links to them may be paths of another machine.
  const placeOf = (view: ViewEntry): [path: string, timepoint: number, setup: number] => {
    const text = partitionOf(view) ?? "";
    const { timepoints, setups } = partitions.get(text) ?? {};
    const { timepoint, setup } = view;
    return [files.get(text) ?? master, timepoints?.get(timepoint) ?? timepoint, setups?.get(setup.id) ?? setup.id];
  };
  const setups = new Map<number, Hdf5Setup>();
  const setupOf = async ({ setup: { id } }: ViewEntry): Promise<Hdf5Setup> => {
    if (setups.size === 0) await checkContainer(master, element);
    const found = setups.get(id) ?? (await readSetup(master, id));
    const [first] = setups.values();
    setups.set(id, JSON.stringify(first) === JSON.stringify(found) ? first : found);
    return found;
  };
  return {
    paths: [master, ...files.values()],
    async filesOf(view: ViewEntry): Promise<string[]> {
      const [path, timepoint, setup] = placeOf(view);
      if (path !== master) return [master, path];
      return partitions.size > 0 ? withLinked(master, cellsKey(timepoint, setup, 0)) : [master];
    },
    statedType: async (view) => voxelTypeOf((await setupOf(view)).statedType),
    async levelsOf(view: ViewEntry): Promise<LevelEntry[]> {
      const { factors, statedType = usualType } = await setupOf(view);
      const [path, timepoint, setup] = placeOf(view);
      // Java has no unsigned types, and the first writers stored the bits of uint16 as int16.
      const unsigned = statedType.startsWith("u") ? statedType : undefined;
      return factors.map((each, level) => ({
        factors: each,
        address: { format: "hdf5", path, dataset: cellsKey(timepoint, setup, level), unsigned },
      }));
    },
  };
}

export async function imarisLoader({ element, resolver }: LoaderContext): Promise<ImageSource> {
  const path = await resolver.container(element.required("hdf5").text);
  return {
    paths: [path],
    setupsAreChannels: true,
    filesOf: ({ setup, timepoint }) => withLinked(path, imarisVolumeKey(0, timepoint, setup.id)),
    async levelsOf({ setup, timepoint }: ViewEntry): Promise<LevelEntry[]> {
      await checkContainer(path, element);
      return imarisLevels(path, setup.id, timepoint);
    },
  };
}
