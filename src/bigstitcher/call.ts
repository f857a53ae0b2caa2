// Parses and runs a command line of BigStitcher-Spark.

import { FuseError, toFuseError } from "../base/errors.js";
import { createContext, type RunContext } from "../jobs/context.js";
import { markNothingWritten } from "../jobs/failures.js";
import { parseOptions } from "../options/options.js";
import { peakMemoryBytes } from "../runtime/peak-memory.js";
import { setDefaultRegion, withAccess } from "../storage/store/access.js";
import { displayLocation } from "../storage/store/location.js";
import { PURPOSES, type SparkCommand } from "./names.js";
import type {
  CommandContext,
  Outcome,
  OutputSummary,
  PreparedCommand,
  XmlCommand,
  XmlOutcome,
  XmlSummary,
} from "./steps/command.js";
import type { FlagTable, ValuesOf } from "./syntax/flag.js";
import { helpText } from "./syntax/help.js";
import { MATCH_INTENSITIES_FLAGS, SOLVE_INTENSITIES_FLAGS } from "./syntax/intensity-tables.js";
import { expandArgumentFiles, parseFlags } from "./syntax/parse.js";
import * as registering from "./syntax/registration-tables.js";
import * as tables from "./syntax/tables.js";

export type Report = RunFacts & ((OutputSummary & Partial<Outcome>) | (XmlSummary & Partial<XmlOutcome>));
type AnyCommand = PreparedCommand | XmlCommand;

export interface RunFacts {
  readonly command: SparkCommand;
  /** If true, nothing was written, and there is no outcome. */
  readonly dryRun: boolean;
  readonly seconds: number;
  readonly peakMemoryBytes: number;
  /** Each has been passed to the context too. */
  readonly warnings: readonly string[];
}

export interface SparkCall {
  readonly json: boolean;
  readonly quiet: boolean;
  /** Rejects with a FuseError, whose `refused` is true if nothing was written. */
  run(context?: RunContext): Promise<Report>;
}

interface Reading {
  readonly values: tables.CommonValues & { readonly output?: string; readonly container?: string };
  readonly ignored: readonly string[];
  prepare(context: CommandContext): Promise<AnyCommand>;
}

interface Definition {
  readonly flags: FlagTable;
  read(command: SparkCommand, args: readonly string[]): Reading;
}

function define<Table extends FlagTable & typeof tables.COMMON_FLAGS>(
  flags: Table,
  load: () => Promise<(values: ValuesOf<Table>, context: CommandContext) => Promise<AnyCommand>>,
  alsoIgnored: (values: ValuesOf<Table>) => string[] = () => [],
): Definition {
  const read = (command: SparkCommand, args: readonly string[]): Reading => {
    const { values, ignored } = parseFlags(command, flags, args);
    const common = values as tables.CommonValues;
    return {
      values: common,
      ignored: [...ignored, ...alsoIgnored(values)],
      prepare: async (context) => (await load())(values, context),
    };
  };
  return { flags, read };
}

const fusion = define(tables.FUSION_FLAGS, async () => (await import("./commands/fusion.js")).fusion);

const DEFINITIONS: Readonly<Record<SparkCommand, Definition>> = {
  "create-fusion-container": define(
    tables.CREATE_FLAGS,
    async () => (await import("./commands/create-container.js")).createContainer,
  ),
  fusion,
  "affine-fusion": fusion,
  "nonrigid-fusion": define(tables.NONRIGID_FLAGS, async () => (await import("./commands/nonrigid.js")).nonrigidFusion),
  resave: define(
    tables.RESAVE_FLAGS,
    async () => (await import("./commands/resave.js")).resave,
    ({ blockScale, storage = "ZARR", n5, useSharding = storage === "ZARR" && !n5 }) =>
      blockScale && !useSharding ? ["--blockScale"] : [],
  ),
  downsample: define(tables.DOWNSAMPLE_FLAGS, async () => (await import("./commands/downsample.js")).downsample),
  stitching: define(registering.STITCHING_FLAGS, async () => (await import("./commands/stitching.js")).stitching),
  "detect-interestpoints": define(
    registering.DETECT_FLAGS,
    async () => (await import("./commands/detect-points.js")).detectInterestPoints,
  ),
  "match-interestpoints": define(
    registering.MATCH_FLAGS,
    async () => (await import("./commands/match-points.js")).matchInterestPoints,
  ),
  solver: define(
    registering.SOLVER_FLAGS,
    async () => (values, context) =>
      values.source === "IP"
        ? import("./commands/point-solver.js").then(({ pointSolver }) => pointSolver(values, context))
        : import("./commands/solver.js").then(({ solver }) => solver(values, context)),
  ),
  "clear-interestpoints": define(
    registering.CLEAR_POINTS_FLAGS,
    async () => (await import("./commands/clear-points.js")).clearInterestPoints,
  ),
  "split-images": define(registering.SPLIT_FLAGS, async () => (await import("./commands/split-images.js")).splitImages),
  "match-intensities": define(
    MATCH_INTENSITIES_FLAGS,
    async () => (await import("./commands/match-intensities.js")).matchIntensities,
  ),
  "solve-intensities": define(
    SOLVE_INTENSITIES_FLAGS,
    async () => (await import("./commands/solve-intensities.js")).solveIntensities,
  ),
  "clear-registrations": define(
    registering.CLEAR_REGISTRATIONS_FLAGS,
    async () => (await import("./commands/clear-registrations.js")).clearRegistrations,
  ),
};

