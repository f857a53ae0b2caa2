// The views of a job that is cut into parts, one line of JSON each, so that no part has to read the dataset.
import { FuseError } from "../../base/errors.js";
import { mapConcurrent } from "../../base/map-concurrent.js";
import type { InputView } from "../../fusion/views/placement.js";
import type { Ranges } from "../../jobs/ranges.js";
import type { JobLock } from "../../jobs/state/lock.js";
import { FOLDERS, type JobPaths, statePath } from "../../jobs/state/paths.js";
import { reserveArrayIds } from "../../loader/chunks/chunk.js";
import { isObject, type JsonObject } from "../../storage/io/json.js";
import { linesOf } from "../../storage/io/lines.js";
import { withReader } from "../../storage/io/read.js";
import { createFile } from "../../storage/io/write.js";

const TYPED_ARRAYS = { Uint8Array, Uint16Array, Int32Array, Uint32Array, Float32Array, Float64Array };
/** Neighbouring lines are read together up to this size. */
const READ_BYTES = 2 ** 20;
/** Computed arrays are stored with a key for their module, so that modules can move. */
const MODULES: Readonly<Record<string, string>> = {
  crop: "loader/crop-chunk.js",
  averaged: "fusion/views/averaged-chunk.js",
  corrected: "fusion/brightness/corrected-chunk.js",
  binned: "fusion/brightness/binned-chunk.js",
};

function keyOfModule(module: unknown): string {
  const key = Object.keys(MODULES).find((each) => MODULES[each] === module);
  if (key === undefined) throw new Error(`${module} has no key under which it can be stored`);
  return key;
}

/** Version 1 stored the module's path, whose name begins with the key: `fusion/brightness/binned-maker.js`. */
function moduleOfKey(stored: string): string {
  const module = MODULES[/(\w+)-maker\.js$/.exec(stored)?.[1] ?? stored];
  if (module === undefined) throw new Error(`there is no computed array ${stored}`);
  return module;
}

function viewsPath(paths: JobPaths): string {
  return statePath(paths, FOLDERS.cluster, "views.jsonl");
}

function encode(key: string, value: unknown): unknown {
  if (key === "module") return keyOfModule(value);
  if (isObject(value) && "computed" in value) return { ...value, computed: undefined, maker: value.computed };
  if (typeof value === "number" && !Number.isFinite(value)) return { $number: String(value) };
  if (!ArrayBuffer.isView(value)) return value;
  const bytes = Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  return { $array: value.constructor.name, bytes: bytes.toString("base64") };
}

/** Reverses `encode`. It also gives arrays new ids, and shares equal layouts. */
class Decoder {
  readonly #ids = new Map<unknown, number>();
  readonly #layouts = new Map<string, unknown>();

  decode(line: string): InputView {
    return JSON.parse(line, (key, value: unknown) => {
      if (key === "module") return moduleOfKey(String(value));
      return isObject(value) ? this.#revive(value) : value;
    });
  }

  #revive(value: JsonObject): unknown {
    if ("$number" in value) return Number(value.$number);
    if ("$array" in value) {
      const bytes = Buffer.from(String(value.bytes), "base64");
      const shared = new SharedArrayBuffer(bytes.length);
      bytes.copy(new Uint8Array(shared));
      return Reflect.construct(TYPED_ARRAYS[value.$array as keyof typeof TYPED_ARRAYS], [shared]);
    }
    if (!("id" in value && "address" in value && "layout" in value)) return value;
    const key = JSON.stringify(value.layout, encode);
    if (!this.#layouts.has(key)) this.#layouts.set(key, value.layout);
    if (!this.#ids.has(value.id)) this.#ids.set(value.id, reserveArrayIds(1));
    const { maker, ...rest } = value;
    return {
      ...rest,
      ...(maker !== undefined && { computed: maker }),
      id: this.#ids.get(value.id),
      layout: this.#layouts.get(key),
    };
  }
}

/** Returns where each view's line starts, and where the last one ends. The first line names the dataset. */
export async function storeViews(lock: JobLock, source: string, views: readonly InputView[]): Promise<number[]> {
  const file = createFile(viewsPath(lock.paths), lock.temporary());
  const starts: number[] = [];
  try {
    for (const item of [{ source, views: views.length }, ...views]) {
      file.write(Buffer.from(`${JSON.stringify(item, encode)}\n`));
      starts.push(file.position);
      await file.drain();
    }
    await file.commit(true);
    return starts;
  } finally {
    await file.abandon();
  }
}

/** The bytes that hold the lines of some views, which must ascend. */
export function bytesOfViews(starts: readonly number[], views: Iterable<number>): Ranges {
  const ranges: [number, number][] = [];
  for (const view of views) {
    const last = ranges.at(-1);
    if (last?.[1] === starts[view] && last[1] - last[0] < READ_BYTES) last[1] = starts[view + 1];
    else ranges.push([starts[view], starts[view + 1]]);
  }
  return ranges;
}

function lost(paths: JobPaths, cause?: unknown): FuseError {
  const advice = "Run the job's `fuse init` or `fuse submit` again, with another --parts; what is done is kept.";
  return new FuseError("BAD_STATE", `${viewsPath(paths)}: it is missing or damaged. ${advice}`, cause);
}

function decodeLines(paths: JobPaths, decoder: Decoder, text: string): InputView[] {
  try {
    return text.split("\n").flatMap((line) => (line ? [decoder.decode(line)] : []));
  } catch (error) {
    throw lost(paths, error);
  }
}

export async function readSomeViews(paths: JobPaths, bytes: Ranges): Promise<InputView[]> {
  const decoder = new Decoder();
  const views = await withReader(viewsPath(paths), (reader) =>
    mapConcurrent(bytes, async ([from, to]) => {
      const text = Buffer.allocUnsafe(to - from);
      await reader.read(from, text);
      return decodeLines(paths, decoder, text.toString());
    }),
  );
  if (!views) throw lost(paths);
  return views.flat();
}

/** Undefined if the job was never cut into parts. */
export async function readAllViews(paths: JobPaths): Promise<{ source: string; views: InputView[] } | undefined> {
  const decoder = new Decoder();
  const items: unknown[] = [];
  const isThere = await linesOf(viewsPath(paths), async (lines) => {
    for (const line of lines) items.push(...decodeLines(paths, decoder, line.toString()));
  });
  if (!isThere) return undefined;
  const [head, ...views] = items as [{ source: string; views: number } | undefined, ...InputView[]];
  if (head?.views !== views.length) throw lost(paths);
  return { source: head.source, views };
}
