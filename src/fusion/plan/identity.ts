// Decides whether a command asks for the job that an output already holds.

import { createHash } from "node:crypto";
import { formatList } from "../../base/format.js";
import { parseUnit } from "../../base/units.js";
import type { Bounds } from "../../geometry/box.js";
import { OPTION_ENTRIES } from "../../options/options.js";
import { flagOf } from "../../options/parsers.js";
import type { Selection } from "../../options/selection.js";
import type { Identity, StoredJob } from "../../output/state/stored-job.js";
import type { Job } from "../../output/volume/job.js";
import type { InputView } from "../views/placement.js";
import type { Settings } from "./settings.js";

/** Raise it with any change to the value of a fused voxel, so that no output mixes old and new ones. */
export const NUMERICS_VERSION = 2;
const HASH_LENGTH = 12;
const EFFECTS = OPTION_ENTRIES.flatMap(([name, { effect }]) =>
  typeof effect === "function" ? [[name, effect] as const] : [],
);

function hashOf({ voxelToWorld, size, setup, level, warp }: InputView): string {
  const facts = [
    voxelToWorld,
    size,
    level.array.layout.dataType,
    level.factors,
    setup.voxelSize,
    parseUnit(setup.unit)?.name,
    ...(warp ? [warp.hash] : []),
  ];
  return createHash("sha256").update(JSON.stringify(facts)).digest("hex").slice(0, HASH_LENGTH);
}

/** The selection and the requested box are kept in numbers, since a name can come to mean another one. */
export function identityOf(
  { options, format, target }: Settings,
  { chosen }: Selection,
  box: Bounds | undefined,
  views: readonly InputView[],
): Identity {
  const all: Record<string, unknown> = { ...options, ...chosen, format, boundingBox: box && [...box.low, ...box.high] };
  const volumes: Record<string, { setups: number[]; hashes: string }> = {};
  for (const view of views) {
    const key = `${view.timepoint},${view.setup.channel}`;
    volumes[key] ??= { setups: [], hashes: "" };
    volumes[key].setups.push(view.setup.id);
    volumes[key].hashes += hashOf(view);
  }
  return {
    numerics: NUMERICS_VERSION,
    asked: Object.fromEntries(EFFECTS.map(([name]) => [name, all[name]])),
    views: volumes,
    files: target?.filesStamp,
  };
}

function hashesByView({ views }: Identity, key: string): Map<string, string> {
  const { setups = [], hashes = "" } = views[key] ?? {};
  const timepoint = key.split(",")[0];
  return new Map(
    setups.map((setup, i) => [`${timepoint},${setup}`, hashes.slice(i * HASH_LENGTH, (i + 1) * HASH_LENGTH)]),
  );
}

function viewDifferences(before: Identity, now: Identity): string[] {
  const [changed, added, removed]: string[][] = [[], [], []];
  for (const key of new Set([...Object.keys(before.views), ...Object.keys(now.views)])) {
    const [old, current] = [hashesByView(before, key), hashesByView(now, key)];
    for (const [view, hash] of current) if (old.get(view) !== hash) (old.has(view) ? changed : added).push(`(${view})`);
    for (const view of old.keys()) if (!current.has(view)) removed.push(`(${view})`);
  }
  const say = (views: string[], what: string): string[] =>
    views.length > 0 ? [`${what} view (time point, setup) ${formatList(views, 5)}`] : [];
  return [
    ...say(
      changed,
      `${now.asked.nonRigid ? "the set of matched interest points, or " : ""}the transform, size, type or voxel size has changed for`,
    ),
    ...say(added, "it was made from a dataset without"),
    ...say(removed, "it was made from a dataset that also had"),
  ];
}

/** Side files are compared by their values, and not by their paths. */
function sideInputDifferences(before: Job, now: Job): string[] {
  const [old, current] = [before, now].map(
    ({ brightness }) =>
      new Map(
        Object.entries({ ...brightness?.sideInputs, ...(brightness?.shadings && { "estimated flat field": "" }) }),
      ),
  );
  return [...new Set([...old.keys(), ...current.keys()])].flatMap((kind) => {
    if (!old.has(kind)) return [`it had no ${kind}`];
    if (!current.has(kind)) return [`it also had the ${kind}`];
    return old.get(kind) === current.get(kind) ? [] : [`the values of the ${kind} have changed`];
  });
}

type Described = Pick<StoredJob, "identity" | "job">;

/**
 * Lists the options that were given differently and to another effect. So neither spelling out a default nor a new
 * default in a later version counts.
 */
export function optionDifferences(before: Described, now: Described): string[] {
  const differ = (a: unknown, b: unknown): boolean => JSON.stringify(a) !== JSON.stringify(b);
  return EFFECTS.flatMap(([name, effectOf]) => {
    const [old, current] = [before.identity.asked[name], now.identity.asked[name]];
    if (!differ(old, current) || !differ(effectOf(before.job), effectOf(now.job))) return [];
    const show = (value: unknown, job: Job): string => {
      const effect = effectOf(job);
      return String(
        value ?? (typeof effect === "object" || effect === undefined ? "the default" : `the default (${effect})`),
      );
    };
    return [`${flagOf(name)} was ${show(old, before.job)} and is now ${show(current, now.job)}`];
  });
}

/** Lists how a command differs from the stored job. If the list is empty, it may continue the job. */
export function differences(before: Described, now: Described): string[] {
  if (before.identity.numerics > now.identity.numerics)
    return ["it was begun by a later version of volfuse that computes other values"];
  const changes = optionDifferences(before, now);
  const found = changes.length > 0 ? changes : viewDifferences(before.identity, now.identity);
  const files =
    before.identity.files && before.identity.files !== now.identity.files ? ["its input was saved anew"] : [];
  return found.length > 0 ? found : [...sideInputDifferences(before.job, now.job), ...files];
}
