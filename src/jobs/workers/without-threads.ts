import { sharedCache } from "../../loader/fetch/fetchers.js";
import { importBuilt } from "../../runtime/built-files.js";
import { nextTurn } from "../../runtime/turns.js";
import type { StartWorkers, TaskFunction, WorkerProgram } from "./protocol.js";

/** Runs a program's tasks one after the other on the calling thread. */
export const withoutThreads: StartWorkers = ({ program, init }, sharedProgress) => {
  let perform: Promise<TaskFunction<unknown, unknown>> | undefined;
  return {
    async run(task) {
      perform ??= importBuilt(program).then((module) => (module as WorkerProgram).start(init));
      await nextTurn();
      return (await perform)(task, { cache: sharedCache().memory, aheadBytes: 0, sharedProgress });
    },
    close: async () => {},
  };
};
