import type { Port, Thread } from "./ports.js";

const NAME = "volfuse fetcher ";

const ownName = globalThis.self?.name ?? "";

export const threadId: number = ownName.startsWith(NAME) ? Number(ownName.slice(NAME.length)) : 0;

let startedThreads = 0;
let program: Promise<string> | undefined;

/** Bundlers do not agree on how a package names the file of a worker, so the program comes as a text. */
async function programUrl(): Promise<string> {
  const { default: source } = await import("volfuse:fetcher-source");
  return URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
}

export function startFetcherThread<Sent, Received>(): Thread<Sent, Received> {
  const id = ++startedThreads;
  program ??= programUrl();
  const started = program.then((url) => new Worker(url, { name: NAME + id }));
  const withWorker = (use: (worker: Worker) => void): void => void started.then(use, () => {});
  const failed = new Promise<unknown>((resolve) => {
    const end = (worker: Worker, { message }: ErrorEvent): void => {
      worker.terminate();
      resolve(message ?? "the browser does not start it; a Content-Security-Policy must allow worker-src blob:");
    };
    started.then((worker) => worker.addEventListener("error", (event) => end(worker, event)), resolve);
  });
  return {
    id,
    post: (message, transfer = []) => withWorker((worker) => worker.postMessage(message, transfer)),
    listen: (listener) => withWorker((worker) => worker.addEventListener("message", ({ data }) => listener(data))),
    keepAlive: () => {},
    onExit: (listener) => void failed.then(listener),
    terminate: () => withWorker((worker) => worker.terminate()),
  };
}

export function portToParent<Sent, Received>(): Port<Sent, Received> {
  return {
    post: (message, transfer = []) => postMessage(message, { transfer }),
    listen: (listener) => addEventListener("message", ({ data }) => listener(data)),
  };
}
