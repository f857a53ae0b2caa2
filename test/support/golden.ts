// BigStitcher's own results. fixtures/golden/README.md states the limits.
import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect } from "vitest";
import { type Place, readLevel, readN5Array } from "./outputs.js";
import { stored } from "./reference-model.js";
import { type Json, readJson } from "./scratch.js";
import { apply, chain, invert, type Matrix, scale, shift } from "./transforms.js";
import { crop, type Triple, type TypeName, triple, type Volume, volume, voxelAt } from "./volumes.js";
import { pairsOf, readPoints, warpOn } from "./warps.js";

export const GOLDEN = resolve("fixtures/golden");
export const CASES = readdirSync(GOLDEN).filter((name) => name !== "inputs" && name !== "README.md");

export function gridOfCase({ boundingBox: { min, max }, anisotropyFactor = 1 }: Json) {
  const step: Triple = [1, 1, anisotropyFactor];
  return { step, origin: triple((axis) => min[axis] * step[axis]), size: triple((axis) => max[axis] - min[axis] + 1) };
}

/** 1 where a voxel is more than one input voxel from the faces of every view. */
export function farFromFaces(name: string, origin: Triple, step: Triple, size: Triple): Volume {
  const xml = readFileSync(join(GOLDEN, name, "dataset.xml"), "utf8");
  const numbers = (text: string, pattern: RegExp) =>
    [...text.matchAll(pattern)].map((m) => m[1].split(" ").map(Number));
  // All views of a case have one size.
  const [full] = numbers(xml, /<size>([\d ]+)</g);
  const factors: Triple = name === "input-pyramid" ? [2, 2, 1] : [1, 1, 1];
  const toLevel = invert(chain(shift(...triple((axis) => (factors[axis] - 1) / 2)), scale(...factors)));
  const transforms = [...xml.matchAll(/<ViewRegistration .*?<\/ViewRegistration>/gs)].map(([text]) =>
    chain(...numbers(text, /<affine>(.*?)</g)),
  );
  const affine = (transform: Matrix): ((voxel: Triple) => Triple) => {
    const toView = chain(toLevel, invert(transform), shift(...origin), scale(...step));
    return (voxel) => apply(toView, voxel);
  };
  const lists = () => transforms.map((_, setup) => readPoints(join(GOLDEN, name), setup, "beads"));
  const views = name.startsWith("nonrigid")
    ? pairsOf(lists(), transforms).map((pairs) => warpOn({ origin, step }, pairs))
    : transforms.map(affine);
  const axes = full[2] === 1 ? [0, 1] : [0, 1, 2];
  return volume(size, "uint8", (x, y, z) => {
    const isFar = views.every((toView) => {
      const p = toView([x, y, z]);
      const depth = Math.min(...axes.map((a) => Math.min(p[a], Math.floor(full[a] / factors[a]) - 1 - p[a])));
      return Math.abs(depth) > 1;
    });
    return Number(isFar);
  });
}

/** Sorted. Voxels that are 0 in both are left out, so that empty space cannot dilute a percentile. */
export function differences(ours: Volume, theirs: Volume, mask: Volume, isRelative = false): Float64Array {
  expect(ours.size).toEqual(theirs.size);
  const all: number[] = [];
  for (const [index, isFar] of mask.data.entries()) {
    const [a, b] = [ours.data[index], theirs.data[index]];
    if (isFar && (a !== 0 || b !== 0)) all.push(Math.abs(a - b) / (isRelative ? b : 1));
  }
  return Float64Array.from(all).sort();
}

async function scaledReference({ options, boundingBox }: Json, size: Triple): Promise<Volume> {
  const { min } = readJson(GOLDEN, "tiles-subpixel/case.json").boundingBox;
  const whole = await readN5Array(join(GOLDEN, "tiles-subpixel/fused.n5/ch0tp0/s0"));
  const from = triple((axis) => boundingBox.min[axis] - min[axis]);
  const part = crop(whole, from, size);
  const type = options.dataType.toLowerCase() as TypeName;
  return volume(size, type, (x, y, z) =>
    stored(voxelAt(part, x, y, z), type, [options.minIntensity, options.maxIntensity]),
  );
}

/** Compares level 0 of one volume of a case with BigStitcher's. */
export async function expectWithinLimits(name: string, ours: Volume, place: Place): Promise<void> {
  const spec = readJson(GOLDEN, name, "case.json");
  const { origin, step, size } = gridOfCase(spec);
  const mask = farFromFaces(name, origin, step, size);
  const reference = join(GOLDEN, name, spec.output.container);
  const isRescaled = /^tiles-.*-min$/.test(name);
  const isWarped = name.startsWith("nonrigid");
  const theirs = await (isRescaled
    ? scaledReference(spec, size)
    : isWarped
      ? readN5Array(join(reference, spec.output.dataset))
      : readLevel(reference, place));
  const errors = differences(ours, theirs, mask);
  expect(errors.length).toBeGreaterThan(500);
  if (isWarped) {
    const [most, mean] = name.endsWith("blocks") ? [15, 1.5] : [12, 1];
    expect(errors[Math.floor(0.99 * errors.length)]).toBeLessThanOrEqual(most);
    expect(errors.reduce((a, b) => a + b) / errors.length).toBeLessThanOrEqual(mean);
  } else if (name.endsWith("content")) {
    expect(differences(ours, theirs, mask, true).at(-1)).toBeLessThanOrEqual(0.005);
  } else if (name.startsWith("mosaic-2d")) {
    expect(errors.at(-1)).toBeLessThanOrEqual(15);
    expect(errors[Math.floor(0.99 * errors.length)]).toBeLessThanOrEqual(1.5);
  } else {
    const strays = name === "multiview-closest-pixel-wins" ? 5 : 0;
    expect(errors.at(-1 - strays)).toBeLessThanOrEqual(spec.options.dataType === "FLOAT32" ? 0.5 : 1);
  }
}
