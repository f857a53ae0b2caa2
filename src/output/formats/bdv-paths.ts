// The paths within BigDataViewer's HDF5 layout.
import type { Volume } from "../volume/job.js";

export function bdvSetupPath(setup: number): string {
  return `s${String(setup).padStart(2, "0")}`;
}

export function bdvViewPath(timepoint: number, setup: number): string {
  return `t${String(timepoint).padStart(5, "0")}/${bdvSetupPath(setup)}`;
}

export function bdvCellsPath(level: number, { channel, timepoint }: Volume): string {
  return `${bdvViewPath(timepoint, channel)}/${level}/cells`;
}
