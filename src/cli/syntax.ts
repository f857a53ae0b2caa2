// The commands, for the parser and for the help alike.

import {
  FINISH_FLAGS,
  type Flags,
  INFO_FLAGS,
  INIT_FLAGS,
  JOB_FLAGS,
  PLAN_FLAGS,
  REGISTER_FLAGS,
  SUBMIT_FLAGS,
  VIEW_FLAGS,
  WORK_FLAGS,
} from "./flags.js";

export interface Syntax {
  readonly describe: string;
  /** The one path that may follow the command. */
  readonly path: { readonly name: string; readonly describe: string; readonly defaultDescription: string };
  readonly flags: Flags;
}

const INPUT = {
  name: "input",
  describe: "A BigStitcher XML, tile configuration or table, image, pattern, or folder of tiles",
  defaultDescription: "dataset.xml",
};
const OUTPUT = { name: "output", describe: "A folder that fuse wrote", defaultDescription: "fused.ome.zarr" };
const VIEWED = { ...INPUT, describe: "A dataset, or a folder that fuse wrote" };
const FOLDER = { name: "folder", describe: "Where to write it all", defaultDescription: "volfuse-demo" };

/** `fuse` is what runs when no command is named. */
export const COMMAND_SYNTAX = {
  fuse: { describe: "Fuse a dataset, or continue where a run stopped", path: INPUT, flags: JOB_FLAGS },
  register: {
    describe: "Align the tiles, and save the dataset with its new transforms",
    path: INPUT,
    flags: REGISTER_FLAGS,
  },
  demo: { describe: "Write misplaced tiles, register and fuse them, save a preview", path: FOLDER, flags: JOB_FLAGS },
  info: { describe: "Show what a dataset holds, and what is missing", path: INPUT, flags: INFO_FLAGS },
  plan: { describe: "Show sizes, files and memory; write nothing", path: INPUT, flags: PLAN_FLAGS },
  submit: { describe: "Fuse on a Slurm cluster; what follows -- goes to sbatch", path: INPUT, flags: SUBMIT_FLAGS },
  init: { describe: "Cut a job into parts, for any scheduler", path: INPUT, flags: INIT_FLAGS },
  work: { describe: "Do one part of a job", path: OUTPUT, flags: WORK_FLAGS },
  finish: { describe: "After the parts, build the top levels and publish", path: OUTPUT, flags: FINISH_FLAGS },
  status: { describe: "Show how far a job is", path: OUTPUT, flags: {} },
  verify: { describe: "Check every file against its checksum", path: OUTPUT, flags: {} },
  view: { describe: "Look at the fusion in a browser; write nothing", path: VIEWED, flags: VIEW_FLAGS },
} as const satisfies Record<string, Syntax>;

export type CommandName = keyof typeof COMMAND_SYNTAX;

export const EXAMPLES: readonly [string, string][] = [
  ["$0 tiles/ --register", "Align and fuse a folder of tiles"],
  ["$0 tiles/ --grid 5x4 --register", "The same for files that state no position"],
  ["$0", "Fuse dataset.xml into fused.ome.zarr"],
  ["$0 TileConfiguration.txt --preview m.png", "Fuse Fiji's tiles, and save a picture"],
  ["$0 stack.tif -o stack.ome.zarr", "Convert one image"],
  ["$0 -o fused.n5 --format bdv-n5", "Write N5 and fused.xml, for BigDataViewer"],
  ["$0 --channel 0 --downsample 4 -o quick.zarr", "A quick look at one channel"],
  ["$0 plan --max-memory 8G", "See sizes and memory before a long job"],
  ["$0 submit --part-time 4h -- --partition=cpu", "Fuse on a Slurm cluster"],
];
