import { FuseError } from "../../base/errors.js";
import { endpointUrl } from "../store/location.js";

export interface Settings {
  /** It is undefined for Amazon's own servers. */
  readonly endpoint: URL | undefined;
  /** Whether the server may get the user's credentials. One that only a dataset names may not. */
  readonly isTrusted: boolean;
  readonly region: string;
  /** Whether the bucket goes into the host's name. Undefined leaves it to the endpoint and the name. */
  readonly isVirtual: boolean | undefined;
}

export function parseEndpoint(text: string): URL {
  const whole = endpointUrl(text);
  if (/^https?:/i.test(whole) && URL.canParse(whole)) return new URL(whole);
  throw new FuseError("BAD_OPTION", `the S3 endpoint ${whole} is no http(s) URL. Correct it, or AWS_ENDPOINT_URL.`);
}
