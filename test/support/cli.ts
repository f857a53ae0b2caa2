import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

export const COMMAND = fileURLToPath(new URL("../../.test-build/cli/main.js", import.meta.url));

export interface Outcome {
  /** Null when a signal ended the process. */
  readonly status: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

/** Runs the built command to its end. */
export function runCli(
  args: readonly (string | number)[],
  { cwd, env }: { cwd?: string; env?: Record<string, string> } = {},
): Outcome {
  const { status, stdout, stderr, error } = spawnSync(process.execPath, [COMMAND, ...args.map(String)], {
    cwd,
    env: { ...process.env, ...env },
    encoding: "utf8",
    timeout: 110_000,
  });
  if (error) throw error;
  return { status, stdout, stderr };
}
