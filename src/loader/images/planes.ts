// A folder with one TIFF for each plane, whose names number the planes and perhaps channels and time points.
import { FuseError } from "../../base/errors.js";
import { formatCount, formatVector, quote } from "../../base/format.js";
import { groupBy } from "../../base/group-by.js";
import { joinLocation } from "../../storage/store/location.js";
import type { StoredImage } from "./stored-image.js";
import { tiffImages } from "./tiff.js";

/** The words that precede the number of a plane, a channel or a time point. A name of digits alone counts planes. */
const LABELS = {
  z: /(^|[^a-z])(z|plane|slice|section)[_ -]?$|Z$|^[\d_ -]*$/,
  c: /(^|[^a-z])(c|ch|channel)[_ -]?$/,
  t: /(^|[^a-z])(t|tp|time|timepoint)[_ -]?$/,
};
type Counter = keyof typeof LABELS;

/** Text and numbers in turn: the numbers are at the odd places. */
type Pieces = readonly string[];

/** The places of the numbers that differ between names, if the names differ in nothing else. */
function varyingPlaces(names: readonly Pieces[]): number[] | undefined {
  const places = new Set<number>();
  for (const pieces of names) {
    if (pieces.length !== names[0].length) return undefined;
    for (const [place, piece] of pieces.entries()) if (piece !== names[0][place]) places.add(place);
  }
  return [...places].every((place) => place % 2 === 1) ? [...places].sort((a, b) => a - b) : undefined;
}

function piecesOf(name: string): Pieces {
  return name.split(/(\d+)/);
}

/** The pattern of names that differ only at one place, where they count evenly. */
function patternAt(folder: string, names: readonly Pieces[], place: number): string {
  const digits = names.map((pieces) => pieces[place]).sort((a, b) => Number(a) - Number(b));
  const numbers = digits.map(Number);
  const step = numbers.slice(1).reduce((least, number, i) => Math.min(least, number - numbers[i]), Infinity);
  const gap = numbers.findIndex((number, i) => i > 0 && (step === 0 || number - numbers[i - 1] !== step));
  const nameWith = (text: string): string => names[0].with(place, text).join("");
  if (gap > 0) {
    const problem = `its planes are not numbered evenly: ${quote(nameWith(digits[gap]))} follows ${quote(nameWith(digits[gap - 1]))}`;
    throw new FuseError(
      "BAD_INPUT",
      `${folder}: ${problem}. Restore the planes that are missing, or rename the files.`,
    );
  }
  if (digits.length === 1) return nameWith(digits[0]);
  const isPadded = digits.every(({ length }) => length === digits[0].length);
  return nameWith(isPadded ? `<${digits[0]}-${digits.at(-1)}${step > 1 ? `:${step}` : ""}>` : `<${digits.join(",")}>`);
}

/** A pattern for files that are known to be the planes of one stack, if their names differ in just one number. */
export function patternOf(folder: string, names: readonly string[]): string | undefined {
  const all = names.map(piecesOf);
  const places = varyingPlaces(all);
  if (!places || places.length > 1) return undefined;
  return places.length === 0 ? names[0] : patternAt(folder, all, places[0]);
}

/** The place in the names of the number that counts each axis. */
type Counters = Partial<Record<Counter, number>>;

const MEANINGS = { z: "planes", c: "channels", t: "time points" };
/** No microscope has more channels than this. */
const MAX_CHANNELS = 64;

/**
 * Fiji appends four digits to the names of an image sequence, so `ch01` becomes `ch010000`. This takes such numbers
 * apart, with a label between the two.
 */
function withSequenceNumbers(names: readonly Pieces[]): readonly Pieces[] {
  const place = names[0].length - 2;
  const [before, digits = ""] = [names[0].slice(0, place).join("").toLowerCase(), names[0][place]];
  const isSequence =
    LABELS.c.test(before) && digits.length > 4 && (digits.length > 5 || digits[0] !== "0" || names.length > 8);
  return isSequence
    ? names.map((pieces) => pieces.toSpliced(place, 1, pieces[place].slice(0, -4), "", pieces[place].slice(-4)))
    : names;
}

/**
 * Decides which number of the names counts what. A number without a label of its own may vary only with the others, as
 * a plane's depth does.
 */
