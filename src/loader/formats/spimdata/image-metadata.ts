// What the images state and BigStitcher's XML has no place for. An XML that volfuse writes keeps it in <ImageMetadata>.

import type { Catalog, ChannelInfo } from "../../catalog/catalog.js";
import type { XmlElement } from "../../images/xml.js";
import { vectorOf } from "./lists.js";

export interface ImageMetadata extends Pick<Catalog, "timeStep" | "gridAnchor"> {
  readonly channels: ReadonlyMap<number, ChannelInfo>;
  readonly holdsLabels: boolean;
}

export function parseImageMetadata(element: XmlElement): ImageMetadata {
  const anchor = element.child("gridAnchor");
  const channels = element.all("Channel").map((channel): [number, ChannelInfo] => [
    channel.id("id"),
    {
      color: /^[\da-f]{6}$/i.exec(channel.child("color")?.text ?? "")?.[0],
      emissionWavelength: channel.child("emissionWavelength")?.numbers(1)[0],
    },
  ]);
  return {
    channels: new Map(channels),
    timeStep: element.child("timeStep")?.numbers(1)[0],
    gridAnchor: anchor && vectorOf(anchor),
    holdsLabels: element.child("holdsLabels") !== undefined,
  };
}

export function withImageMetadata(
  catalog: Catalog,
  { channels, holdsLabels, timeStep, gridAnchor }: ImageMetadata,
): Catalog {
  const setups = new Map(catalog.views.map(({ setup }) => [setup, { ...setup, holdsLabels }]));
  return {
    ...catalog,
    timeStep,
    gridAnchor,
    channels: new Map(
      Array.from(catalog.channels, ([id, { name }]) => [
        id,
        { ...channels.get(id), name: name === String(id) ? undefined : name },
      ]),
    ),
    views: holdsLabels
      ? catalog.views.map((view) => ({ ...view, setup: setups.get(view.setup) ?? view.setup }))
      : catalog.views,
  };
}
