// What the WebAssembly module exports. It allocates nothing: the wrappers own all memory from `heapBase` on.

export { correctRow, setCorrection } from "./brightness";
export { cutIntoStrips, isZero, shuffle, shuffleBits, unshuffle } from "./bytes";
export { fuseColumns, transposeWindow } from "./columns";
export { filterSlices, measureCells, occupyCells, setContent } from "./content";
export { setMayClip, takeClipped } from "./convert";
export { addCellsToFit, addPointsToFit, solveFit, startFit } from "./fit";
export { foldForCrc } from "./fold";
export { findGaps, replaceNaN, setZerosAreGaps } from "./gaps";
export { halveLabels } from "./labels";
export { decodeBloscLz, decodeLz4, decodeSnappy } from "./lz-decode";
export { encodeLz } from "./lz-encode";
export { fusePiece, setBackground, setFusion, setRange } from "./piece";
export { halveRows } from "./pyramid";
export { setAxisExtent, setAxisMap, setAxisWindow, setView } from "./view";
export { setWarp, setWarpReach, setWarpSlack } from "./warp";
export { setRampSample } from "./weight";
export { copyColumn, unpackPlanes, unpackRows } from "./window";

export function heapBase(): usize {
  return __heap_base;
}

export { projectExtremes } from "./extremes";
export { fourierAxis, squareComplex, transposeFloats } from "./fft";
export { sumMoments } from "./moments";
export { addScaled, despeckle, filterAxis, multiplyValues, sumValues } from "./separable";
export { setBoxes } from "./words";
export { addToXxHash, finishXxHash, startXxHash } from "./xxhash";
export { decodeZstdBlock, startZstdDecoding, zstdBlockInput } from "./zstd-decode";
export { encodeZstdBlock, startZstdEncoding, zstdBlockOutput } from "./zstd-encode";
export { zstdEncoderInput } from "./zstd-history";
