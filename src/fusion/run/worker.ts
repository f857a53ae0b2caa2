// The program of a worker.

import { threadId } from "node:worker_threads";
import { DATA_TYPES } from "../../base/data-type.js";
import { packError } from "../../base/errors.js";
import { collectAbsentChunks } from "../../loader/fetch/absent.js";
import type { Encoder } from "../../storage/codecs/codec.js";
import { loadCodec } from "../../storage/codecs/registry.js";
import { zlibEncoder } from "../../storage/codecs/zlib.js";
import { arrayOf } from "../output/formats.js";
import { isPacked } from "../output/packed.js";
import { jobOfVolume } from "../target.js";
import { Board } from "./board.js";
import type { Briefing, Order, Outcome } from "./protocol.js";
import { TaskRunner } from "./task.js";

interface Post {
  readonly briefing: Briefing;
  readonly board: Board;
  readonly encoder: Encoder | Promise<Encoder>;
}

let post: Post | undefined;
const takeAbsent = collectAbsentChunks();

function takeUp(briefing: Briefing | undefined): Post {
  if (!briefing) throw new Error("a worker was replaced during the job");
  const { job } = briefing;
  const compression = isPacked(job.format) ? arrayOf(job, 0, 0).compression : job.compression;
  const settings = { ...compression, voxelBytes: DATA_TYPES[job.dataType].bytes };
  const encoder = compression.useZlib
    ? zlibEncoder(compression.level)
    : loadCodec(compression.name).then((codec) => codec.createEncoder(settings));
  return { briefing, board: new Board(briefing.board), encoder };
}

export default async function work(order: Order): Promise<Outcome> {
  try {
    post ??= takeUp(order.briefing);
    const { briefing, board, encoder } = post;
    const job = jobOfVolume(briefing.job, order.task.volume);
    const record = await new TaskRunner({ ...briefing, job }, order, board, await encoder).run();
    return { record, absent: takeAbsent(), worker: threadId };
  } catch (error) {
    return { error: packError(error) };
  }
}
