// Some microscopes describe a whole series in every file, but list only the planes of that file's time point or channel.

import { AXES, type Axis, sameVector } from "../../geometry/vector.js";
import type { StoredImage } from "../images/stored-image.js";

/** The images at one place, and which of them holds each volume. */
interface Group {
  readonly fragments: StoredImage[];
  readonly owners: Map<number, StoredImage>;
}

function volumesOf(image: StoredImage): number[] {
  const { channels, timepoints, hasVolume } = image;
  const all = [...Array(channels.length * timepoints).keys()];
  return all.filter((index) => hasVolume?.(index % channels.length, Math.floor(index / channels.length)) ?? true);
}

/** Whether two images have the same form, and lie within half an image of each other. */
function areAlike(a: StoredImage, b: StoredImage): boolean {
  const isNear = (axis: Axis): boolean =>
    !a.origin ||
    !b.origin ||
    Math.abs(a.origin[axis] - b.origin[axis]) <= (a.size[axis] * (a.voxelSize?.[axis] ?? 1)) / 2;
  return (
    sameVector(a.size, b.size) &&
    a.channels.length === b.channels.length &&
    a.dataType === b.dataType &&
    AXES.every(isNear)
  );
}

function joined(fragments: readonly StoredImage[], owners: ReadonlyMap<number, StoredImage>): StoredImage {
  const [first] = fragments;
  // A description may count only the time points up to its own.
  const longest = fragments.reduce((best, each) => (each.timepoints > best.timepoints ? each : best));
  const ownerOf = (channel: number, timepoint: number): StoredImage =>
    owners.get(timepoint * first.channels.length + channel) ?? longest;
  return {
    ...first,
    timepoints: longest.timepoints,
    paths: fragments.flatMap(({ paths }) => paths),
    originOf(channel, timepoint) {
      const owner = ownerOf(channel, timepoint);
      return owner.originOf?.(channel, timepoint) ?? owner.origin;
    },
    levelsOf: (channel, timepoint) => ownerOf(channel, timepoint).levelsOf(channel, timepoint),
  };
}

/** Joins the images at one place that each hold other volumes. */
export function joinFragments(images: readonly StoredImage[]): readonly StoredImage[] {
  if (!images.some(({ hasVolume }) => hasVolume)) return images;
  const groups: Group[] = [];
  for (const image of images) {
    const volumes = volumesOf(image);
    const group: Group = groups.find(
      ({ fragments, owners }) => volumes.every((volume) => !owners.has(volume)) && areAlike(fragments[0], image),
    ) ?? { fragments: [], owners: new Map() };
    if (group.fragments.push(image) === 1) groups.push(group);
    for (const volume of volumes) group.owners.set(volume, image);
  }
  return groups.map(({ fragments, owners }) => (fragments.length > 1 ? joined(fragments, owners) : fragments[0]));
}
