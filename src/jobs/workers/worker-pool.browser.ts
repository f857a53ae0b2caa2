// The only threads of a page are its fetchers, so tasks run where they are asked for.
export { withoutThreads as startWorkers } from "./without-threads.js";
