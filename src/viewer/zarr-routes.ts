// Serves the volume as an OME-Zarr, for other viewers.
import { DATA_TYPES } from "../base/data-type.js";
import { cellBox } from "../geometry/cells.js";
import { perAxis, product, sameVector } from "../geometry/vector.js";
import { chunkAt, documentAt, rootKeyOf, type ZarrChunk, type ZarrImage } from "../loader/zarr-image.js";
import { omero } from "../output/formats/attributes.js";
import { type DisplayRange, displayRange } from "../output/volume/display.js";
import { levelSize } from "../output/volume/levels.js";
import type { Buffers } from "./http/buffers.js";
import { type Exchange, notFound, sendJson } from "./http/exchange.js";
import type { ViewerSource } from "./source.js";
import { TILE_SIZES } from "./tiles.js";

export const ZARR_PATHS = { "0.5": "/fused.ome.zarr/", "0.4": "/fused-0.4.ome.zarr/" } as const;
/** The level of the tile that display ranges are taken from. Coarser ones are slow where the input has no pyramid. */
const SAMPLED_LEVEL = 2;

function imageOf(viewerSource: ViewerSource, version: ZarrImage["version"]): ZarrImage {
  const { grid, dataType, block, method } = viewerSource;
  const levels = viewerSource.factors.map((factors) => {
    const size = levelSize(grid.size, factors);
    return { factors, size, chunkSize: perAxis((axis) => Math.min(block[axis], size[axis])) };
  });
  return {
    ...{ version, name: "fused", dataType, levels, method },
    ...{ voxelSize: grid.voxelSize, origin: grid.physicalOrigin, unit: grid.unit },
    ...{
      channels: viewerSource.channels.length,
      timepoints: viewerSource.timepoints.length,
      timeStep: viewerSource.timeStep,
    },
  };
}

/**
 * Takes the ranges from the tile in the middle of the first time point. If that cannot be read, the metadata is still
 * served.
 */
async function sampleRanges(viewerSource: ViewerSource): Promise<DisplayRange[]> {
  const level = Math.min(SAMPLED_LEVEL, viewerSource.factors.length - 1);
  const [size, block] = [levelSize(viewerSource.grid.size, viewerSource.factors[level]), TILE_SIZES.xy];
  const box = cellBox(
    perAxis((axis) => Math.floor(size[axis] / 2 / block[axis])),
    block,
    size,
  );
  const ranges: DisplayRange[] = [];
  for (const channel of viewerSource.channels.keys()) {
    const source = await viewerSource.sourceOf({ channel, timepoint: 0 }, { block });
    const tile = await source.read({ ...box, level }).catch(() => undefined);
    const samples = tile?.data.filter((value) => value !== 0 && Number.isFinite(value));
    ranges.push(displayRange(samples ?? [], viewerSource.dataType));
  }
  return ranges;
}

/** Returns undefined for a path that lies in no OME-Zarr. */
export function zarrRoutes(
  viewerSource: ViewerSource,
  buffers: Buffers,
): (path: string, exchange: Exchange) => Promise<void> | undefined {
  const images = (["0.5", "0.4"] as const).map((version) => imageOf(viewerSource, version));
  let sampling: Promise<DisplayRange[]> | undefined;

  const sendChunk = ({ level, box, stored, ...volume }: ZarrChunk, exchange: Exchange): Promise<void> =>
    buffers.lend(exchange.signal, async (buffer) => {
      const bytes = buffer.subarray(0, product(stored.size) * DATA_TYPES[viewerSource.dataType].bytes);
      if (!sameVector(box.size, stored.size)) bytes.fill(0);
      const source = await viewerSource.sourceOf(volume, {});
      await source.readInto({ ...box, level, signal: exchange.signal }, { box: stored, bytes });
      await exchange.send("application/octet-stream", bytes);
    });
  const sendRoot = async (image: ZarrImage, exchange: Exchange): Promise<void> => {
    if (!viewerSource.ranges) sampling ??= sampleRanges(viewerSource);
    const ranges = viewerSource.ranges ?? (await sampling) ?? [];
    await sendJson(exchange, documentAt(image, rootKeyOf(image), omero(viewerSource, { ranges })));
  };

  return (path, exchange) => {
    const image = images.find(({ version }) => path.startsWith(ZARR_PATHS[version]));
    if (!image) return undefined;
    const key = path.slice(ZARR_PATHS[image.version].length);
    if (key === rootKeyOf(image)) return sendRoot(image, exchange);
    const chunk = chunkAt(image, key);
    if (chunk) return sendChunk(chunk, exchange);
    const document = documentAt(image, key);
    if (!document) throw notFound();
    return sendJson(exchange, document);
  };
}
