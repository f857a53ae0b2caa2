// Guards the preview and the memory log, which lie outside the output. Each begins with a mark by which a later run
// recognizes it.

import { existsSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { badOption } from "../../base/errors.js";
import type { Options } from "../../options/options.js";
import { outputFormat } from "../../output/formats/table.js";
import { guardFolder, guardInputs, guardMemoryLog, guardReplacing, headOf } from "../../output/state/guard.js";
import { STATE_VERSION } from "../../output/state/stored-job.js";
import { xmlPathOf } from "../../output/xml/fused-project.js";
import { existingPart } from "../../storage/io/file-system.js";
import { absolute } from "../../storage/store/location.js";
import { PREVIEW_MARK } from "../preview/mark.js";
import type { Settings } from "./settings.js";

/** Refuses a log or a preview that would replace anything but an earlier one. `stateVersion` is that of the job. */
export async function guardSideFiles(
  { memoryLog, preview, overwrite }: Options,
  stateVersion = STATE_VERSION,
): Promise<void> {
  await guardMemoryLog(memoryLog);
  const picture = preview && (await headOf(absolute(preview)));
  // Previews of jobs of version 1 have no mark.
  if (picture && !picture.includes(PREVIEW_MARK) && stateVersion > 1) {
    const advice = "Give --preview another name, or delete the file";
    guardReplacing(absolute(preview), "it is not a preview that fuse wrote", { overwrite, advice });
  }
}

/** Refuses an output, preview or log that would replace a part of the input. */
export async function guardJob(
  { output, paths, format, options, target }: Settings,
  inputs: readonly string[],
): Promise<void> {
  guardFolder(paths.output);
  const sideFiles = [options.preview, options.memoryLog].flatMap((path) => (path ? [resolve(path)] : []));
  for (const path of sideFiles) {
    const isFolder = existsSync(path) && statSync(path).isDirectory();
    if (
      isFolder ||
      path === output ||
      path === paths.output ||
      !statSync(existingPart(dirname(path)) ?? "").isDirectory()
    ) {
      throw badOption(`${path}: no file can be written there. Choose another name.`);
    }
  }
  // A pyramid goes into the container of its first level.
  const outputs = target?.firstLevel
    ? []
    : [output, paths.output, ...(outputFormat({ format }).xml ? [xmlPathOf(output)] : [])];
  // Following every link of a large input takes time, so it is done only where something is about to be removed.
  await guardInputs([...outputs, ...sideFiles], inputs, options.overwrite === true);
}
