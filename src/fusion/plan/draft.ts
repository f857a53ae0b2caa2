import { badOption } from "../../base/errors.js";
import { formatList } from "../../base/format.js";
import { withAxis } from "../../geometry/vector.js";
import type { Catalog } from "../../loader/catalog/catalog.js";
import type { Selection } from "../../options/selection.js";
import { outputFormat } from "../../output/formats/table.js";
import { type Grid, type Job, type Numerics, PROJECTION_KINDS } from "../../output/volume/job.js";
import { layOut } from "../../output/volume/layout.js";
import type { InputView } from "../views/placement.js";
import { describeChannels, timeStepOf } from "./channels.js";
import { areRgb } from "./colour.js";
import type { InputDefaults } from "./decisions.js";
import type { Settings } from "./settings.js";

/** The job that these settings ask for, with every default filled in. */
export function draftJob(
  settings: Settings,
  catalog: Catalog,
  selection: Selection,
  whole: Grid,
  numerics: Numerics,
  { options, paddedChannels }: Pick<InputDefaults<InputView>, "options" | "paddedChannels">,
): Job {
  const { format, compression } = settings;
  const { dataTypes } = outputFormat({ format });
  if (dataTypes?.includes(numerics.dataType) === false)
    throw badOption(`${format} cannot hold ${numerics.dataType}. Choose one of ${formatList(dataTypes)} with --dtype.`);
  const isRgb = numerics.dataType === "uint8" && areRgb(catalog, selection.channels);
  if (compression.jpegQuality && !isRgb)
    throw badOption(
      `${catalog.path}: --compression jpeg needs the three channels of 8-bit RGB. Leave it out, or keep the type with --dtype uint8.`,
    );
  const kind = PROJECTION_KINDS.find((each) => options.project?.startsWith(each));
  const grid = kind ? { ...whole, size: withAxis(whole.size, 2, 1) } : whole;
  const layout = layOut({
    size: grid.size,
    volumes: selection.channels.length * selection.timepoints.length,
    dataType: numerics.dataType,
    ...outputFormat({ format }).layout(grid, options, numerics.dataType),
  });
  const channels = describeChannels(catalog, selection.channels, options, numerics.dataType, paddedChannels);
  const { timepoints } = selection;
  return {
    format,
    compression,
    ...numerics,
    projection: kind && { kind, depth: whole.size[2] },
    isRgb: isRgb || undefined,
    grid,
    ...layout,
    channels,
    timepoints,
    timeStep: timeStepOf(catalog, timepoints),
  };
}
