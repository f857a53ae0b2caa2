import { codeOf, FuseError, messageOf } from "../../base/errors.js";
import { environmentVariable } from "../../runtime/process.js";
import {
  type Consumer,
  type Endpoint,
  NETWORK_ADVICE,
  type Request,
  RequestFailure,
  timeoutSeconds,
  transient,
} from "./request.js";

/** Where one request in ten fails, ten in a row do so once in 10^10. Their pauses add up to about 20 s. */
const DEFAULT_ATTEMPTS = 10;
/** A server that was never reached is more likely misspelt than down. */
const UNREACHED_ATTEMPTS = 3;
const FIRST_PAUSE_MS = 50;
const MAX_PAUSE_MS = 20_000;
/** No attempt starts once a request has taken as long as this many time-outs, pauses aside. */
const MAX_TIMEOUTS = 4;

const UNREACHED = /^(?:ECONNREFUSED|ENOTFOUND|EHOSTUNREACH|ENETUNREACH)$/;
const BROKEN = /^(?:ECONN|EPIPE|ETIMEDOUT|EAI_AGAIN|ENETDOWN|EADDRNOTAVAIL|HPE_|Z_BUF|ERR_STREAM_|ERR_SSL_DECRYPTION)/;

function failureOf(error: unknown): RequestFailure | undefined {
  if (error instanceof RequestFailure) return error;
  const code = error instanceof FuseError ? undefined : codeOf(error);
  if (code === undefined || code === "ENOMEM") return undefined;
  const problem = messageOf(error) || code;
  if (UNREACHED.test(code))
    return new RequestFailure(problem, "Check the address, and that the server is running.", true);
  if (BROKEN.test(code)) return transient(`the connection broke: ${problem}`);
  const isCertificate = /CERT|SIGNATURE/.test(code);
  return new RequestFailure(
    problem,
    isCertificate ? "If you trust it, name it in NODE_EXTRA_CA_CERTS." : NETWORK_ADVICE,
  );
}

function failure({ method, location }: Request, refusal: RequestFailure, attempts: number, cause: unknown): FuseError {
  const [code, verb] =
    method === "GET" || method === "HEAD" ? (["READ_FAILED", "read"] as const) : (["WRITE_FAILED", "written"] as const);
  const problem = attempts > 1 ? `${refusal.message}, after ${attempts} attempts` : refusal.message;
  return new FuseError(code, `${location}: cannot be ${verb} (${problem}). ${refusal.advice}`, cause);
}

function mostAttempts(): number {
  const asked = Number(environmentVariable("AWS_MAX_ATTEMPTS"));
  return Number.isInteger(asked) && asked > 0 ? asked : DEFAULT_ATTEMPTS;
}

/** Repeats a request, the reading of its body included, while it fails in a way that may pass. */
export function withRetries(store: Endpoint): Endpoint {
  let wasReached = false;
  return {
    async send<T>(request: Request, consume: Consumer<T>): Promise<T | undefined> {
      let spentMs = 0;
      for (let attempt = 1; ; attempt++) {
        const started = performance.now();
        try {
          const result = await store.send(request, consume);
          wasReached = true;
          return result;
        } catch (error) {
          const refusal = failureOf(error);
          if (!refusal) throw error;
          spentMs += performance.now() - started;
          const isUnknown = !wasReached && UNREACHED.test(codeOf(error) ?? "");
          const isSpent =
            attempt >= Math.min(mostAttempts(), isUnknown ? UNREACHED_ATTEMPTS : Infinity) ||
            (attempt > 1 && spentMs >= MAX_TIMEOUTS * 1000 * timeoutSeconds());
          if (!refusal.isTransient || isSpent) throw failure(request, refusal, attempt, error);
          // The jitter keeps the parts of a job that were throttled together from returning together.
          const backoffMs = FIRST_PAUSE_MS * 2 ** (attempt - 1) * (0.5 + Math.random() / 2);
          const pauseMs = Math.min(MAX_PAUSE_MS, Math.max(refusal.pauseMs, backoffMs));
          await new Promise((resolve) => setTimeout(resolve, pauseMs));
        }
      }
    },
  };
}
