// Removes OUTPUT.partial, once the output no longer needs it.

import { JobLock } from "../../jobs/state/lock.js";
import { type JobPaths, statePath } from "../../jobs/state/paths.js";
import { FILES } from "../../jobs/state/state-files.js";
import { removeEmptyFolders } from "../../storage/io/file-system.js";
import { namesIn } from "../../storage/io/read.js";
import { removeFile } from "../../storage/io/write.js";
import { clearJob } from "./resume.js";

/** Removes all that we wrote there, and releases the lock. */
export async function discardPartial(lock: JobLock): Promise<void> {
  const { paths } = lock;
  // The job goes first and in one step. With the job but without its records, the next run would fuse everything again.
  await lock.writeState(FILES.packed, {});
  await removeFile(statePath(paths, FILES.job));
  try {
    await clearJob(paths);
    for (const name of [FILES.failure, FILES.owned]) await removeFile(statePath(paths, name));
  } catch {
    // The output is whole, and the next run on it tries again. NFS keeps a folder with an open file, such as a job's log.
  }
  await lock.release();
  removeEmptyFolders(paths.state);
  removeEmptyFolders(paths.output);
}

/** Ends a removal that a kill cut short. The output is whole either way, so this never fails. */
export async function discardLeftovers(paths: JobPaths): Promise<void> {
  const lock = new JobLock(paths, { maxMemoryBytes: 0 });
  try {
    if ((await namesIn(paths.state)).length === 0) return;
    await lock.acquire();
    if (!(await namesIn(paths.state)).includes(FILES.job)) await discardPartial(lock);
    await lock.release();
  } catch {
    await lock.release().catch(() => {});
  }
}
