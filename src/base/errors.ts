export type ErrorCode =
  | "BAD_OPTION"
  | "BAD_INPUT"
  | "MISSING_INPUT"
  | "UNSUPPORTED"
  | "CORRUPT_DATA"
  | "READ_FAILED"
  | "WRITE_FAILED"
  | "OUTPUT_EXISTS"
  | "OUTPUT_BUSY"
  | "JOB_CHANGED"
  | "BAD_STATE"
  | "PARTS_MISSING"
  | "REGISTRATION_FAILED"
  | "SUBMIT_FAILED"
  | "OUT_OF_MEMORY"
  | "THREAD_DIED"
  | "CLOSED"
  | "INTERNAL";

/** Takes the password, the query and a bucket's settings off each URL in a text. */
function withPlainUrls(text: string): string {
  return text
    .replace(/\b((?:s3|https?):\/\/)[^\s/?#@:[;]*:(?!\d+(?:[/?#]|\s|$))\S*@/gi, "$1")
    .replace(/\b((?:s3|https?):\/\/)[^\s/?#]*@/gi, "$1")
    .replace(/\b(https?:\/\/[^\s?]*)\?\S*?(?=[:,.")]*(?:\s|$))/gi, "$1")
    .replace(/\b(s3:\/\/[^\s/;]*)(?:;(?:anonymous|(?:endpoint|region)=[\w%.-]*))+/gi, "$1");
}

/** Every failure that a user can act on. The message names the file, the cause and the way out. */
export class FuseError extends Error {
  override readonly name = "FuseError";
  readonly code: ErrorCode;
  /** True if a job was refused before it wrote or removed anything. */
  refused = false;

  constructor(code: ErrorCode, message: string, cause?: unknown) {
    super(withPlainUrls(message), { cause });
    this.code = code;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Returns the `code` of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === "string" ? code : undefined;
}

const FAILED_ALLOCATION = /allocation failed|failed to allocate|could not allocate|out of memory|unable to grow/i;

export function isOutOfMemory(error: unknown): boolean {
  return codeOf(error) === "ENOMEM" || (!(error instanceof FuseError) && FAILED_ALLOCATION.test(messageOf(error)));
}

export function toFuseError(error: unknown): FuseError {
  if (error instanceof FuseError) return error;
  if (isOutOfMemory(error)) {
    const advice =
      "Lower --max-memory to what is really free, and lift any limit on virtual memory (ulimit -v). Under one, a program that uses the library needs node --disable-wasm-trap-handler.";
    return new FuseError("OUT_OF_MEMORY", `the system refused memory (${messageOf(error)}). ${advice}`, error);
  }
  return new FuseError("INTERNAL", `unexpected failure: ${messageOf(error)}. Please report this as a bug.`, error);
}

/** An error on its way to another thread: structured cloning would drop its code. */
export interface PackedError {
  readonly code: ErrorCode;
  readonly message: string;
  readonly cause?: { readonly message: string; readonly code?: string; readonly stack?: string };
}

export function packError(error: unknown): PackedError {
  const { code, message, cause } = toFuseError(error);
  if (!(cause instanceof Error)) return { code, message };
  return { code, message, cause: { message: cause.message, code: codeOf(cause), stack: cause.stack } };
}

export function unpackError({ code, message, cause }: PackedError): FuseError {
  return new FuseError(code, message, cause && Object.assign(new Error(cause.message), cause));
}

export function badOption(message: string): FuseError {
  return new FuseError("BAD_OPTION", message);
}
