// Serves the page, and the data that it asks for.

import { basename, dirname } from "node:path";
import { DATA_TYPES } from "../base/data-type.js";
import { lruCache, remember } from "../base/lru-cache.js";
import { parseUnit } from "../base/units.js";
import { product } from "../geometry/vector.js";
import { levelSize } from "../output/volume/levels.js";
import type { Buffers } from "./http/buffers.js";
import { type Exchange, notFound, sendJson } from "./http/exchange.js";
import { readPageFiles } from "./http/page-files.js";
import type { Route } from "./http/server.js";
import type { Info } from "./protocol.js";
import type { ViewerSource } from "./source.js";
import { parseTile, parseVolume, TILE_EDGE } from "./tiles.js";

function infoOf({ path, grid, dataType, factors, channels, timepoints, fusion }: ViewerSource): Info {
  return {
    // Most datasets are called dataset.xml.
    name: `${basename(dirname(path))}/${basename(path)}`,
    dataType,
    voxelSize: grid.voxelSize,
    origin: grid.physicalOrigin,
    unit: parseUnit(grid.unit)?.symbol.replace("um", "µm"),
    levels: factors.map((each) => ({ factors: each, size: levelSize(grid.size, each) })),
    tileEdge: TILE_EDGE,
    channels: channels.map(({ name, color }) => ({ name, color })),
    timepoints,
    fusion,
  };
}

export function pageRoutes(viewerSource: ViewerSource, buffers: Buffers): Route {
  const files = readPageFiles();
  const info = infoOf(viewerSource);
  const outlines = lruCache<string, Uint8Array>(2);

  const sendTile = (exchange: Exchange): Promise<void> => {
    const { volume, variant, level, box } = parseTile(exchange.query, viewerSource);
    return buffers.lend(exchange.signal, async (buffer) => {
      const bytes = buffer.subarray(0, product(box.size) * DATA_TYPES[viewerSource.dataType].bytes);
      const source = await viewerSource.sourceOf(volume, variant);
      await source.readInto({ ...box, level, signal: exchange.signal }, { box, bytes });
      await exchange.send("application/octet-stream", bytes);
    });
  };
  const sendOutlines = (exchange: Exchange): Promise<void> => {
    const volume = parseVolume(exchange.query, viewerSource);
    const key = `${volume.timepoint} ${volume.channel}`;
    // The list of a large mosaic takes megabytes. Holding a buffer, though unused, bounds how many are on their way.
    return buffers.lend(exchange.signal, () => {
      const body =
        outlines.get(key) ?? remember(outlines, key, Buffer.from(JSON.stringify(viewerSource.outlinesOf(volume))));
      return exchange.send("application/json", body);
    });
  };

  return async (path, exchange) => {
    if (path === "/api/info") return sendJson(exchange, info);
    if (path === "/api/tile") return sendTile(exchange);
    if (path === "/api/views") return sendOutlines(exchange);
    const file = files.get(path);
    if (!file) throw notFound();
    return exchange.send(file.type, file.body);
  };
}
