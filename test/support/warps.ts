// Interest points as BigStitcher stores them, and moving least squares as its definition reads: every point for every
// node, in float64, sharing no code with the engine.
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import type { Grid } from "./reference-model.js";
import { readJson, save } from "./scratch.js";
import { apply, chain, type Matrix, scale, shift } from "./transforms.js";
import { type Triple, triple } from "./volumes.js";

export interface PointList {
  readonly setup: number;
  readonly label: string;
  /** By id, in the view's voxels. */
  readonly points: ReadonlyMap<number, Triple>;
  readonly matches: readonly { id: number; setup: number; label: string; partner: number }[];
}

/** A point of a view, and where in the world it belongs. */
export interface Pair {
  readonly seen: Triple;
  readonly target: Triple;
}

/** Lists in which the points of one id all match each other. `seen` is by setup and then by id. */
export function matchedLists(seen: readonly (readonly Triple[])[], label = "beads"): PointList[] {
  return seen.map((points, own) => ({
    setup: own,
    label,
    points: new Map(points.entries()),
    matches: seen.flatMap((others, setup) =>
      [...points.keys()]
        .filter((id) => setup !== own && id < others.length)
        .map((id) => ({ id, setup, label, partner: id })),
    ),
  }));
}

function writeTable(folder: string, dataType: string, rows: readonly (readonly number[])[], width: number): void {
  const dimensions = rows.length > 0 ? [rows[0].length, rows.length] : [0];
  const blockSize = rows.length > 0 ? [width, 300] : [1];
  save(
    join(folder, "attributes.json"),
    JSON.stringify({ dataType, compression: { type: "gzip" }, blockSize, dimensions }),
  );
  for (let top = 0; top < rows.length; top += 300) {
    for (let left = 0; left < rows[0].length; left += width) {
      const values = rows.slice(top, top + 300).flatMap((row) => row.slice(left, left + width));
      const words = dataType === "float64" ? Float64Array.from(values) : BigUint64Array.from(values, BigInt);
      const header = Buffer.from(Uint32Array.of(2, width, values.length / width).buffer).swap32();
      save(
        join(folder, `${left / width}/${top / 300}`),
        Buffer.concat([header, gzipSync(Buffer.from(words.buffer).swap64())]),
      );
    }
  }
}

function writeN5List(folder: string, { setup, label, points, matches }: PointList): string {
  const path = `tpId_0_viewSetupId_${setup}/${label}`;
  const group = join(folder, "interestpoints.n5", path);
  const names = [...new Set(matches.map((match) => `0,${match.setup},${match.label}`))];
  writeTable(
    join(group, "interestpoints/id"),
    "uint64",
    [...points.keys()].map((id) => [id]),
    1,
  );
  writeTable(join(group, "interestpoints/loc"), "float64", [...points.values()], 3);
  const idMap = Object.fromEntries(names.map((name, key) => [name, key]));
  save(join(group, "correspondences/attributes.json"), JSON.stringify({ correspondences: "2.0.0", idMap }));
  const rows = matches.map((match) => [match.id, match.partner, idMap[`0,${match.setup},${match.label}`], 0]);
  if (rows.length > 0) writeTable(join(group, "correspondences/data"), "uint64", rows, 1);
  return path;
}

function writeTextList(folder: string, { setup, label, points, matches }: PointList): string {
  const path = `interestpoints/tpId_0_viewSetupId_${setup}.${label}`;
  const text = (rows: unknown[][]): string => rows.map((row) => `${row.join("\t")}\n`).join("");
  const header = ["id", ...["timepoint_id", "viewsetup_id", "label", "id"].map((name) => `corresponding_${name}`)];
  save(join(folder, `${path}.ip.txt`), text([["id", "x", "y", "z"], ...[...points].map(([id, at]) => [id, ...at])]));
  save(join(folder, `${path}.corr.txt`), text([header, ...matches.map((m) => [m.id, 0, m.setup, m.label, m.partner])]));
  return path;
}

/** Writes the lists beside an XML, and enters them in it instead of any earlier ones. */
export function writePoints(xml: string, lists: readonly PointList[], kind: "n5" | "text" = "n5"): string {
  const entries = lists.map((list) => {
    const path = (kind === "n5" ? writeN5List : writeTextList)(dirname(xml), list);
    return `<ViewInterestPointsFile timepoint="0" setup="${list.setup}" label="${list.label}" params="">${path}</ViewInterestPointsFile>`;
  });
  const text = readFileSync(xml, "utf8").replace(/<ViewInterestPoints>.*<\/ViewInterestPoints>/s, "");
  writeFileSync(
    xml,
    text.replace("</SpimData>", `<ViewInterestPoints>${entries.join("\n")}</ViewInterestPoints></SpimData>`),
  );
  return xml;
}

