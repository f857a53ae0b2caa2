// The page's requests. Each answer says which start of the server it comes from, so that two are never mixed.

import type { Info } from "../protocol.js";

const CHECK_MS = 1500;
/** A server that takes longer to say that it is there is taken to hang. */
const CHECK_TIMEOUT_MS = 5000;
const NO_ANSWER = "The server does not answer. Is `fuse view` still running?";
const OTHER_ADDRESS =
  "This page is out of date: the server has been started anew, at another address. Open the one that it printed. With --token the address stays.";

async function request(url: string, signal?: AbortSignal): Promise<Response> {
  const response = await fetch(url, { signal }).catch((cause: unknown) => {
    throw new Error(NO_ANSWER, { cause });
  });
  if (response.status === 404 && !response.headers.has("Volfuse-Run")) throw new Error(OTHER_ADDRESS);
  return response;
}

async function accepted(response: Response): Promise<Response> {
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export async function downloadInfo(): Promise<Info> {
  return (await accepted(await request("api/info"))).json();
}

export class Server {
  /** Why the last check has failed. */
  problem: string | undefined;
  readonly #run: string;
  readonly #onRestart: () => void;

  constructor({ run }: Info, onRestart: () => void) {
    this.#run = run;
    this.#onRestart = onRestart;
  }

  async download(url: string, signal?: AbortSignal): Promise<ArrayBuffer> {
    const response = await request(url, signal);
    if ((response.headers.get("Volfuse-Run") ?? this.#run) === this.#run)
      return (await accepted(response)).arrayBuffer();
    this.#onRestart();
    throw new Error("The server has been started anew, so the page is loading again.");
  }

  /** Checks on the server whenever `isIdle`, and calls `onChange` when it has gone or come back. */
  async watch(isIdle: () => boolean, onChange: () => void): Promise<never> {
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, CHECK_MS));
      if (document.hidden || !isIdle()) continue;
      const before = this.problem;
      this.problem = await this.download("api/run", AbortSignal.timeout(CHECK_TIMEOUT_MS)).then(
        () => undefined,
        (error: Error) => error.message,
      );
      if (this.problem !== before) onChange();
    }
  }
}