function countersOf(names: readonly Pieces[], places: readonly number[]): Counters | undefined {
  const counters: Counters = {};
  const distinct = (at: readonly number[]): number =>
    new Set(names.map((pieces) => String(at.map((place) => pieces[place])))).size;
  for (const place of places) {
    const before = names[0].slice(0, place).join("");
    const labelled = (["z", "c", "t"] as const).find(
      (key) => LABELS[key].test(before) || LABELS[key].test(before.toLowerCase()),
    );
    const isPlane = (place > 1 && names[0][place - 1] === "") || (labelled === "c" && distinct([place]) > MAX_CHANNELS);
    const counter = isPlane ? "z" : labelled;
    if (counter) counters[counter] ??= place;
  }
  const counted = Object.values(counters);
  const followsPlanes = counters.z !== undefined && distinct(counted) === names.length && distinct([counters.z]) > 1;
  return counted.length === places.length || followsPlanes ? counters : undefined;
}

/** Returns the pattern of a stack's files. Where more than their number varies, it lists their whole names. */
function patternOfStack(folder: string, planes: readonly Pieces[], place: number): string {
  const pattern = patternAt(folder, planes, place);
  if ((varyingPlaces(planes)?.length ?? 0) <= 1) return pattern;
  return `<${planes.toSorted((a, b) => Number(a[place]) - Number(b[place])).map((pieces) => pieces.join(""))}>`;
}

function describeCounters(example: Pieces, counters: Counters): string {
  const meanings = Object.entries(counters).map(
    ([key, place]) => `${example[place]} counts ${MEANINGS[key as Counter]}`,
  );
  return `in ${quote(example.join(""))}, ${meanings.join(" and ")}`;
}

/** The stack of some files of a folder, if their names say that they are one. Numbered tiles must not become planes. */
export async function stackOfPlanes(folder: string, names: readonly string[]): Promise<StoredImage | undefined> {
  const whole = names.map(piecesOf);
  const all = varyingPlaces(whole) ? withSequenceNumbers(whole) : whole;
  const places = varyingPlaces(all);
  const counters = places && countersOf(all, places);
  if (!counters) return undefined;
  const numberOf = (pieces: Pieces, place: number | undefined): number => (place ? Number(pieces[place]) : 0);
  const [channels, timepoints] = [counters.c, counters.t].map((place) =>
    [...new Set(all.map((pieces) => numberOf(pieces, place)))].sort((a, b) => a - b),
  );
  const volumes = groupBy(all, (pieces) => `${numberOf(pieces, counters.c)} ${numberOf(pieces, counters.t)}`);
  const depths = new Set([...volumes.values()].map(({ length }) => length));
  if (volumes.size < channels.length * timepoints.length || depths.size > 1) {
    const problem = `${formatCount(names.length, "file")} do not make ${formatCount(channels.length * timepoints.length, "stack")} of one depth`;
    throw new FuseError("BAD_INPUT", `${folder}: its ${problem}. Restore the files that are missing.`);
  }
  const open = async (channel: number, timepoint: number): Promise<StoredImage> => {
    const planes = volumes.get(`${channels[channel]} ${timepoints[timepoint]}`) as Pieces[];
    const name = counters.z ? patternOfStack(folder, planes, counters.z) : planes[0].join("");
    return (await tiffImages(joinLocation(folder, name), planes.length > 1))[0];
  };
  const first = await open(0, 0);
  // Stacks that are numbered along z are tiles, which overlap.
  if (counters.z && first.size[2] !== [...depths][0]) return undefined;
  // Each file may hold channels or time points of its own, where the names count none.
  if ((counters.c && first.channels.length > 1) || (counters.t && first.timepoints > 1)) return undefined;
  return {
    ...first,
    name: folder,
    paths: names.map((name) => joinLocation(folder, name)),
    channels: counters.c ? channels.map(() => ({})) : first.channels,
    timepoints: counters.t ? timepoints.length : first.timepoints,
    notice: `The ${formatCount(names.length, "TIFF file")} are stacked by the numbers in their names, into ${formatVector(first.size)} voxels: ${describeCounters(all[all.length - 1], counters)}.`,
    wasMisread: first.wasMisread || all !== whole,
    async levelsOf(channel, timepoint) {
      const image = await open(counters.c ? channel : 0, counters.t ? timepoint : 0);
      return image.levelsOf(counters.c ? 0 : channel, counters.t ? 0 : timepoint);
    },
  };
}
