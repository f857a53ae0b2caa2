// The program of the workers that compare views.

import { heldBytes, trimHeap } from "../../base/garbage.js";
import type { TaskFunction } from "../../jobs/workers/protocol.js";
import { joinCache } from "../../loader/cache/cache.js";
import type { ChunkAccess } from "../../loader/fetch/compute.js";
import { RemoteQueue } from "../../loader/fetch/remote.js";
import type { RegistrationTask, TaskResults } from "../images/protocol.js";
import { matchViews } from "./pair.js";
import { pictureOfSeam } from "./seam-picture.js";
import { findStripes } from "./stripes.js";

function perform(task: RegistrationTask, access: ChunkAccess): Promise<TaskResults[keyof TaskResults]> {
  if (task.kind === "match") return matchViews(task, access);
  return task.kind === "stripes" ? findStripes(task, access) : pictureOfSeam(task, access);
}

export async function start(): Promise<TaskFunction<RegistrationTask, TaskResults[keyof TaskResults]>> {
  return async (task, { cache, queue: link, sharedProgress }) => {
    const queue = link && new RemoteQueue(link);
    const checkpoint = (): void => {
      if (sharedProgress.isStopped) throw new Error("The job was stopped.");
      trimHeap();
    };
    try {
      return await perform(task, {
        cache: joinCache(cache),
        fetch: queue && ((chunk) => queue.request(chunk)),
        checkpoint,
      });
    } finally {
      queue?.close();
      sharedProgress.reportBytes(heldBytes());
    }
  };
}
