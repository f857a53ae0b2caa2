// Types that files have and volumes do not. Each is read as a type that holds its values exactly, or not at all.
import { DATA_TYPE_NAMES, DATA_TYPES, type DataType, isDataType } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { quote } from "../../base/format.js";

/** Labels are given 64 bits by habit, and hardly ever need more than 32. */
export const NARROWED = { uint64: "uint32", int64: "int32" } as const;

export type WideType = keyof typeof NARROWED;
export type StoredType = DataType | WideType | "float16";

export function isWide(name: unknown): name is WideType {
  return typeof name === "string" && Object.hasOwn(NARROWED, name);
}

/** The type that an array of this stored type is read as. */
export function voxelTypeOf(name: StoredType): DataType;
export function voxelTypeOf(name: unknown): DataType | undefined;
export function voxelTypeOf(name: unknown): DataType | undefined {
  if (name === "float16") return "float32";
  return isWide(name) ? NARROWED[name] : isDataType(name) ? name : undefined;
}

export function storedTypeOf(path: string, name: unknown): StoredType {
  if (isDataType(name) || isWide(name) || name === "float16") return name;
  const advice = `Save the data again as one of ${DATA_TYPE_NAMES.join(", ")}.`;
  throw new FuseError("UNSUPPORTED", `${path}: voxels of type ${quote(name)} are not supported. ${advice}`);
}

export function storedBytesOf(type: StoredType): number {
  return isWide(type) ? 8 : type === "float16" ? 2 : DATA_TYPES[type].bytes;
}
