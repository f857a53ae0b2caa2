// Decides which of the images given with --flat-field or --dark-field belongs to a view.

import { badOption } from "../../base/errors.js";
import { formatCount, formatList } from "../../base/format.js";
import type { Setup } from "../../loader/catalog/catalog.js";
import type { Options } from "../../options/options.js";
import type { Brightness } from "../../output/volume/job.js";
import { sizeOf } from "../../storage/io/read.js";
import { displayLocation, nameOf } from "../../storage/store/location.js";

/** Matches `0=`, `0:1=` or `*:1=`, at the start or after a comma. */
const KEY = /(?:^|,)\s*(\d+|\*)(?:[:,](\d+|\*))?\s*=/g;
const PLACEHOLDER = /\{(c|channel|i|illumination)\}/g;

export type Light = Pick<Setup, "channel" | "illumination">;

/**
 * A light is a pair of a channel and an illumination. These are the lights of the whole dataset, and of the views that
 * are fused.
 */
export interface Lights {
  readonly all: readonly Light[];
  readonly selected: readonly Light[];
}

interface Entry extends Partial<Light> {
  readonly path: string;
}

/** Each combination once, by channel and then by illumination. */
export function lightsOf(views: readonly { readonly setup: Setup }[]): Light[] {
  const distinct = new Map(views.map(({ setup }) => [`${setup.channel}:${setup.illumination}`, setup]));
  return [...distinct.values()].sort((a, b) => a.channel - b.channel || a.illumination - b.illumination);
}

/** A light's place among `count` images in order; undefined unless the count has one meaning. */
export function placeAmong(count: number, light: Light, { all, selected }: Lights): number | undefined {
  if (count === 1) return 0;
  const keysOf = [
    (each: Light): string => `${each.channel}:${each.illumination}`,
    (each: Light): string => `${each.channel}`,
  ];
  const places = [all, selected].flatMap((lights) =>
    keysOf.flatMap((keyOf) => {
      const keys = [...new Set(lights.map(keyOf))];
      return keys.length === count ? [keys.indexOf(keyOf(light))] : [];
    }),
  );
  return new Set(places).size === 1 && places[0] >= 0 ? places[0] : undefined;
}

export function describeLights(lights: readonly Light[]): string {
  return `channel:illumination ${formatList(lights.map(({ channel, illumination }) => `${channel}:${illumination}`))}`;
}

async function entriesOf(text: string): Promise<Entry[]> {
  const keys = [...text.matchAll(KEY)];
  if (keys[0]?.index !== 0) {
    const isList = text.includes(",") && (await sizeOf(text)) === undefined;
    return (isList ? text.split(",").map((path) => path.trim()) : [text]).map((path) => ({ path }));
  }
  const idOf = (id: string | undefined): number | undefined =>
    id === undefined || id === "*" ? undefined : Number(id);
  return keys.map((key, i) => ({
    channel: idOf(key[1]),
    illumination: idOf(key[2]),
    path: text.slice(key.index + key[0].length, keys[i + 1]?.index).trim(),
  }));
}

function fits({ channel, illumination }: Entry, light: Light): boolean {
  return (channel ?? light.channel) === light.channel && (illumination ?? light.illumination) === light.illumination;
}

/** The most specific entry for a light wins. Among equally specific ones, the last wins. */
function rankOf({ channel, illumination }: Entry): number {
  return (channel === undefined ? 0 : 2) + (illumination === undefined ? 0 : 1);
}

/** The file for each light. `flag` is for messages. */
export async function chooseFiles(
  flag: string,
  texts: readonly string[],
  lights: Lights,
): Promise<(light: Light) => string> {
  const entries = (await Promise.all(texts.map(entriesOf))).flat();
  const byIds = `Name the ids, as ${flag} CHANNEL=FILE or CHANNEL:ILLUMINATION=FILE. The dataset has ${describeLights(lights.all)}.`;
  if (entries.some(({ path }) => path === "")) throw badOption(`${flag} lacks the name of a file. ${byIds}`);
  const stray = entries.find((entry) => !lights.all.some((light) => fits(entry, light)));
  if (stray) throw badOption(`${flag} gives ${stray.path} to ids that no view has. ${byIds}`);
  const plain = entries.filter((entry) => rankOf(entry) === 0);
  const named = entries.filter((entry) => rankOf(entry) > 0).sort((a, b) => rankOf(a) - rankOf(b));
  return (light) => {
    const entry = named.findLast((each) => fits(each, light)) ?? plain[placeAmong(plain.length, light, lights) ?? -1];
    if (entry)
      return entry.path.replace(PLACEHOLDER, (_, name: string) =>
        String(name[0] === "c" ? light.channel : light.illumination),
      );
    const problem =
      plain.length > 0
        ? `has ${formatCount(plain.length, "file")}, and it is not clear which view each is for`
        : `has no file for ${describeLights([light])}`;
    throw badOption(`${flag} ${problem}. ${byIds}`);
  };
}

/** The side files that options name. Each keeps its channel and illumination, and loses its folder and any secret. */
export async function sideFileNames(options: Options): Promise<Brightness["sideFiles"]> {
  const shorten = ({ channel, illumination, path }: Entry): string => {
    const key = illumination === undefined ? channel : `${channel ?? "*"}:${illumination}`;
    return (key === undefined ? "" : `${key}=`) + nameOf(displayLocation(path));
  };
  const namesOf = async (texts?: readonly string[]): Promise<string[] | undefined> =>
    texts && (await Promise.all(texts.map(entriesOf))).flat().map(shorten);
  const path = options.intensityCoefficients;
  return {
    "flat field": await namesOf(options.flatField),
    "dark field": await namesOf(options.darkField),
    "intensity coefficients": path === undefined ? undefined : [shorten({ path })],
  };
}
