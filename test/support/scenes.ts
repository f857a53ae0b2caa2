import type { Random } from "./random.js";
import type { JudgedView } from "./reference-model.js";
import { chain, IDENTITY, type Matrix, scale, shift, turn } from "./transforms.js";
import { noise, type Triple, type TypeName, triple } from "./volumes.js";

export const SCENE_KINDS = [
  "tiles",
  "rotated",
  "sheared",
  "mirrored",
  "scaled",
  "thin",
  "flat",
  "far",
  "tilted",
] as const;
export type SceneKind = (typeof SCENE_KINDS)[number];

function linearPart(kind: SceneKind, random: Random): Matrix {
  const rotation = (): Matrix => chain(...[0, 1, 2].map((axis) => turn(axis, random.real(-180, 180))));
  const slant = (): number => random.real(-0.5, 0.5);
  switch (kind) {
    case "tiles":
      return IDENTITY;
    case "sheared":
      return chain(rotation(), [1, slant(), slant(), 0, 0, 1, slant(), 0, slant(), 0, 1, 0]);
    case "mirrored":
      return chain(
        turn(random.integer(0, 2), random.pick([0, 90, 180, random.real(0, 360)])),
        scale(...triple((axis) => (axis === 0 ? -1 : random.pick([1, -1])))),
      );
    case "scaled":
      return chain(random.pick([IDENTITY, rotation()]), scale(...triple(() => random.real(0.4, 2.2))));
    case "flat":
      return random.pick([IDENTITY, turn(2, random.real(-180, 180))]);
    case "tilted":
      // Rows of the output run almost along those of the view, forwards or backwards.
      return chain(turn(1, random.pick([0, 180])), ...[0, 1, 2].map((axis) => turn(axis, random.real(-1.2, 1.2))));
    case "rotated":
      return rotation();
    default:
      return random.pick([IDENTITY, rotation()]);
  }
}

/** Overlapping views of white noise, which hides no error in a position. Some of the plain ones lie at whole shifts. */
export function randomViews(
  kind: SceneKind,
  type: TypeName,
  random: Random,
  { count = 4, longest = 26, range }: { count?: number; longest?: number; range?: readonly [number, number] } = {},
): JudgedView[] {
  const centre = triple(() => (kind === "far" ? random.pick([-1, 1]) * random.integer(999_000, 1_001_000) : 0));
  return Array.from({ length: count }, (_, index) => {
    const thinAxis = kind === "thin" ? random.integer(0, 2) : -1;
    const size: Triple = triple((axis) => {
      if (kind === "flat") return axis === 2 ? 1 : random.integer(2 * longest, 4 * longest);
      return axis === thinAxis ? random.integer(1, 3) : random.integer(longest / 2, longest);
    });
    const isComplete = index > 0 && random.next() < 0.3;
    const offset = triple((axis) => {
      const jitter = kind === "flat" && axis === 2 ? 0 : random.real(-longest / 4, longest / 4);
      return centre[axis] + (isComplete ? Math.round(jitter) : jitter);
    });
    const toCentre = shift(...triple((axis) => -Math.floor(size[axis] / 2)));
    return {
      ...noise(size, type, random, range),
      transform: chain(shift(...offset), linearPart(kind, random), toCentre),
    };
  });
}
