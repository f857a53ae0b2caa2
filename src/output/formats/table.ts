import { FuseError } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import type { Job } from "../volume/job.js";
import { bdvHdf5 } from "./bdv-hdf5.js";
import type { OutputFormat } from "./format.js";
import { imaris } from "./imaris.js";
import { bdvN5, plainN5 } from "./n5.js";
import type { Format } from "./names.js";
import { nifti } from "./nifti.js";
import { omeTiff } from "./ome-tiff.js";
import { omeZarr04, omeZarr05 } from "./ome-zarr.js";
import { tiffSeries } from "./tiff-series.js";

export const OUTPUT_FORMATS = {
  "ome-zarr": omeZarr05,
  "ome-zarr-0.4": omeZarr04,
  n5: plainN5,
  "bdv-n5": bdvN5,
  "bdv-hdf5": bdvHdf5,
  "ome-tiff": omeTiff,
  "tiff-series": tiffSeries,
  imaris,
  nifti,
} satisfies Record<Format, OutputFormat>;

/** Arrays that are given have their metadata already, and the job states their keys. */
const givenArrays: OutputFormat = { ...plainN5, arrayMetadata: () => [], imageMetadata: () => [] };

export function outputFormat({ format }: Pick<Job, "format">): OutputFormat {
  const found = format === "given" ? givenArrays : OUTPUT_FORMATS[format as Format];
  if (found) return found;
  throw new FuseError("BAD_STATE", `the stored job has the unknown format ${quote(format)}. Upgrade volfuse.`);
}
