/** The values of `--format`. They stand apart from the table, so that the options can be checked without the writers. */
export const FORMATS = [
  "ome-zarr",
  "ome-zarr-0.4",
  "n5",
  "bdv-n5",
  "bdv-hdf5",
  "ome-tiff",
  "tiff-series",
  "imaris",
  "nifti",
] as const;

export type Format = (typeof FORMATS)[number];
