// The loaders whose voxels are in one N5 or Zarr container.

import type { DataType } from "../../../base/data-type.js";
import { FuseError } from "../../../base/errors.js";
import type { Vec3 } from "../../../geometry/vector.js";
import { missingArray } from "../../../storage/array/chunked-array.js";
import { voxelTypeOf } from "../../../storage/array/stored-types.js";
import { badField } from "../../../storage/io/json.js";
import { hasLatency } from "../../../storage/io/stores.js";
import { endpointUrl, joinLocation, s3Location } from "../../../storage/store/location.js";
import { type ImageSource, keyOfView, type LevelEntry, nameOfView, type ViewEntry } from "../../catalog/catalog.js";
import { multiscalesOf, readMultiscale } from "../../images/ome-zarr.js";
import { selectVolume } from "../../images/stored-image.js";
import { openNode, type TreeNode } from "../../images/tree.js";
import type { XmlElement } from "../../images/xml.js";
import { checkContainer, type LoaderContext } from "./context.js";
import type { ZarrGroup } from "./lists.js";

const METADATA = ["attributes.json", "zarr.json", ".zattrs", ".zgroup"];

/** The bucket that BigStitcher (`s3bucket`) or MoBIE and Mastodon (`BucketName`) name, as a location. */
function bucketOf(element: XmlElement, path: XmlElement | undefined): string | undefined {
  const text = (name: string): string | undefined => element.child(name)?.text || undefined;
  const [bucket, host] = [text("s3bucket") ?? text("BucketName"), text("ServiceEndpoint")];
  if (!bucket) return undefined;
  return s3Location({
    bucket,
    key: text("Key") ?? path?.text ?? "",
    endpoint: host && endpointUrl(host),
    region: text("SigningRegion"),
    anonymous: /^anonymous$/i.test(text("Authentication") ?? ""),
  });
}

/** The container that a loader names in the first of the elements `names`, or as a bucket. */
function rootOf({ element, resolver }: LoaderContext, names: readonly string[], inside = ""): Promise<string> {
  const path = names.map((name) => element.child(name)).find(Boolean);
  const marks = [...new Set([inside, ""])].flatMap((folder) =>
    METADATA.map((name) => `${folder}${folder && "/"}${name}`),
  );
  const bucket = bucketOf(element, path);
  return bucket ? resolver.remote(bucket, marks) : resolver.container((path ?? element.required(names[0])).text, marks);
}

interface BdvSetup {
  readonly format: TreeNode["format"];
  readonly factors: readonly Vec3[];
  readonly dataType?: DataType;
}

async function readBdvSetup(root: string, setup: number): Promise<BdvSetup> {
  const folder = joinLocation(root, `setup${setup}`);
  const node = (await openNode(folder, "n5")) ?? (await openNode(folder, "zarr"));
  if (!node) {
    const problem = `it does not exist, so setup ${setup} has no voxels`;
    const advice = "Restore it, or drop the setup's views with --exclude-view.";
    throw new FuseError("MISSING_INPUT", `${joinLocation(folder, "attributes.json")}: ${problem}. ${advice}`);
  }
  const { downsamplingFactors: factors, dataType } = node.attributes;
  const isTriple = (row: unknown): boolean =>
    Array.isArray(row) && row.length === 3 && row.every((factor) => typeof factor === "number" && factor > 0);
  if (!Array.isArray(factors) || factors.length === 0 || !factors.every(isTriple)) {
    throw badField(node.file, "downsamplingFactors", "3 positive numbers for each level", factors);
  }
  return { format: node.format, factors, dataType: voxelTypeOf(dataType) };
}

/** `setup{s}/timepoint{t}/s{level}`, in N5 or Zarr. */
function bdvLayout(root: string, element: XmlElement): ImageSource {
  const setups = new Map<number, BdvSetup>();
  const distinct = new Map<string, BdvSetup>();
  const setupOf = async ({ setup: { id } }: ViewEntry): Promise<BdvSetup> => {
    if (setups.size === 0) await checkContainer(root, element);
    const found = setups.get(id) ?? (await readBdvSetup(root, id));
    const key = JSON.stringify(found);
    const shared = distinct.get(key) ?? found;
    distinct.set(key, shared);
    setups.set(id, shared);
    return shared;
  };
  const pathOf = ({ setup, timepoint }: ViewEntry, level: number): string =>
    joinLocation(root, `setup${setup.id}/timepoint${timepoint}/s${level}`);
  return {
    paths: [root],
    filesOf: async (view) => [root, pathOf(view, 0)],
    statedType: async (view) => (await setupOf(view)).dataType,
    async levelsOf(view: ViewEntry): Promise<LevelEntry[]> {
      const { format, factors } = await setupOf(view);
      return factors.map((each, level) => ({ factors: each, address: { format, path: pathOf(view, level) } }));
    },
  };
}

