// The command solve-intensities writes the grids of gains and offsets that `fusion --intensityN5Path` applies.

import { asBuffer } from "../../base/data-type.js";
import { badOption, FuseError } from "../../base/errors.js";
import { formatCount } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { sumOf } from "../../base/math.js";
import { product, sameVector, type Vec3 } from "../../geometry/vector.js";
import { type ViewEntry, viewKey } from "../../loader/catalog/catalog.js";
import { writeN5Numbers } from "../../output/points/n5-numbers.js";
import { guardInputs, inputsOf } from "../../output/state/guard.js";
import { namesIn } from "../../storage/io/read.js";
import { replaceFile } from "../../storage/io/write.js";
import { joinLocation } from "../../storage/store/location.js";
import { solveCellGains } from "../steps/cell-gains.js";
import type { CommandContext, XmlCommand } from "../steps/command.js";
import { narrow, readProject } from "../steps/views.js";
import { PAIR_FILE, readCellCounts, readCellMatches } from "../store/intensity-matches.js";
import { openHierarchyForWriting } from "../store/open.js";
import { detectStorage, type Storage } from "../store/storage.js";
import type { ValuesOf } from "../syntax/flag.js";
import type { SOLVE_INTENSITIES_FLAGS } from "../syntax/intensity-tables.js";

/** `values` has all gains and then all offsets. */
async function writeGrid(path: string, storage: Storage, cells: Vec3, values: Float64Array): Promise<void> {
  if (storage === "N5") return writeN5Numbers(path, "float64", cells, 1, values);
  const shape = [2, ...cells.toReversed()];
  const version2 = {
    zarr_format: 2,
    shape,
    chunks: shape,
    dtype: "<f8",
    compressor: null,
    filters: null,
    fill_value: 0,
    order: "C",
  };
  const version3 = {
    ...{ zarr_format: 3, node_type: "array", shape, data_type: "float64", fill_value: 0 },
    chunk_grid: { name: "regular", configuration: { chunk_shape: shape } },
    chunk_key_encoding: { name: "default" },
    codecs: [{ name: "bytes", configuration: { endian: "little" } }],
  };
  const [chunk, file, metadata] =
    storage === "ZARR" ? ["c/0/0/0/0", "zarr.json", version3] : ["0.0.0.0", ".zarray", version2];
  await replaceFile(joinLocation(path, chunk), asBuffer(values));
  await replaceFile(joinLocation(path, file), JSON.stringify(metadata));
}

export async function solveIntensities(
  values: ValuesOf<typeof SOLVE_INTENSITIES_FLAGS>,
  context: CommandContext,
): Promise<XmlCommand> {
  const { output, matches: folder, cells } = values;
  const storage =
    values.storage ??
    (await detectStorage(output)) ??
    (/\.zarr$/i.test(output) ? "ZARR" : /\.(h5|hdf5)$/i.test(output) ? "HDF5" : "N5");
  if (storage === "HDF5")
    throw badOption("--intensityN5Storage HDF5 is not supported. Name an N5 or Zarr container with -o.");
  const catalog = narrow(await readProject(values, context), values, context);
  const stored = await readCellCounts(folder);
  if (!stored)
    throw new FuseError("MISSING_INPUT", `${folder}: it holds no matches. Run \`fuse match-intensities\` first.`);
  if (!sameVector(stored, cells))
    throw badOption(`${folder}: its matches are for --numCoefficients ${stored}. Give that here too.`);
  await guardInputs([output], inputsOf(catalog));
  const hierarchy = await openHierarchyForWriting(output, storage, context);
  const files = (await namesIn(folder)).sort().flatMap((name) => {
    const ids = PAIR_FILE.exec(name)?.slice(1).map(Number);
    return ids ? [{ name, timepoint: ids[0], ends: [viewKey(ids[0], ids[1]), viewKey(ids[2], ids[3])] }] : [];
  });
  const [byTime, size] = [groupBy(files, ({ timepoint }) => timepoint), product(cells)];
  const solveTimepoint = async (views: readonly ViewEntry[]): Promise<number> => {
    const nodes = new Map(views.map(({ timepoint, setup }, node) => [viewKey(timepoint, setup.id), node]));
    const own = (byTime.get(views[0].timepoint) ?? []).filter(({ ends }) => ends.every((key) => nodes.has(key)));
    const matches = await mapConcurrent(own, async ({ name, ends }) => {
      const [a, b] = ends.map((key) => size * (nodes.get(key) as number));
      return (await readCellMatches(joinLocation(folder, name), size)).map((match) => ({
        ...match,
        first: a + match.first,
        second: b + match.second,
      }));
    });
    const { gains, offsets } = solveCellGains(views.length, cells, matches.flat());
    const keys = views.map(({ timepoint, setup }) =>
      [values.group, `setup${setup.id}`, `timepoint${timepoint}`, values.dataset].filter(Boolean).join("/"),
    );
    await hierarchy.define([{ key: "" }, ...keys.map((key) => ({ key: key.slice(0, key.lastIndexOf("/")) }))]);
    await mapConcurrent(keys.entries(), ([node, key]) => {
      const grid = Float64Array.from(
        [gains, offsets].flatMap((all) => [...all.subarray(node * size, (node + 1) * size)]),
      );
      return writeGrid(joinLocation(output, key), storage, cells, grid);
    });
    return own.length;
  };
  return {
    facts: { xml: catalog.path, views: catalog.views.length },
    async run() {
      const links = sumOf(
        await mapConcurrent(groupBy(catalog.views, ({ timepoint }) => timepoint).values(), solveTimepoint, 1),
        Number,
      );
      if (links === 0) context.warn(`${folder}: none of its matches is between selected views, so all gains are 1.`);
      return {
        links,
        change: `wrote the coefficients of ${formatCount(catalog.views.length, "view")}, from ${formatCount(links, "overlap")}.`,
      };
    },
  };
}
