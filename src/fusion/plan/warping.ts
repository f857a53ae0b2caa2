import { FuseError } from "../../base/errors.js";
import type { RunContext } from "../../jobs/context.js";
import { type Catalog, keyOfView, type ViewEntry } from "../../loader/catalog/catalog.js";
import type { Options } from "../../options/options.js";
import type { InputView } from "../views/placement.js";

/** The warps that `--non-rigid` asks for. */
export interface Warping {
  attach<T extends InputView>(views: T[]): T[];
  readonly warnings: readonly string[];
}

const NO_WARPING: Warping = { attach: (views) => views, warnings: [] };

/** `all` are the views that may be partners. With `onMissing`, absent points are reported to it and bend nothing. */
export async function readWarping(
  catalog: Catalog,
  { nonRigid, signal }: Pick<Options, "nonRigid"> & Pick<RunContext, "signal">,
  views: readonly InputView[],
  all: readonly ViewEntry[],
  onMissing?: (error: FuseError) => void,
): Promise<Warping> {
  if (!nonRigid || views.length === 0) return NO_WARPING;
  try {
    const { warps, warnings } = await (await import("../warp/warps.js")).findWarps(
      catalog,
      nonRigid,
      views,
      all,
      signal,
    );
    return {
      attach: (some) => some.map((view) => ({ ...view, warp: warps.get(keyOfView(view)) })),
      warnings,
    };
  } catch (error) {
    if (!onMissing || !(error instanceof FuseError) || error.code !== "MISSING_INPUT") throw error;
    onMissing(new FuseError("BAD_INPUT", error.message, error));
    return NO_WARPING;
  }
}
