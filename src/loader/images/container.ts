// The images in an N5, Zarr or HDF5 tree that comes without an XML.

import { FuseError } from "../../base/errors.js";
import { compareNaturally, formatCount, formatList, MIB, quote } from "../../base/format.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import { ONE } from "../../geometry/vector.js";
import { missingArray } from "../../storage/array/chunked-array.js";
import { openArray } from "../../storage/formats/array-formats.js";
import { field } from "../../storage/io/json.js";
import { readText } from "../../storage/io/text.js";
import { displayLocation, joinLocation, nameOf } from "../../storage/store/location.js";
import type { OmeImage } from "../../storage/tiff/ome-xml.js";
import type { LevelEntry } from "../catalog/catalog.js";
import { factorsOf, statedAxes, statedPlacing, statedTimeStep } from "./array-attributes.js";
import {
  type Multiscale,
  type MultiscaleChoice,
  multiscalesOf,
  omeField,
  omeroChannels,
  readMultiscale,
} from "./ome-zarr.js";
import { checkVersion, transformationsOf } from "./ome-zarr-axes.js";
import { assumedSides, checkViewCount, type StoredImage, selectVolume } from "./stored-image.js";
import { placingOfStack } from "./tiff.js";
import { factorsFromSizes, spatial, type TreeArray, type TreeNode } from "./tree.js";

/** How far a chain of groups with one member each is followed. */
const MAX_DEPTH = 8;
const MAX_DESCRIPTION_BYTES = 64 * MIB;

interface Pyramid extends Partial<Multiscale> {
  readonly levels: readonly LevelEntry[];
  readonly shape: readonly number[];
}

/** The segmentations that an OME-Zarr image keeps in its group `labels` are images of their own. */
async function labelsWarning(node: TreeNode): Promise<string | undefined> {
  const group = multiscalesOf(node).length > 0 ? await node.child("labels").catch(() => undefined) : undefined;
  if (!group) return undefined;
  const listed = omeField(group, "labels");
  const names = Array.isArray(listed) ? listed.map(String) : await group.names();
  const advice = `Give each as an input of its own, such as ${displayLocation(joinLocation(group.location, names[0] ?? ""))}.`;
  return names.length > 0
    ? `${displayLocation(node.location)}: its labels ${formatList(names, 6)} are left out. ${advice}`
    : undefined;
}

function axesOf({ levels, shape }: Pyramid): string {
  return levels[0].address.axes ?? "tczyx".slice(-shape.length);
}

async function imageOf(node: TreeNode, pyramid: Pyramid): Promise<StoredImage> {
  const { levels, shape, voxelSize, unit, origin, directions, wasMisread } = pyramid;
  const axes = axesOf(pyramid);
  const [channels, timepoints] = [..."ct"].map((letter) => shape[axes.indexOf(letter)] ?? 1);
  checkViewCount(node.location, channels * timepoints);
  const { size, dataType } = (await openArray(selectVolume(levels, 0, 0)[0].address)).layout;
  const isAssumed = !levels[0].address.axes && channels * timepoints > 1 && multiscalesOf(node).length === 0;
  return {
    ...{ voxelSize, unit, origin, directions, wasMisread, size, dataType, timepoints, name: node.location },
    paths: [node.format === "hdf5" ? levels[0].address.path : node.location],
    channels: omeroChannels(node, channels),
    timeStep: pyramid.timeStep ?? statedTimeStep(node),
    holdsLabels: pyramid.holdsLabels,
    warning: await labelsWarning(node),
    notice: isAssumed
      ? `${displayLocation(node.location)} names no axes, so they are taken to be ${[...axes].join(", ")}.`
      : assumedSides(node.location, size, pyramid.assumedAxes),
    levelsOf: async (channel, timepoint) => selectVolume(levels, channel, timepoint),
  };
}

async function multiscalePyramid(group: TreeNode, choice?: MultiscaleChoice): Promise<Pyramid> {
  const multiscale = await readMultiscale(group, choice);
  const shape = (await group.child(multiscale.keys[0]))?.array?.shape;
  if (!shape) throw missingArray(multiscale.levels[0].address.path);
  return { ...multiscale, shape };
}

type ArrayNode = TreeNode & { readonly array: TreeArray };

function isArray(node: TreeNode | undefined): node is ArrayNode {
  return node?.array !== undefined;
}

/** Arrays that are the levels of one image, finest first, and the group around them. */
function arrayPyramid(arrays: readonly ArrayNode[], group?: TreeNode): Pyramid {
  const [first] = arrays;
  const { shape } = first.array;
  if (shape.length < 1 || shape.length > 5) {
    const problem = `it has ${shape.length} axes, and an image has 1 to 5`;
    throw new FuseError("UNSUPPORTED", `${first.location}: ${problem}. Give an array of t, c, z, y, x, or fewer.`);
  }
  const stated = statedAxes(first, first.array) ?? (group && statedAxes(group, first.array));
  const axes = stated ?? "tczyx".slice(-shape.length);
  const measured = factorsFromSizes(arrays.map(({ array }) => spatial(array.shape, axes, 1)));
  // Stated factors begin with x only if the axes do, and count from a level 0 that may lie elsewhere.
  const isStatedUsable = /z?yx$/.test(axes) && !factorsOf(first.attributes.downsamplingFactors)?.some((f) => f !== 1);
  const levels = arrays.map(({ array, attributes }, i) => {
    const factors = isStatedUsable && axes.includes("z") ? factorsOf(attributes.downsamplingFactors) : undefined;
    return { factors: i === 0 ? ONE : (factors ?? measured[i]), address: { ...array.address, axes: stated } };
  });
  return { levels, shape, ...(statedPlacing(first, axes) ?? (group && statedPlacing(group, axes))) };
}

