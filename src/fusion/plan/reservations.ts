// The memory limit bounds the whole process. So jobs that are started at the same time in one process take turns,
// unless every limit has room for all of them.

import { setTimeout as sleep } from "node:timers/promises";
import { collectEverything } from "../../runtime/garbage.js";
import type { Plan } from "./plan.js";
import { planResources, type Resources } from "./resources.js";

const POLL_MS = 20;

const running = new Set<Resources>();
/** How many jobs are running or waiting, and what the process held before the first of them started its workers. */
const burst = { jobs: 0, heldBytes: 0 };

function hasRoomFor(resources: Resources): boolean {
  const all = [resources, ...running];
  const peakBytes = all.reduce((sum, each) => sum + each.peakBytes, 0);
  // Jobs share one cache, and for a moment the process holds both the old one and the larger new one.
  return running.size === 0 || all.every(({ limit }) => 2 * peakBytes <= limit.bytes);
}

/** Plans a job's resources, and waits until they are free. Call `release` when its threads have ended. */
export async function reserveResources(plan: Plan): Promise<{ resources: Resources; release(): void }> {
  const { settings } = plan;
  const { signal } = settings.context;
  const isFirst = burst.jobs++ === 0;
  if (isFirst) burst.heldBytes = process.memoryUsage.rss();
  try {
    // What other jobs hold is either freed when they end, or kept by the allocator for the threads of this one.
    const retainedBytes =
      (settings.context.retainedBytes ?? 0) + Math.max(0, process.memoryUsage.rss() - burst.heldBytes);
    const resources = planResources({
      ...plan,
      settings: { ...settings, context: { ...settings.context, retainedBytes } },
    });
    while (!hasRoomFor(resources)) {
      const others = running.size;
      while (running.size >= others) await sleep(POLL_MS, undefined, { signal }).catch(() => signal?.throwIfAborted());
      await collectEverything();
    }
    running.add(resources);
    const release = (): void => {
      burst.jobs--;
      running.delete(resources);
    };
    return { resources, release };
  } catch (error) {
    burst.jobs--;
    throw error;
  }
}
