// Serves the page, and the data that it asks for.

import { basename, dirname } from "node:path";
import { DATA_TYPES } from "../base/data-type.js";
import { lruCache, remember } from "../base/lru-cache.js";
import { parseUnit } from "../base/units.js";
import { defaultColor } from "../fusion/plan/channels.js";
import { product } from "../geometry/vector.js";
import { levelSize } from "../output/volume/levels.js";
import type { Buffers } from "./http/buffers.js";
import { type Exchange, notFound, sendJson } from "./http/exchange.js";
import { readPageFiles } from "./http/page-files.js";
import type { Route } from "./http/server.js";
import type { Info } from "./protocol.js";
import type { ViewerSource } from "./source.js";
import { parseTile, parseVolume, TILE_EDGE } from "./tiles.js";

/** Files often give all their channels one colour, or none that differs. */
function distinctColors({ channels }: ViewerSource): string[] {
  const colors = channels.map(({ color }) => color.toUpperCase());
  return new Set(colors).size === colors.length ? colors : colors.map((_, i) => defaultColor(i));
}

function infoOf(viewerSource: ViewerSource, run: string): Info {
  const { path, grid, dataType, factors, channels, timepoints, fusion } = viewerSource;
  const colors = distinctColors(viewerSource);
  return {
    run,
    // Most datasets are called dataset.xml.
    name: `${basename(dirname(path))}/${basename(path)}`,
    dataType,
    voxelSize: grid.voxelSize,
    origin: grid.physicalOrigin,
    unit: parseUnit(grid.unit)?.symbol.replace("um", "µm"),
    levels: factors.map((each) => ({ factors: each, size: levelSize(grid.size, each) })),
    tileEdge: TILE_EDGE,
    channels: channels.map(({ name }, i) => ({ name, color: colors[i] })),
    timepoints,
    fusion,
  };
}

export function pageRoutes(viewerSource: ViewerSource, buffers: Buffers, run: string): Route {
  const files = readPageFiles();
  const info = infoOf(viewerSource, run);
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
    return buffers.lend(exchange.signal, async () => {
      const body =
        outlines.get(key) ?? remember(outlines, key, Buffer.from(JSON.stringify(await viewerSource.layoutOf(volume))));
      return exchange.send("application/json", body);
    });
  };

  return async (path, exchange) => {
    if (path === "/api/info") return sendJson(exchange, info);
    if (path === "/api/run") return exchange.send("text/plain", run);
    if (path === "/api/tile") return sendTile(exchange);
    if (path === "/api/views") return sendOutlines(exchange);
    const file = files.get(path);
    if (!file) throw notFound();
    return exchange.send(file.type, file.body);
  };
}
