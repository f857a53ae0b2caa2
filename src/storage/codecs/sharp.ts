// sharp decodes PNG and JPEG. It loads on first use.

import type Sharp from "sharp";
import { FuseError, messageOf } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { importNodePackage } from "../../runtime/packages.js";
import { ownsProcess } from "../../runtime/process.js";

/** The memory of the libraries behind sharp, once loaded, and of their thread. */
export const SHARP_BYTES = 32 * MIB;

let loading: Promise<typeof Sharp> | undefined;

export async function loadSharp(path: string): Promise<typeof Sharp> {
  loading ??= importNodePackage<{ default: typeof Sharp }>("sharp").then(({ default: sharp }) => {
    if (ownsProcess()) {
      sharp.cache(false);
      sharp.concurrency(1);
    }
    return sharp;
  });
  try {
    return await loading;
  } catch (error) {
    if (error instanceof FuseError) throw new FuseError(error.code, `${path}: for PNG and JPEG, ${error.message}`);
    const problem = `PNG and JPEG need the package sharp, which does not load (${messageOf(error).split("\n")[0]})`;
    throw new FuseError("UNSUPPORTED", `${path}: ${problem}. Install it again, or convert the tiles to TIFF.`, error);
  }
}
