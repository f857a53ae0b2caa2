// BigStitcher's grids of gains and offsets: for each view an array of x, y, z and 2, the gains first.
import { FuseError } from "../../base/errors.js";
import { formatNumber, formatVector } from "../../base/format.js";
import { boxOfSize } from "../../geometry/box.js";
import { product } from "../../geometry/vector.js";
import { nameOfView, type ViewEntry } from "../../loader/catalog/catalog.js";
import type { ArrayRef } from "../../loader/chunks/chunk.js";
import type { Options } from "../../options/options.js";
import type { ArrayAddress } from "../../storage/array/chunked-array.js";
import { openArray } from "../../storage/formats/array-formats.js";
import { kindAt } from "../../storage/io/read.js";
import { absolute, joinLocation } from "../../storage/store/location.js";
import { arrayFormatAt } from "./fields.js";
import { summarize } from "./summary.js";

/** BigStitcher's default is 8 × 8 × 8. Every chunk of the view reads the whole grid. */
const MAX_NODES = 2 ** 18;

export interface Coefficients {
  readonly gains: ArrayRef;
  readonly offsets: ArrayRef;
  readonly hash: string;
}

/** Returns a function that opens the grid of a view. */
export async function openCoefficients(
  container: string,
  { intensityGroup = "", intensityDataset = "intensity" }: Options,
  nextId: () => number,
): Promise<(view: ViewEntry) => Promise<Coefficients>> {
  const path = absolute(container);
  const isHdf5 = /\.(h5|hdf5?)$/i.test(path) || (!/\.(n5|zarr)$/i.test(path) && (await kindAt(path)) === "file");
  let format: "n5" | "zarr" | undefined;
  return async (view) => {
    const names = `${intensityGroup}/setup${view.setup.id}/timepoint${view.timepoint}/${intensityDataset}`.split("/");
    const dataset = names.filter((name) => name !== "").join("/");
    const missing = (cause?: unknown): FuseError => {
      const problem = `it has no coefficients for ${nameOfView(view)}, which belong at ${dataset}`;
      const advice =
        "Solve the intensities for this view too, or check the path, --intensity-group and --intensity-dataset.";
      return new FuseError("MISSING_INPUT", `${path}: ${problem}. ${advice}`, cause);
    };
    if (!isHdf5) format ??= await arrayFormatAt(joinLocation(path, dataset));
    if (!isHdf5 && !format) throw missing();
    const place: ArrayAddress = format
      ? { format, path: joinLocation(path, dataset) }
      : { format: "hdf5", path, dataset };
    const open = async (channel: number): Promise<ArrayRef> => {
      const address = { ...place, axes: "czyx", channel };
      const { layout } = await openArray(address).catch((error: unknown) => {
        throw error instanceof FuseError && error.code === "MISSING_INPUT" ? missing(error) : error;
      });
      return { id: nextId(), address, layout };
    };
    const [gains, offsets] = [await open(0), await open(1)];
    const all = boxOfSize(gains.layout.size);
    const refuse = (problem: string, advice: string): FuseError =>
      new FuseError("BAD_INPUT", `${path}: ${dataset} ${problem}. ${advice}`);
    if (product(all.size) > MAX_NODES) {
      const problem = `has ${formatVector(all.size)} nodes, past the limit of ${formatNumber(MAX_NODES)}`;
      throw refuse(problem, "Check that it holds coefficients and no image, or solve with a coarser grid.");
    }
    const [ofGains, ofOffsets] = [await summarize(gains, all, "grid"), await summarize(offsets, all, "grid")];
    if (ofGains.mean === 0) throw refuse("has only gains of 0", "Its blocks may be missing: copy or solve it again.");
    return { gains, offsets, hash: ofGains.hash + ofOffsets.hash };
  };
}
