import { JobLock } from "../../jobs/state/lock.js";
import { STATE_FOLDER } from "../../jobs/state/paths.js";
import { removeEmptyFolders } from "../../storage/io/file-system.js";
import { joinLocation } from "../../storage/store/location.js";

/** Runs `action` while no other process does so for this work folder. The lock also names temporary files. */
export async function withLock(
  workFolder: string,
  signal: AbortSignal | undefined,
  action: (lock: JobLock) => Promise<void>,
): Promise<void> {
  const key = `${STATE_FOLDER}/lock`;
  const lock = new JobLock({ output: workFolder, state: joinLocation(workFolder, key) }, { maxMemoryBytes: 0 });
  try {
    await lock.acquire(signal, { isNeedless: async () => false });
    await action(lock);
  } finally {
    await lock.release();
    removeEmptyFolders(workFolder, key);
  }
}