/** The arrays `s0`, `s1`, … of the group at `key`. It asks for them by name, since a web server cannot list. */
async function numberedPyramid(root: TreeNode, key: string): Promise<Pyramid | undefined> {
  const arrays: ArrayNode[] = [];
  for (;;) {
    const node = await root.child(`${key}${key && "/"}s${arrays.length}`);
    if (!isArray(node)) break;
    arrays.push(node);
  }
  return arrays.length > 0 ? arrayPyramid(arrays, key === "" ? root : await root.child(key)) : undefined;
}

type VolumeKey = (channel: number, timepoint: number) => string | undefined;

/** Layouts with a pyramid for each volume: BigStitcher-Spark's, N5 Viewer's, BigDataViewer's, and one setup of that. */
const VOLUME_KEYS: readonly VolumeKey[] = [
  (c, t) => `ch${c}tp${t}`,
  (c, t) => (t === 0 ? `c${c}` : undefined),
  (c, t) => `setup${c}/timepoint${t}`,
  (c, t) => (c === 0 ? `timepoint${t}` : undefined),
];

async function volumesImage(root: TreeNode, keyOf: VolumeKey): Promise<StoredImage | undefined> {
  const first = await numberedPyramid(root, keyOf(0, 0) as string);
  if (!first) return undefined;
  const countOf = async (key: (index: number) => string | undefined): Promise<number> => {
    let count = 1;
    while (key(count) !== undefined && (await root.child(`${key(count)}/s0`))) count++;
    return count;
  };
  const [channels, timepoints] = [await countOf((c) => keyOf(c, 0)), await countOf((t) => keyOf(0, t))];
  // Counting stops at a gap, and a listing shows whether anything lies beyond it.
  const tops = new Set<string | undefined>();
  for (let i = 0; i < channels * timepoints; i++)
    tops.add(keyOf(i % channels, Math.floor(i / channels))?.split("/")[0]);
  const stray = (await root.names()).find((name) => /^(ch\d+tp|c|setup|timepoint)\d+$/.test(name) && !tops.has(name));
  const areViews = keyOf(0, 0)?.startsWith("setup") && channels > 1 && !root.attributes.volfuse;
  if (stray || areViews) {
    const problem = areViews
      ? "only its XML can place its setups"
      : `the volumes before ${quote(stray)} are not all there`;
    const advice = `Give the XML, or one volume, such as ${joinLocation(root.location, keyOf(0, 0) as string)}.`;
    throw new FuseError("BAD_INPUT", `${root.location}: ${problem}. ${advice}`);
  }
  return {
    ...(await imageOf(root, first)),
    channels: omeroChannels(root, channels),
    timepoints,
    async levelsOf(channel: number, timepoint: number): Promise<LevelEntry[]> {
      const key = keyOf(channel, timepoint) as string;
      const pyramid = await numberedPyramid(root, key);
      if (!pyramid) throw missingArray(joinLocation(root.location, key, "s0"));
      return [...pyramid.levels];
    },
  };
}

/** Returns the image if the node itself is one. `parent` may be the OME-Zarr image of which the node is a level. */
export async function imageAt(node: TreeNode, parent?: TreeNode): Promise<StoredImage | undefined> {
  if (isArray(node)) return imageOf(node, (parent && (await levelOfParent(node, parent))) ?? arrayPyramid([node]));

  const pyramid = await numberedPyramid(node, "");
  if (pyramid) return imageOf(node, pyramid);
  for (const keyOf of VOLUME_KEYS) {
    const image = await volumesImage(node, keyOf);
    if (image) return image;
  }
  return undefined;
}

/** One level of an OME-Zarr image, given by itself, keeps the axes and the place that the image gives it. */
async function levelOfParent(node: ArrayNode, parent: TreeNode): Promise<Pyramid | undefined> {
  if (node.format !== "zarr" || multiscalesOf(parent).length === 0) return undefined;
  const index = (await readMultiscale(parent)).levels.findIndex(({ address }) => address.path === node.location);
  return index < 0 ? undefined : { ...(await readMultiscale(parent, { firstLevel: index })), shape: node.array.shape };
}

