// The options of a job together with what follows from them alone: its format, its compression and where it goes.

import { badOption } from "../../base/errors.js";
import { quote } from "../../base/format.js";
import type { Vec3 } from "../../geometry/vector.js";
import { createContext, type RunContext } from "../../jobs/context.js";
import type { JobPaths } from "../../jobs/state/paths.js";
import type { Catalog } from "../../loader/catalog/catalog.js";
import { type Options, optionsIn, parseOptions, type TypedOptions } from "../../options/options.js";
import { flagOf } from "../../options/parsers.js";
import { chooseCompression, chooseFormat, outputApartFrom, resolveOutput } from "../../output/formats/choice.js";
import { OUTPUT_FORMATS } from "../../output/formats/table.js";
import { pathsForJob } from "../../output/state/locate.js";
import type { GivenArrays, Grid, Job } from "../../output/volume/job.js";
import type { Compression } from "../../storage/codecs/registry.js";

export interface Settings {
  readonly options: Options;
  readonly context: RunContext;
  readonly input: string;
  /** The absolute location of the output. */
  readonly output: string;
  /** Where the blocks and the state go. */
  readonly paths: JobPaths;
  readonly format: Job["format"];
  readonly compression: Compression;
  /** A given grid with its arrays. It replaces the input, and every option that shapes the output. */
  readonly target?: Target;
  /** The input with the transforms of a registration. */
  readonly registered?: Catalog;
}

export function resolveSettings(typed: TypedOptions, context: RunContext = createContext()): Settings {
  const options = parseOptions(typed);
  const stray = optionsIn("Registration").find((name) => options[name] && !options.register);
  if (stray) throw badOption(`${flagOf(stray)} steers the registration. Add --register.`);
  const format = chooseFormat(options.format, options.output);
  if (Array.isArray(options.shard) && !OUTPUT_FORMATS[format].takesShards) {
    throw badOption(`--shard needs Zarr 3, and ${format} has no shards. Use --format ome-zarr, or leave --shard out.`);
  }
  if (options.preview && !/\.png$/i.test(options.preview))
    throw badOption(`--preview must name a .png file, found ${quote(options.preview)}.`);
  const output = resolveOutput(format, options.output ?? outputApartFrom(options.input, format));
  return {
    options,
    context,
    input: options.input ?? "dataset.xml",
    output,
    paths: pathsForJob(output, format),
    format,
    compression: chooseCompression(format, options.compression, options.compressionLevel, output),
  };
}

export interface Target {
  /** Its views are the ones to fuse. There may be none. */
  readonly catalog: Catalog;
  readonly grid: Grid;
  /** The factors of each level, as `fitFactors` returns them. */
  readonly factors: readonly Vec3[];
  /** 1 if level 0 is the input, and only the levels above it are written. */
  readonly firstLevel: 0 | 1;
  readonly arrays: GivenArrays;
  /** A digest of the sizes and times of the input's files. The job is begun anew if it changes. */
  readonly filesStamp?: string;
}