/** The fusion's messages name the flags of plain `fuse`. These rules turn them into BigStitcher-Spark's flags. */
const SPARK_FLAG_NAMES: readonly (readonly [RegExp, string])[] = [
  [/--format ome-zarr with its shards \(--shard\)/g, "-s ZARR with its shards"],
  [/--shard\b(?!S)/g, "shard"],
  [/--block\b/g, "--blockSize"],
  [/--(min|max)-intensity/g, "--$1Intensity"],
  [/--dtype/g, "--dataType"],
  [/--bounding-box(, --downsample)?/g, "--boundingBox"],
  [/--exclude-view \d+,\d+|--exclude-view/g, "the XML's <MissingViews>"],
  [/--illumination best takes/g, "Plain `fuse --illumination best` takes"],
  [/--illumination ID/g, "--illuminationId"],
  [/--non-rigid/g, "-ip"],
  [/--intensity-coefficients/g, "--intensityN5Path"],
  [/--intensity-group/g, "--intensityN5Group"],
  [/--intensity-dataset/g, "--intensityN5Dataset"],
];

function withSparkFlagNames(message: string): string {
  return SPARK_FLAG_NAMES.reduce((text, [theirs, ours]) => text.replace(theirs, ours), message);
}

async function perform(
  command: SparkCommand,
  { values, ignored, prepare }: Reading,
  context: RunContext,
): Promise<Report> {
  const began = performance.now();
  const { dryRun = false, s3Region, maxMemory, workers, threads, memoryLog } = values;

  const warnings = new Set<string>();
  const notice = (message: string): void => context.notice(withSparkFlagNames(message));
  const warn = (message: string): void => {
    if (!warnings.has(message)) context.warn(withSparkFlagNames(message));
    warnings.add(message);
  };
  const resources = { maxMemory, workers, threads, memoryLog };
  const check = async (): Promise<AnyCommand> => {
    parseOptions(resources);
    if (s3Region) setDefaultRegion(s3Region);
    if (ignored.length > 0) {
      const advice = "--workers, --threads and --max-memory steer this run.";
      notice(`${ignored.join(", ")}: for Spark only, so accepted without effect. ${advice}`);
    }
    return prepare({ ...context, resources, notice, warn });
  };
  const { facts, run } = await markNothingWritten(context.signal, check);
  const outcome = dryRun ? undefined : await run();
  const seconds = (performance.now() - began) / 1000;
  const closing = { seconds, peakMemoryBytes: peakMemoryBytes(), warnings: [...warnings].map(withSparkFlagNames) };
  return { command, dryRun, ...facts, xml: facts.xml && displayLocation(facts.xml), ...outcome, ...closing } as Report;
}

/** Reads the arguments that follow the command. The result is a text if they ask for help. */
export async function readCall(command: SparkCommand, typed: readonly string[]): Promise<SparkCall | string> {
  const { flags, read } = DEFINITIONS[command];
  if (typed.includes("--help") || typed.includes("-h")) return helpText(command, `${PURPOSES[command]}.`, flags);
  const reading = await markNothingWritten(undefined, async () => read(command, await expandArgumentFiles(typed)));
  const { json = false, quiet = false, anonymous, output, container } = reading.values;
  const run = (context: RunContext = createContext()): Promise<Report> =>
    withAccess({ anonymous, output: output ?? container }, () => perform(command, reading, context)).catch(
      (error: unknown) => {
        if (context.signal?.aborted && error === context.signal.reason) throw error;
        const { code, message, cause, refused } = toFuseError(error);
        throw Object.assign(new FuseError(code, withSparkFlagNames(message), cause), { refused });
      },
    );
  return { json, quiet, run };
}
