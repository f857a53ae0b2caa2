import { once } from "node:events";
import { formatBytes, formatCount } from "../base/format.js";
import { startViewer } from "../viewer/viewer.js";
import { jobOptions } from "./flags.js";
import type { ParsedCommand } from "./parse.js";
import { Reporter } from "./reporter.js";
import { catchInterrupt } from "./signals.js";

/** Serves until a signal comes. The URL alone goes to standard output, for scripts. */
export async function runViewer({ path, flags }: ParsedCommand, signal: AbortSignal): Promise<number> {
  const reporter = new Reporter({ flags }, signal);
  const valuesOf = (flag: string): string[] => [flags[flag] ?? []].flat() as string[];
  const viewer = await startViewer(
    {
      ...jobOptions(flags),
      input: path,
      port: valuesOf("port").at(-1),
      host: valuesOf("host").at(-1),
      cors: valuesOf("cors"),
      token: valuesOf("token").at(-1),
    },
    reporter,
  );
  catchInterrupt();
  const { url, zarrUrl, threads, limitBytes } = viewer;
  reporter.notice(
    `Serving ${viewer.path} with ${formatCount(threads, "fetcher thread")} and at most ${formatBytes(limitBytes)}.`,
  );
  process.stdout.write(`${flags.json ? JSON.stringify({ url, zarrUrl, threads, limitBytes }) : url}\n`);
  reporter.notice(`Open that in a browser. Other viewers can open ${zarrUrl}\nCtrl-C stops the server.`);
  if (!viewer.isLocal) reporter.warn("the data travels unencrypted, and whoever learns the URL can read it.");
  if (!signal.aborted) await once(signal, "abort");
  await viewer.close();
  return 0;
}
