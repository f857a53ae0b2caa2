import { FuseError } from "../base/errors.js";
import { ChunkedSource } from "./chunked-source.js";
import { allocateRegion, type Source } from "./source.js";
import { chunkAt, documentAt, type ZarrImage } from "./zarr-image.js";

/** A read-only store, as zarrita takes it. */
export interface ZarrStore {
  /** The bytes at a key such as `/0/zarr.json`, or undefined if there is no such key. */
  get(key: string, options?: { readonly signal?: AbortSignal | null }): Promise<Uint8Array | undefined>;
}

/** A view or a fused source as an OME-Zarr 0.5 image. The arrays `0`, `1`, … are its levels, with the axes t, c, z, y, x. */
export function zarrStore(source: Source): ZarrStore {
  if (!(source instanceof ChunkedSource)) {
    throw new FuseError("BAD_OPTION", "this is no source. Give a view, or what `await fusedSource(dataset)` returns.");
  }
  const { dataType, voxelSize, origin, unit, levels, channels, timepoints, timeStep } = source;
  const image: ZarrImage = {
    version: "0.5",
    name: "volume",
    channels: channels.length,
    timepoints: timepoints.length,
    timeStep,
    dataType,
    voxelSize,
    origin,
    unit,
    levels,
  };
  return {
    async get(key, options): Promise<Uint8Array | undefined> {
      const relative = key.replace(/^\//, "");
      const chunk = chunkAt(image, relative);
      if (!chunk) {
        const document = documentAt(image, relative);
        return document && new TextEncoder().encode(JSON.stringify(document));
      }
      const region = allocateRegion(chunk.stored, dataType);
      const volume = { channel: channels[chunk.channel], timepoint: timepoints[chunk.timepoint] };
      await source.readInto(
        { ...chunk.box, ...volume, level: chunk.level, signal: options?.signal ?? undefined },
        region,
      );
      return region.bytes;
    },
  };
}