/** The names of a group's members, from its metadata where that lists them. */
async function membersOf(group: TreeNode): Promise<string[]> {
  const pathsIn = (list: unknown): string[] =>
    Array.isArray(list) ? list.map((each) => String(field(each, "path"))) : [];
  const wells = pathsIn(field(omeField(group, "plate"), "wells"));
  if (wells.length > 1) {
    const advice = `Give one of them, such as ${joinLocation(group.location, wells[0])}.`;
    throw new FuseError(
      "BAD_INPUT",
      `${group.location}: it is a plate of ${formatCount(wells.length, "well")}. ${advice}`,
    );
  }
  const listed = [...wells, ...pathsIn(field(omeField(group, "well"), "images"))];
  if (listed.length > 0) return listed;
  if (omeField(group, "bioformats2raw.layout") === undefined) return group.names();
  while (await group.child(String(listed.length))) listed.push(String(listed.length));
  return listed;
}

/** Whether a group describes its images as OME-Zarr does. Other conventions of N5 use the same key without axes. */
function isOmeImage(node: TreeNode): boolean {
  const [first] = node.array ? [] : multiscalesOf(node);
  return (
    first !== undefined && (node.format === "zarr" || (node.format === "n5" && Array.isArray(field(first, "axes"))))
  );
}

/** Each entry of `multiscales` is an image, unless it is another pyramid over the array of an earlier one. */
async function omeImagesAt(node: TreeNode, sceneSteps?: readonly unknown[]): Promise<StoredImage[]> {
  const firstPaths = multiscalesOf(node).map((entry) => field([field(entry, "datasets")].flat()[0], "path"));
  const indices = [...firstPaths.keys()].filter((index) => firstPaths.indexOf(firstPaths[index]) === index);
  return mapConcurrent(indices, async (index) => {
    const image = await imageOf(node, await multiscalePyramid(node, { index, sceneSteps }));
    return indices.length > 1
      ? { ...image, name: joinLocation(node.location, String(firstPaths[index])), wasMisread: true }
      : image;
  });
}

/** The images of an OME-Zarr scene, each with the transformation that leads from it to the scene's own system. */
async function sceneImages(scene: TreeNode): Promise<StoredImage[]> {
  checkVersion(scene.file, field(scene.attributes.ome, "version"));
  const steps = transformationsOf(scene.file, omeField(scene, "scene"));
  const images = await mapConcurrent(steps, async (step) => {
    const key = field(field(step, "input"), "path");
    if (typeof key !== "string" || field(field(step, "output"), "path")) {
      const problem =
        "only a scene whose transformations each lead from an image to the scene's own coordinates is supported";
      throw new FuseError("UNSUPPORTED", `${scene.file}: ${problem}. Give one of its images.`);
    }
    const member = await scene.child(key);
    if (!member || !isOmeImage(member)) throw missingArray(joinLocation(scene.location, key));
    return omeImagesAt(member, [step]);
  });
  return images.flat();
}

/** bioformats2raw keeps the stage positions of its series only in an OME description beside them. */
async function withStagePositions(root: TreeNode, images: StoredImage[]): Promise<StoredImage[]> {
  const file = joinLocation(root.location, "OME/METADATA.ome.xml");
  const arePlaced = images.some(({ origin }) => origin?.some((value) => value !== 0));
  const xml =
    arePlaced || omeField(root, "bioformats2raw.layout") === undefined
      ? undefined
      : await readText(file, MAX_DESCRIPTION_BYTES);
  if (xml === undefined) return images;
  const [{ parseOme }, { stackOf }] = [
    await import("../../storage/tiff/ome-xml.js"),
    await import("../../storage/tiff/ome-stack.js"),
  ];
  const described = parseOme(file, xml, true).images;
  return images.map((image) => {
    const stated: OmeImage | undefined = described[Number(nameOf(image.name))];
    const placing = stated && placingOfStack(stackOf(file, stated, 1));
    return placing?.origin ? { ...image, ...placing } : { ...image, origin: undefined };
  });
}

/** The image at a node, or else the images that it holds. Several bare arrays are not taken for tiles. */
export async function imagesIn(node: TreeNode, parent?: TreeNode, depth = 0): Promise<StoredImage[]> {
  if (isOmeImage(node)) return omeImagesAt(node);
  if (omeField(node, "scene") !== undefined) return sceneImages(node);
  const image = await imageAt(node, parent);
  if (image) return [image];
  const names = depth < MAX_DEPTH ? (await membersOf(node)).sort(compareNaturally) : [];
  const members = (await mapConcurrent(names, (name) => node.child(name))).flatMap((member, i) =>
    member && (member.array?.shape.length ?? 2) > 1 ? [{ member, name: names[i] }] : [],
  );
  if (members.length === 1) return imagesIn(members[0].member, undefined, depth + 1);
  const tiles = members.filter(({ member }) => multiscalesOf(member).length > 0);
  if (tiles.length > 0)
    return withStagePositions(node, (await mapConcurrent(tiles, ({ member }) => imagesIn(member))).flat());
  const problem =
    members.length > 0
      ? `it holds ${formatList(
          members.map(({ name }) => name),
          6,
        )}`
      : "no array was found in it";
  const advice = `Give the path of one array or pyramid${members[0] ? `, such as ${members[0].member.location}` : ""}.`;
  throw new FuseError("BAD_INPUT", `${node.location}: ${problem}. ${advice}`);
}
