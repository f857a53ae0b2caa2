import type { FusionInfo } from "../protocol.js";

/** A word as a POSIX shell takes it literally. */
export function shellWord(word: string): string {
  return /^[\w@%+,./:-][\w@%+=,./:-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** The command that writes the voxels from `first` to `last` of the fusion that is shown. */
export function commandFor(info: FusionInfo, type: string, first: readonly number[], last: readonly number[]): string {
  const corner = (voxel: readonly number[], side: number): number[] =>
    voxel.map((at, axis) => {
      const world = info.worldOrigin[axis] + at * info.worldStep[axis] + side * info.boxMargin[axis];
      // `fuse` takes what is within a millionth of a step of the grid to lie on it.
      return Number(world.toFixed(Math.min(100, Math.max(0, 8 - Math.floor(Math.log10(info.worldStep[axis])))))) + 0;
    });
  const box = [...corner(first, -1), ...corner(last, 1)];
  const output = `region_${first.join("-")}_${last.join("-")}_${type.replace(/\W+/g, "-")}.ome.zarr`;
  return [...info.command, "-o", output, `--fusion=${type}`, `--bounding-box=${box}`].map(shellWord).join(" ");
}
