// Recognizes the tiles of a slide.

import { MIB } from "../../base/format.js";
import type { Catalog } from "../../loader/catalog/catalog.js";
import type { Options } from "../../options/options.js";
import { percentileOf, sampleValues } from "../sample/percentiles.js";
import { storedArrayOfView } from "../sample/read.js";
import type { InputView } from "../views/placement.js";

const RGB_NAMES = "red,green,blue";
const BRIGHT = 128;

export function areRgb({ channels }: Catalog, ids: readonly number[]): boolean {
  return ids.map((id) => channels.get(id)?.name).join() === RGB_NAMES;
}

/** Whether the dataset is 8-bit RGB, whichever of its colours these views have. */
export function holdsRgb(catalog: Catalog, views: readonly InputView[]): boolean {
  return (
    areRgb(catalog, [...catalog.channels.keys()]) &&
    views.every((view) => storedArrayOfView(view).layout.dataType === "uint8")
  );
}

/** Whether most of some colour is bright, as under transmitted light. */
export async function isBright(
  views: readonly InputView[],
  options: Options,
  signal: AbortSignal | undefined,
): Promise<boolean> {
  if (options.background !== undefined) return false;
  const values = await sampleValues(views, { signal, bytes: 16 * MIB, skipsZeros: false });
  return percentileOf(values, 50) >= BRIGHT;
}