/** A list that BigStitcher wrote, small enough for one block. */
export function readPoints(folder: string, setup: number, label: string): PointList {
  const group = join(folder, `interestpoints.n5/tpId_0_viewSetupId_${setup}/${label}`);
  const block = (path: string): ArrayBufferLike =>
    new Uint8Array(gunzipSync(readFileSync(join(group, path)).subarray(12)).swap64()).buffer;
  const whole = (path: string): number[] => Array.from(new BigUint64Array(block(path)), Number);
  const at = new Float64Array(block("interestpoints/loc/0/0"));
  const names = Object.entries(readJson(group, "correspondences/attributes.json").idMap);
  const [ids, partners, keys] = [0, 1, 2].map((column) => whole(`correspondences/data/${column}/0`));
  const setupOf = (key: number): number => Number(names.find(([, known]) => known === key)?.[0].split(",")[1]);
  return {
    setup,
    label,
    points: new Map(whole("interestpoints/id/0/0").map((id, i) => [id, triple((axis) => at[3 * i + axis])])),
    matches: ids.map((id, i) => ({ id, setup: setupOf(keys[i]), label, partner: partners[i] })),
  };
}

/** Each view's pairs. `transforms` are by setup. */
export function pairsOf(lists: readonly PointList[], transforms: readonly Matrix[]): Pair[][] {
  const records = lists.flatMap(({ setup, label, points, matches }) =>
    matches.map((match) => ({
      setup,
      seen: points.get(match.id) as Triple,
      ends: [`${setup},${label},${match.id}`, `${match.setup},${match.label},${match.partner}`],
    })),
  );
  const touching = new Map<string, typeof records>();
  for (const record of records)
    for (const end of record.ends) touching.set(end, [...(touching.get(end) ?? []), record]);
  const pairs: Pair[][] = transforms.map(() => []);
  const left = new Set(records);
  for (const first of left) {
    const group = new Set([first]);
    for (const { ends } of group) for (const next of ends.flatMap((end) => touching.get(end) ?? [])) group.add(next);
    const world = [...group].map(({ setup, seen }) => apply(transforms[setup], seen));
    const target = triple((axis) => world.reduce((sum, at) => sum + at[axis], 0) / world.length);
    for (const [setup, { seen }] of new Map([...group].map((record) => [record.setup, record])))
      pairs[setup].push({ seen, target });
    for (const record of group) left.delete(record);
  }
  return pairs;
}

/** The affine map from targets to points that fits best around a place, by the normal equations. */
export function fitAround(pairs: readonly Pair[], place: Triple): Matrix {
  const rows = Array.from({ length: 4 }, () => new Float64Array(7));
  const u = new Float64Array(7).fill(1);
  for (const { seen, target } of pairs) {
    for (let axis = 0; axis < 3; axis++) {
      u[axis] = target[axis] - place[axis];
      u[4 + axis] = seen[axis];
    }
    const weight = 1 / (u[0] * u[0] + u[1] * u[1] + u[2] * u[2] + 1e-20);
    for (let i = 0; i < 4; i++) for (let k = 0; k < 7; k++) rows[i][k] += weight * u[i] * u[k];
  }
  for (const [i, pivot] of rows.entries()) {
    // In a flat mosaic, z has no slope.
    const divisor = pivot[i] || 1;
    for (let k = 0; k < 7; k++) pivot[k] /= divisor;
    for (const row of rows) {
      for (let k = 6; k >= i && row !== pivot; k--) row[k] -= row[i] * pivot[k];
    }
  }
  const local = [4, 5, 6].flatMap((axis) => rows.map((row) => row[axis]));
  return chain(local, shift(-place[0], -place[1], -place[2]));
}

/** From output voxels to a view's: the fits at every tenth voxel, interpolated trilinearly. */
export function warpOn(
  { origin, step }: Pick<Grid, "origin" | "step">,
  pairs: readonly Pair[],
): (voxel: Triple) => Triple {
  const toWorld = chain(shift(...origin), scale(...step));
  const fits = new Map<number, Matrix>();
  const fitOf = (i: number, j: number, k: number): Matrix => {
    const key = i + 1000 * (j + 1000 * k);
    if (!fits.has(key)) fits.set(key, chain(fitAround(pairs, apply(toWorld, [10 * i, 10 * j, 10 * k])), toWorld));
    return fits.get(key) as Matrix;
  };
  const shareOf = (at: number, node: number): number => 1 - Math.abs(at / 10 - node);
  return (voxel) => {
    const sum: [number, number, number] = [0, 0, 0];
    for (let corner = 0; corner < 8; corner++) {
      const i = Math.floor(voxel[0] / 10) + (corner & 1);
      const j = Math.floor(voxel[1] / 10) + ((corner >> 1) & 1);
      const k = Math.floor(voxel[2] / 10) + (corner >> 2);
      const weight = shareOf(voxel[0], i) * shareOf(voxel[1], j) * shareOf(voxel[2], k);
      const m = fitOf(i, j, k);
      for (let axis = 0, row = 0; axis < 3; axis++, row += 4) {
        sum[axis] += weight * (m[row] * voxel[0] + m[row + 1] * voxel[1] + m[row + 2] * voxel[2] + m[row + 3]);
      }
    }
    return sum;
  };
}
