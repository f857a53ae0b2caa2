import { DATA_TYPES, type DataType, isFloat } from "../../base/data-type.js";
import { badOption } from "../../base/errors.js";
import { formatCount, formatList } from "../../base/format.js";
import type { Catalog } from "../../loader/catalog/catalog.js";
import { type FusionChoice, fusionChoice } from "../../options/fusion-choice.js";
import type { Options } from "../../options/options.js";
import { flagOf } from "../../options/parsers.js";
import type { OutputChannel } from "../../output/volume/job.js";

/** Green and magenta come first, because colour-blind people can tell them apart. */
const PALETTE = ["00FF00", "FF00FF", "00FFFF", "FF0000", "FFFF00", "0000FF"];
/** The colours in which laser lines are usually shown, each with the longest wavelength that gets it. */
const LASER_COLORS = [
  [430, "0000FF"],
  [465, "00FFFF"],
  [505, "00FF00"],
  [540, "FFFF00"],
  [610, "FF0000"],
  [800, "FF00FF"],
] as const;

/** Past the palette, each hue lies a golden angle from the last, so that no colour comes twice. */
export function defaultColor(index: number): string {
  const sixths = (30 + 137.508 * (index - PALETTE.length)) / 60;
  const component = (offset: number): string => {
    const at = (offset + sixths) % 6;
    return Math.round(255 * (1 - Math.max(0, Math.min(at, 4 - at, 1))))
      .toString(16)
      .padStart(2, "0");
  };
  return PALETTE[index] ?? [5, 3, 1].map(component).join("").toUpperCase();
}

function laserColor(name: string | undefined): string | undefined {
  const wavelength = Number(/(?<!\d)(3[5-9]\d|[4-7]\d\d)(?!\d)/.exec(name ?? "")?.[1]);
  return LASER_COLORS.find(([limit]) => wavelength <= limit)?.[1];
}

/** A colour for each channel of the dataset, whichever are selected, so that separate runs agree. */
function colorsOf({ views, channels }: Catalog): Map<number, string> {
  const ids = [...new Set(views.map(({ setup }) => setup.channel))].sort((a, b) => a - b);
  const byLaser = ids.map((id) => laserColor(channels.get(id)?.name));
  const usesLasers = !byLaser.includes(undefined) && new Set(byLaser).size === ids.length;
  const fallback = (i: number): string => (ids.length === 1 ? "FFFFFF" : (usesLasers && byLaser[i]) || defaultColor(i));
  return new Map(ids.map((id, i) => [id, channels.get(id)?.color ?? fallback(i)]));
}

function rangesOf(options: Options, count: number, dataType: DataType): ([number, number] | undefined)[] {
  if (options.masks || (!options.minIntensity && !options.maxIntensity)) return [];
  if (isFloat(dataType)) {
    throw badOption(
      "--min-intensity and --max-intensity map a range onto an integer type. Add --dtype uint8 or uint16.",
    );
  }
  const limit = (name: "minIntensity" | "maxIntensity", channel: number): number | undefined => {
    const values = options[name];
    if (values && values.length !== 1 && values.length !== count) {
      throw badOption(
        `${flagOf(name)} has ${values.length} values for ${formatCount(count, "channel")}. Give one, or one for each.`,
      );
    }
    // Percentiles have become numbers by now.
    return values && Number(values[channel] ?? values[0]);
  };
  return Array.from({ length: count }, (_, channel) => {
    const [low = 0, high = DATA_TYPES[dataType].max] = [limit("minIntensity", channel), limit("maxIntensity", channel)];
    if (!(low < high)) throw badOption(`--min-intensity (${low}) must be below --max-intensity (${high}).`);
    return low === 0 && high === DATA_TYPES[dataType].max ? undefined : [low, high];
  });
}

function fusionsOf({ path }: Catalog, { fusion }: Options, known: readonly number[]): FusionChoice {
  const choice: FusionChoice = fusion === undefined ? new Map() : fusionChoice(fusion);
  const unknown = [...choice.keys()].find((id) => id !== undefined && !known.includes(id));
  if (unknown === undefined) return choice;
  throw badOption(`${path}: no view has the channel ${unknown}. Give --fusion types to the ids ${formatList(known)}.`);
}

export function describeChannels(
  catalog: Catalog,
  ids: readonly number[],
  options: Options,
  dataType: DataType,
  paddedChannels?: ReadonlySet<number>,
): OutputChannel[] {
  const colors = colorsOf(catalog);
  const fusions = fusionsOf(catalog, options, [...colors.keys()]);
  const ranges = rangesOf(options, ids.length, dataType);
  return ids.map((id, i) => ({
    id,
    name: catalog.channels.get(id)?.name || String(id),
    color: colors.get(id) ?? "FFFFFF",
    range: ranges[i],
    fusion: fusions.get(id),
    keepsZeros: paddedChannels?.size && !paddedChannels.has(id) ? true : undefined,
    emissionWavelength: catalog.channels.get(id)?.emissionWavelength,
  }));
}

/** The seconds between these time points, if the dataset states a step and they are evenly spaced. */
export function timeStepOf({ timeStep }: Catalog, timepoints: readonly number[]): number | undefined {
  const stride = timepoints.length > 1 ? timepoints[1] - timepoints[0] : 1;
  const isEven = timepoints.every((id, i) => id === timepoints[0] + i * stride);
  return timeStep && isEven ? Number((timeStep * stride).toPrecision(14)) : undefined;
}