/** One OME-Zarr group whose channels are the setups, counted on through all its images. */
function omeLayout(root: string, element: XmlElement): ImageSource {
  type Channels = { readonly levels: readonly LevelEntry[]; readonly count: number };
  let reading: Promise<Channels[]> | undefined;
  const read = async (): Promise<Channels[]> => {
    await checkContainer(root, element);
    const node = await openNode(root, "zarr");
    if (!node) throw missingArray(root);
    const images: Channels[] = [];
    for (let index = 0; index < Math.max(1, multiscalesOf(node).length); index++) {
      const { levels, keys } = await readMultiscale(node, { index });
      const shape = (await node.child(keys[0]))?.array?.shape;
      if (!shape) throw missingArray(levels[0].address.path);
      images.push({ levels, count: shape[(levels[0].address.axes ?? "tczyx".slice(-shape.length)).indexOf("c")] ?? 1 });
    }
    return images;
  };
  return {
    paths: [root],
    setupsAreChannels: true,
    filesOf: async () => [root],
    async levelsOf(view: ViewEntry): Promise<LevelEntry[]> {
      reading ??= read();
      let channel = view.setup.id;
      for (const { levels, count } of await reading) {
        if (channel < count) return selectVolume(levels, channel, view.timepoint);
        channel -= count;
      }
      throw element.fault(`${root} has no channel for ${nameOfView(view)}`);
    },
  };
}

export async function n5Loader(context: LoaderContext): Promise<ImageSource> {
  return bdvLayout(await rootOf(context, ["n5"], `setup${context.views[0]?.setup.id}`), context.element);
}

export async function omeZarrLoader(context: LoaderContext): Promise<ImageSource> {
  return omeLayout(await rootOf(context, ["ome.zarr", "zarr", "n5"]), context.element);
}

/** Mastodon's loader, whose container may be of any kind. Only a look into it tells which. */
export async function universeLoader(context: LoaderContext): Promise<ImageSource> {
  const { element } = context;
  if (/\.(h5|hdf5?)$/i.test(element.required("Url").text))
    return (await import("./hdf5.js")).hdf5Loader(context, "Url");
  const root = joinLocation(await rootOf(context, ["Url"]), element.child("Dataset")?.text ?? "");
  const [bdv, ome] = [bdvLayout(root, element), omeLayout(root, element)];
  let choosing: Promise<ImageSource> | undefined;
  const choose = (): Promise<ImageSource> => {
    choosing ??= openNode(root, "zarr").then((node) => (node && multiscalesOf(node).length > 0 ? ome : bdv));
    return choosing;
  };
  return {
    paths: [root],
    setupsAreChannels: true,
    filesOf: async (view) => (hasLatency(root) ? [root] : (await choose()).filesOf(view)),
    levelsOf: async (view) => (await choose()).levelsOf(view),
  };
}

/** BigStitcher's loader, with an OME-Zarr image for each view. */
export async function zarrGroupsLoader(context: LoaderContext): Promise<ImageSource> {
  const { element, lists, resolver } = context;
  const groups = lists.zarrGroups.in(element.child("zgroups"));
  const root = await rootOf(context, ["zarr"], groups.values().next().value?.path);
  const groupOf = (view: ViewEntry): ZarrGroup => {
    const group = groups.get(keyOfView(view));
    if (!group) throw element.fault(`${nameOfView(view)} has no <zgroup> and is no <MissingView>`);
    return group;
  };
  return {
    paths: [root],
    filesOf: async (view) => [root, await resolver.inside(root, groupOf(view).path)],
    async levelsOf(view: ViewEntry): Promise<LevelEntry[]> {
      const { path, channel, timepoint } = groupOf(view);
      const location = await resolver.inside(root, path);
      const node = await openNode(location, "zarr");
      if (!node) await checkContainer(root, element);
      if (!node) throw missingArray(location);
      const { levels } = await readMultiscale(node);
      // The indices are those of the axes past z, so a lone one is the time point where there is no channel axis.
      const isTime = timepoint === undefined && /^[^c]*t[^c]*$/.test(levels[0].address.axes ?? "");
      return isTime ? selectVolume(levels, undefined, channel) : selectVolume(levels, channel, timepoint);
    },
  };
}
