// NIfTI, for atlas pipelines: one file without a pyramid.

import type { OutputFormat } from "./format.js";
import {
  inRawPlanes,
  layoutWithoutPyramid,
  partialArrays,
  STRIPS_AT_ONCE,
  stripBufferBytes,
} from "./partial-arrays.js";

export const nifti: OutputFormat = {
  ...partialArrays(inRawPlanes),
  defaultName: "fused.nii.gz",
  suffix: /\.nii(\.gz)?$/i,
  claimsSuffix: true,
  defaultCodec: "gzip",
  codecs: ["gzip", "raw"],
  codecOfName: (output) => (/\.gz$/i.test(output) ? "gzip" : "raw"),
  layout: layoutWithoutPyramid("a NIfTI file"),
  packer: {
    kind: "file",
    write: async (file, packing) => (await import("./nifti-writer.js")).writeNifti(file, packing),
    bufferBytes: (job) => stripBufferBytes(job, STRIPS_AT_ONCE),
    open: async (path, job, _level, volume) => (await import("./nifti-writer.js")).openNifti(path, job, volume),
  },
};
