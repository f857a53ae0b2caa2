import { FuseError, toFuseError } from "../base/errors.js";

/** Marks the failure of a step that has written nothing. */
export function markNothingWritten<T>(signal: AbortSignal | undefined, step: () => Promise<T>): Promise<T> {
  return step().catch((error: unknown) => {
    throw explain(error, signal, (refusal) => Object.assign(refusal, { refused: true }));
  });
}

/** Adds to the failure of a job that has begun how it can be continued. */
export function withResumeHint(error: unknown, signal: AbortSignal | undefined, overwrite = false): unknown {
  const advice = `What is done is kept: run the same command again${overwrite ? ", without --overwrite," : ""} to continue.`;
  return explain(error, signal, ({ code, message, cause }) => new FuseError(code, `${message} ${advice}`, cause));
}

/** An abort passes as it is; anything else becomes a FuseError. */
function explain(error: unknown, signal: AbortSignal | undefined, amend: (error: FuseError) => FuseError): unknown {
  return signal?.aborted && error === signal.reason ? error : amend(toFuseError(error));
}
