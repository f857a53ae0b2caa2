// Reads and writes the attribute `Bigstitcher-Spark`, through which `create-fusion-container` instructs `fusion`.
import { FuseError } from "../../base/errors.js";
import { AXES, perAxis, type Vec3 } from "../../geometry/vector.js";
import { badField, field, isObject, type JsonObject, positiveIntegers } from "../../storage/io/json.js";
import { toUri } from "../../storage/store/uri.js";
import type { Hierarchy } from "../store/hierarchy.js";
import { isZarr } from "../store/storage.js";
import { keyOfDataset } from "../syntax/flag.js";
import type { FusionBox } from "./grid.js";
import { type ArrayNode, inAllAxes, type Pyramid, viewGroup, viewLevel } from "./layout.js";

export const ATTRIBUTE = "Bigstitcher-Spark";
export const CREATE_ADVICE = "Run `fuse create-fusion-container` for it";

export interface Contents {
  readonly channels: number;
  readonly timepoints: number;
  readonly box: FusionBox;
  readonly range?: readonly [number, number];
}

export interface Description extends Contents {
  /** The path of the dataset, exactly as the attribute states it. */
  readonly inputXml: string;
  readonly factors: readonly Vec3[];
  /** The arrays of a volume, finest first. */
  keysOf(channel: number, timepoint: number): string[];
}

export interface Creation extends Contents {
  readonly inputXml: string;
  /** The XML that was written for a BigDataViewer container. */
  readonly outputXml?: string;
  readonly pyramid: Pyramid;
  /** The index is channel + time point · channels. Zarr has one entry for all volumes. */
  readonly volumes: readonly (readonly ArrayNode[])[];
}

export function describe({
  inputXml,
  outputXml,
  channels,
  timepoints,
  box,
  range,
  pyramid,
  volumes,
}: Creation): JsonObject {
  const { storage, factors, blockSize, shardBlocks, dataType } = pyramid;
  const shardSize = shardBlocks && perAxis((axis) => blockSize[axis] * shardBlocks[axis]);
  const levelInfo = ({ key, array }: ArrayNode, level: number): JsonObject => ({
    relativeDownsampling: inAllAxes(
      array,
      perAxis((a) => factors[level][a] / factors[Math.max(0, level - 1)][a]),
    ),
    absoluteDownsampling: inAllAxes(array, factors[level]),
    blockSize: inAllAxes(array, blockSize),
    shardSize: shardSize && inAllAxes(array, shardSize),
    dimensions: inAllAxes(array, array.size, [channels, timepoints]),
    dataset: isZarr(storage) ? `/${key}` : key,
    dataType,
  });
  return {
    InputXML: toUri(inputXml),
    NumTimepoints: timepoints,
    NumChannels: channels,
    Boundingbox_min: box.low,
    Boundingbox_max: box.high,
    PreserveAnisotropy: box.anisotropy !== undefined,
    AnisotropyFactor: box.anisotropy,
    DataType: dataType,
    BlockSize: blockSize,
    UseSharding: shardBlocks !== undefined,
    ShardSize: shardSize,
    ShardSizeFactor: shardBlocks,
    MinIntensity: range?.[0],
    MaxIntensity: range?.[1],
    FusionFormat: `${outputXml ? "BDV/" : ""}${isZarr(storage) ? "OME-ZARR" : storage}`,
    OutputXML: outputXml && toUri(outputXml),
    MultiResolutionInfos: volumes.map((levels) => levels.map(levelInfo)),
  };
}

/** The arrays that a description names, as far as it can be read. */
export function datasetsIn(attribute: unknown): string[] {
  const infos = [field(attribute, "MultiResolutionInfos")].flat(2);
  return infos.flatMap((info) => keyOfDataset(String(field(info, "dataset") ?? "")) ?? []);
}

function parseContents(where: string, found: JsonObject): Contents {
  const number = (name: string, expected: string, isValid: (value: number) => boolean): number => {
    const value = found[name];
    if (typeof value !== "number" || !isValid(value)) throw badField(where, name, expected, value);
    return value;
  };
  const count = (name: string): number => number(name, "a positive integer", (n) => Number.isInteger(n) && n > 0);
  const corner = (name: string): Vec3 => {
    const value = found[name];
    if (!Array.isArray(value) || value.length !== 3 || !value.every(Number.isSafeInteger))
      throw badField(where, name, "3 integers", value);
    return perAxis((axis) => value[axis]);
  };
  const [low, high] = [corner("Boundingbox_min"), corner("Boundingbox_max")];
  if (AXES.some((axis) => high[axis] < low[axis])) throw badField(where, "Boundingbox_max", `at least ${low}`, high);
  const preserves = found.PreserveAnisotropy;
  if (typeof preserves !== "boolean") throw badField(where, "PreserveAnisotropy", "true or false", preserves);
  const anisotropy = preserves ? number("AnisotropyFactor", "a positive number", (n) => n > 0) : undefined;
  const contents = {
    channels: count("NumChannels"),
    timepoints: count("NumTimepoints"),
    box: { low, high, anisotropy },
  };
  if ((found.MinIntensity ?? found.MaxIntensity) === undefined) return contents;
  const least = number("MinIntensity", "a number", Number.isFinite);
  return { ...contents, range: [least, number("MaxIntensity", `above ${least}`, (n) => n > least)] };
}

export async function readDescription(hierarchy: Hierarchy, group: string): Promise<Description> {
  const { storage } = hierarchy;
  const location = group === "" ? hierarchy.location : `${hierarchy.location}, group /${group}`;
  const found = (await hierarchy.attributesOf(group))[ATTRIBUTE];
  if (!isObject(found)) {
    const advice = `${CREATE_ADVICE} first, and give both commands the same -o and --group.`;
    throw new FuseError("BAD_INPUT", `${location}: it lacks the attribute ${ATTRIBUTE}. ${advice}`);
  }
  const where = `${location}, attribute ${ATTRIBUTE}`;
  const contents = parseContents(where, found);
  const { InputXML: inputXml, MultiResolutionInfos: infos, FusionFormat: format } = found;
  if (typeof inputXml !== "string") throw badField(where, "InputXML", "a URI", inputXml);
  const levelsOf = (volume: number): unknown[] => {
    const levels: unknown = Array.isArray(infos) ? infos[volume] : infos;
    if (Array.isArray(levels) && levels.length > 0) return levels;
    throw badField(where, `MultiResolutionInfos[${volume}]`, "a list of levels", levels);
  };
  const factors = levelsOf(0).map((level) => {
    const all = positiveIntegers(where, "absoluteDownsampling", field(level, "absoluteDownsampling"));
    return perAxis((axis) => all[axis] ?? 1);
  });
  const keyOf = (level: unknown): string => {
    const dataset = field(level, "dataset");
    const key = typeof dataset === "string" ? keyOfDataset(dataset) : undefined;
    if (key === undefined) throw badField(where, "dataset", "a path within the container", dataset);
    return key;
  };
  const keysOf = (channel: number, timepoint: number): string[] =>
    // BigStitcher-Spark files the volumes of this format under wrong numbers, but its names are fixed.
    format === "BDV/N5"
      ? factors.map((_, level) => `${viewGroup("N5", timepoint, channel)}/${viewLevel("N5", level)}`)
      : levelsOf(isZarr(storage) ? 0 : channel + timepoint * contents.channels).map(keyOf);
  return { ...contents, inputXml, factors, keysOf };
}
