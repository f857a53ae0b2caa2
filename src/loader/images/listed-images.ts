// A dataset from a list that gives each image its tile, channel, illumination, angle and time point.

import { FuseError } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import type { Affine } from "../../geometry/affine.js";
import { folderOf, nameOf } from "../../storage/store/location.js";
import { pathFrom } from "../../storage/store/uri.js";
import {
  type Catalog,
  type ChannelInfo,
  NO_ANNOTATIONS,
  type Setup,
  type ViewEntry,
  viewKey,
} from "../catalog/catalog.js";
import { checkViewCount, describeExtent, type StoredImage, warningsOfImages } from "./stored-image.js";

export const LABEL_NAMES = ["channel", "illumination", "angle", "timepoint"] as const;
export type LabelName = (typeof LABEL_NAMES)[number];
export type Labels = Readonly<Partial<Record<LabelName, string>>>;

export interface ListedImage {
  readonly image: StoredImage;
  readonly tile: number;
  /** A label that is absent for one image is absent for all. */
  readonly labels: Labels;
  readonly voxelToWorld: Affine;
}

/** One channel and time point of an image, by their indices in it. */
interface ImageVolume {
  readonly image: StoredImage;
  readonly channel: number;
  readonly timepoint: number;
}

/** Labels that are all whole numbers are their own ids. Others are numbered in their order, and become names. */
function idsOf(labels: readonly (string | undefined)[]): {
  ids: Map<string | undefined, number>;
  names: Map<number, string>;
} {
  const distinct = [...new Set(labels)];
  const areNumbers = distinct.every((label) => /^\d{1,9}$/.test(label ?? "0"));
  return {
    ids: new Map(distinct.map((label, index) => [label, areNumbers ? Number(label ?? 0) : index])),
    names: new Map(areNumbers ? [] : distinct.map((label, index) => [index, label ?? ""])),
  };
}

function checkExtents(path: string, listed: readonly ListedImage[]): void {
  const [{ image: first, labels }] = listed;
  const odd = listed.find(({ image }) => describeExtent(image) !== describeExtent(first))?.image;
  const refuse = (problem: string): FuseError => new FuseError("BAD_INPUT", `${path}: ${problem}.`);
  if (odd)
    throw refuse(
      `${quote(nameOf(odd.name))} has ${describeExtent(odd)}, but ${quote(nameOf(first.name))} has ${describeExtent(first)}. Save all tiles alike`,
    );
  const twice =
    (labels.channel !== undefined && first.channels.length > 1 && "channel") ||
    (labels.timepoint !== undefined && first.timepoints > 1 && "time point");
  if (twice)
    throw refuse(
      `it gives each file a ${twice}, but ${quote(nameOf(first.name))} has ${describeExtent(first)}. Leave the ${twice} out`,
    );
}

export function catalogOfList(path: string, loader: string, listed: readonly ListedImage[]): Catalog {
  checkExtents(path, listed);
  const [{ image: first, labels: stated }] = listed;
  checkViewCount(path, listed.length * first.channels.length * first.timepoints);
  const [channels, illuminations, angles, timepoints] = LABEL_NAMES.map((name) =>
    idsOf(listed.map(({ labels }) => labels[name])),
  );
  const setups = new Map<string, Setup>();
  const sources = new Map<string, ImageVolume>();
  const [views, tileNames] = [[] as ViewEntry[], new Map<number, string>()];
  for (const { image, tile, labels, voxelToWorld } of listed) {
    const { size, voxelSize, unit, holdsLabels } = image;
    const [angle, illumination] = [angles.ids.get(labels.angle) ?? 0, illuminations.ids.get(labels.illumination) ?? 0];
    if (!tileNames.has(tile))
      tileNames.set(tile, pathFrom(folderOf(path), image.name)?.replace(/^(\.\.\/)+/, "") ?? nameOf(image.name));
    for (const index of image.channels.keys()) {
      const channel = (channels.ids.get(labels.channel) ?? 0) + index;
      const key = String([tile, channel, angle, illumination]);
      const setup = setups.get(key) ?? {
        id: setups.size,
        tile,
        channel,
        angle,
        illumination,
        size,
        voxelSize,
        unit,
        holdsLabels,
      };
      setups.set(key, setup);
      for (let frame = 0; frame < image.timepoints; frame++) {
        if (image.hasVolume?.(index, frame) === false) continue;
        const timepoint = (timepoints.ids.get(labels.timepoint) ?? 0) + frame;
        const twin = sources.get(viewKey(timepoint, setup.id))?.image;
        if (twin) {
          const problem = `${quote(twin.name)} and ${quote(image.name)} are the same tile, channel and time point`;
          throw new FuseError("BAD_INPUT", `${path}: ${problem}. Name what they differ in, or move one away.`);
        }
        sources.set(viewKey(timepoint, setup.id), { image, channel: index, timepoint: frame });
        views.push({ setup, timepoint, voxelToWorld });
      }
    }
  }
  const sourceOf = ({ timepoint, setup }: ViewEntry): ImageVolume =>
    sources.get(viewKey(timepoint, setup.id)) as ImageVolume;
  return {
    ...NO_ANNOTATIONS,
    path,
    loader,
    basePath: folderOf(path),
    views: views.sort((a, b) => a.timepoint - b.timepoint || a.setup.id - b.setup.id),
    channels: new Map<number, ChannelInfo>(
      stated.channel === undefined
        ? first.channels.entries()
        : Array.from(channels.names, ([id, name]) => [id, { name }]),
    ),
    names: { tile: tileNames, angle: angles.names, illumination: illuminations.names, timepoint: timepoints.names },
    images: {
      paths: [...new Set(listed.flatMap(({ image }) => image.paths))],
      filesOf: async (view) => sourceOf(view).image.paths,
      async statedType(view) {
        const { image, channel } = sourceOf(view);
        return image.typeOf?.(channel) ?? image.dataType;
      },
      levelsOf(view) {
        const { image, channel, timepoint } = sourceOf(view);
        return image.levelsOf(channel, timepoint);
      },
    },
    notices: [first.notice ?? []].flat(),
    warnings: warningsOfImages(listed.map(({ image }) => image)),
    timeStep: first.timeStep,
    wasMisread: listed.some(({ image }) => image.wasMisread),
    ...(angles.ids.size > 1 && {
      placementNotice: "The angles are only labels here: their views are not turned. Choose one with --angle.",
    }),
  };
}
