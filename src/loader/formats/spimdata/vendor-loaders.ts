// The loaders that BigStitcher has for single microscopes, and that of its quick-start commands.

import { formatCount, quote } from "../../../base/format.js";
import { field } from "../../../storage/io/json.js";
import { parseMetadata } from "../../../storage/tiff/micro-manager.js";
import type { ImageSource, ViewEntry } from "../../catalog/catalog.js";
import type { XmlElement } from "../../images/xml.js";
import { type LoaderContext, unsupportedSource } from "./context.js";
import { fileSource, type Mapping } from "./files.js";

function countOf({ sequence }: LoaderContext, attribute: "channel" | "angle"): number {
  return new Set(Array.from(sequence.setups.values(), (setup) => setup[attribute])).size;
}

function masterFileOf(element: XmlElement): string {
  return `${element.child("imagedirectory")?.text || "."}/${element.required("masterfile").text}`;
}

/** The series of a Zeiss Lightsheet Z.1 is the tile's id, not the angle's. */
export function lightsheetLoader(context: LoaderContext): Promise<ImageSource> {
  const [texts, channels] = [[masterFileOf(context.element)], countOf(context, "channel")];
  return fileSource(
    context,
    ({ setup, timepoint }) => ({
      texts,
      series: setup.tile,
      channel: setup.illumination * channels + setup.channel,
      timepoint,
    }),
    {},
  );
}

/** A diSPIM stores its angles as channels, and its illuminations as positions. */
export function microManagerLoader(context: LoaderContext): Promise<ImageSource> {
  const [texts, angles] = [[masterFileOf(context.element)], countOf(context, "angle")];
  return fileSource(
    context,
    ({ setup, timepoint }) => ({
      texts,
      series: setup.illumination,
      channel: setup.channel * angles + setup.angle,
      timepoint,
    }),
    {},
  );
}

const MAX_CHANNELS = 1000;

/** The ids of the setups count through a list of series in JSON, with the channels fastest. */
export async function openersLoader(context: LoaderContext): Promise<ImageSource> {
  const list = context.element.required("openers");
  const { openers } = parseMetadata(`{"openers": ${list.text}}`);
  if (!Array.isArray(openers)) throw list.fault("<openers> must hold a JSON list");
  const foreign = openers.map((opener) => field(opener, "type")).filter((type) => type !== "BIOFORMATS");
  if (foreign.length > 0) return unsupportedSource(list, `an opener of the type ${quote(foreign[0])}`);
  const setups = openers.flatMap((opener: unknown, i) => {
    const [location, series, channelCount] = ["location", "id", "nChannels"].map((name) => field(opener, name));
    if (
      typeof location !== "string" ||
      typeof series !== "number" ||
      typeof channelCount !== "number" ||
      !(channelCount >= 1 && channelCount <= MAX_CHANNELS)
    )
      throw list.fault(`opener ${i} needs a location, an id and nChannels`);
    return Array.from({ length: channelCount }, (_, channel) => ({ texts: [location], series, channel, channelCount }));
  });
  const mappingOf = ({ setup, timepoint }: ViewEntry): Mapping => {
    if (setup.id >= setups.length)
      throw list.fault(`<openers> has ${formatCount(setups.length, "setup")}, so it lacks setup ${setup.id}`);
    return { ...setups[setup.id], timepoint };
  };
  return fileSource(context, mappingOf, {});
}

/** A tile named x2_y1 lies in the folder of the third x and the second y of the lists. */
export function smartSpimLoader(context: LoaderContext): Promise<ImageSource> {
  const { element, sequence } = context;
  const root = element.required("metadatafile").text.replace(/[^\\/]*$/, "") || "./";
  const [xs, ys, lasers, filters] = ["xTileLocations", "yTileLocations", "channels", "filters"].map(
    (name) => element.required(name).text.match(/-?\d+/g) ?? [],
  );
  const mappingOf = ({ setup }: ViewEntry): Mapping => {
    const name = sequence.names.tile.get(setup.tile) ?? "";
    const [, column, row] = /^x(\d+)_y(\d+)$/.exec(name) ?? [];
    const [x, y, laser, filter] = [xs[Number(column)], ys[Number(row)], lasers[setup.channel], filters[setup.channel]];
    if (!x || !y || !laser || !filter)
      throw element.fault(`its lists have no folder for the tile ${quote(name)} and channel ${setup.channel}`);
    const places = [
      ...new Set(
        [0, 6].map((digits) => `${x.padStart(digits, "0")}/${x.padStart(digits, "0")}_${y.padStart(digits, "0")}`),
      ),
    ];
    const texts = [`Ch${filter}`, `Em_${filter}`].flatMap((light) =>
      places.map((place) => `${root}Ex_${laser}_${light}/${place}`),
    );
    return { texts, series: 0, channel: 0, timepoint: 0 };
  };
  return fileSource(context, mappingOf, {});
}
