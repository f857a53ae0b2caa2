// The program of the workers that compare views.

import type { TaskFunction } from "../../jobs/workers/protocol.js";
import { joinCache } from "../../loader/cache/cache.js";
import type { ChunkAccess } from "../../loader/fetch/compute.js";
import { RemoteQueue } from "../../loader/fetch/remote.js";
import { heldBytes, trimHeap } from "../../runtime/garbage.js";
import type { RegistrationTask, TaskResults } from "../images/protocol.js";
import { matchPoints } from "../points/match-points.js";
import { compareIntensities } from "./intensities.js";
import { matchViews } from "./pair.js";
import { detectPeaks } from "./peaks.js";
import { pictureOfSeam } from "./seam-picture.js";
import { findStripes } from "./stripes.js";

async function perform(task: RegistrationTask, access: ChunkAccess): Promise<TaskResults[keyof TaskResults]> {
  switch (task.kind) {
    case "match":
      return matchViews(task, access);
    case "stripes":
      return findStripes(task, access);
    case "picture":
      return pictureOfSeam(task, access);
    case "detect":
      return detectPeaks(task, access);
    case "points":
      return matchPoints(task.first, task.second, task);
    case "intensities":
      return compareIntensities(task, access);
  }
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
