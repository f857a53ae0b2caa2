// Keeps trees on disk, so that the points of a long time series do not fill the memory. They lie in one temporary file
// without a name, which all threads of the process can read and which goes when the process does.

import { randomUUID } from "node:crypto";
import { openSync, readSync, unlinkSync, writeSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { asBuffer } from "../../base/data-type.js";
import { FuseError } from "../../base/errors.js";
import { SPILLED_TREE_BYTES, type SpilledTree, type Tree, type Warp } from "./tree.js";

let spillFile: { readonly file: number; bytes: number } | undefined;
const places = new Map<string, SpilledTree>();

function openSpillFile(): number {
  const path = join(tmpdir(), `volfuse-points-${randomUUID()}`);
  const file = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  return file;
}

/** Writes a tree to disk. It returns undefined if the tree is too large, or the temporary folder has no room. */
export function spillTree({ points, cells }: Tree, hash: string): SpilledTree | undefined {
  if (places.has(hash) || points.byteLength + cells.byteLength > SPILLED_TREE_BYTES) return places.get(hash);
  try {
    spillFile ??= { file: openSpillFile(), bytes: 0 };
    const place = {
      file: spillFile.file,
      start: spillFile.bytes,
      pointsLength: points.length,
      cellsLength: cells.length,
    };
    let end = place.start;
    for (const floats of [points, cells]) {
      if (writeSync(spillFile.file, asBuffer(floats), 0, floats.byteLength, end) < floats.byteLength) return undefined;
      end += floats.byteLength;
    }
    spillFile.bytes = end;
    places.set(hash, place);
    return place;
  } catch {
    return undefined;
  }
}

let buffer: Float32Array | undefined;
let last: { readonly hash: string; readonly tree: Tree } | undefined;

/** A tree that is read from disk is valid until the next call. */
export function treeOf({ tree, hash }: Pick<Warp, "tree" | "hash">): Tree {
  if ("points" in tree) return tree;
  if (last?.hash !== hash) {
    last = undefined;
    buffer ??= new Float32Array(SPILLED_TREE_BYTES / 4);
    const floats = buffer.subarray(0, tree.pointsLength + tree.cellsLength);
    if (readSync(tree.file, asBuffer(floats), 0, floats.byteLength, tree.start) < floats.byteLength) {
      const problem = "the temporary file of interest points cannot be read back";
      throw new FuseError("CORRUPT_DATA", `${tmpdir()}: ${problem}. Set TMPDIR to another folder, and run again.`);
    }
    last = { hash, tree: { points: floats.subarray(0, tree.pointsLength), cells: floats.subarray(tree.pointsLength) } };
  }
  return last.tree;
}
