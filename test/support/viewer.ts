import { spawn } from "node:child_process";
import { once } from "node:events";
import { type IncomingHttpHeaders, type IncomingMessage, request } from "node:http";
import { buffer, text } from "node:stream/consumers";
import { afterAll } from "vitest";
import { COMMAND } from "./cli.js";

export interface Served {
  readonly url: string;
  readonly pid: number;
  /** Interrupts it, and resolves to its exit status and its messages. */
  stop(): Promise<{ status: number | null; stderr: string }>;
}

/** Call at the top of a test file. Returns a starter of `fuse view` on loopback; all are stopped after the file's tests. */
export function viewers(): (...args: string[]) => Promise<Served> {
  const stops: Served["stop"][] = [];
  afterAll(() => Promise.all(stops.map((stop) => stop())));
  return async (...args) => {
    const child = spawn(process.execPath, [COMMAND, "view", "--port", "0", ...args]);
    const ended = Promise.all([once(child, "exit"), text(child.stderr)]).then(([[status], stderr]) => ({
      status,
      stderr,
    }));
    const stop: Served["stop"] = () => {
      child.kill("SIGINT");
      return ended;
    };
    stops.push(stop);
    const [line] = await Promise.race([
      once(child.stdout, "data"),
      ended.then(({ stderr }) => Promise.reject(new Error(stderr))),
    ]);
    return { url: String(line).trim(), pid: child.pid ?? 0, stop };
  };
}

/** A request for a path below the URL. The path and the headers go out exactly as given. */
export async function ask(
  url: string,
  path: string,
  headers: Record<string, string> = {},
  method = "GET",
): Promise<{ status?: number; headers: IncomingHttpHeaders; body: Buffer }> {
  const [response] = (await once(
    request(url, { path: new URL(url).pathname.slice(0, -1) + path, headers, method, agent: false }).end(),
    "response",
  )) as [IncomingMessage];
  return { status: response.statusCode, headers: response.headers, body: await buffer(response) };
}
