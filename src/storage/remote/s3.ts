import { KIB } from "../../base/format.js";
import { sha256 } from "../../runtime/bytes.js";
import { type S3Place, s3PlaceOf } from "../store/location.js";
import { findCredentials, forgetCredentials, settingsFor } from "./aws-settings.js";
import { textOf } from "./body.js";
import {
  busyFailure,
  type Consumer,
  type Endpoint,
  type Reply,
  type Request,
  RequestFailure,
  transient,
} from "./request.js";
import type { Settings } from "./s3-settings.js";
import { textIn } from "./s3-xml.js";
import { escapeKey, queryText, sign } from "./signature.js";
import { exchange } from "./transport.js";

const MAX_ERROR_BYTES = 64 * KIB;
const ABSENT = ["NoSuchKey", "NoSuchUpload"];
const PASSING = /^(?:RequestTimeout|SlowDown|Throttl|IncompleteBody|BadDigest|XAmzContentSHA256|OperationAborted)/;
const STALE_CREDENTIALS = /^(?:ExpiredToken|TokenRefreshRequired|InvalidToken|InvalidAccessKeyId)/;
const BAD_CREDENTIALS = /^(?:ExpiredToken|InvalidToken|InvalidAccessKeyId|SignatureDoesNotMatch)/;
const REGION = /^[\w-]+$/;

/** The server, and the path of the bucket on it. */
export function bucketAddress(bucket: string, { endpoint, region, isVirtual }: Settings): [URL, string] {
  const amazon = `https://s3.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
  const server = new URL(endpoint ?? amazon);
  const base = server.pathname.replace(/\/$/, "");
  // A dot in the name would fail the check of Amazon's certificate.
  if (!(isVirtual ?? (!endpoint && /^[a-z\d][a-z\d-]+[a-z\d]$/.test(bucket)))) return [server, `${base}/${bucket}`];
  server.hostname = `${bucket}.${server.hostname}`;
  return [server, base];
}

function adviceFor(status: number, code: string, place: S3Place, isSigned: boolean): string {
  if (code === "NoSuchBucket") return "Check the bucket's name, and AWS_ENDPOINT_URL if it is not Amazon's.";
  if (BAD_CREDENTIALS.test(code)) return "Renew or correct your AWS credentials; a public bucket needs --anonymous.";
  if (code === "InvalidObjectState") return "Restore it from the archive first.";
  if (status !== 401 && status !== 403) return "Check the location, AWS_REGION and AWS_ENDPOINT_URL.";
  if (isSigned) return "Check your permissions, s3:ListBucket included; a public bucket may need --anonymous.";
  if (place.anonymous) return "It is not public: leave out --anonymous, and give AWS credentials.";
  return "No AWS credentials were found: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.";
}

/** One bucket. It learns its region and the server's time from the first errors. */
class Bucket implements Endpoint {
  readonly #place: S3Place;
  #settings: Settings | undefined;
  #clockOffsetMs = 0;

  constructor(place: S3Place) {
    this.#place = place;
  }

  async send<T>(request: Request, consume: Consumer<T>, corrections = 0): Promise<T | undefined> {
    const { method, body } = request;
    const { bucket, anonymous } = this.#place;
    const settings = this.#settings ?? (await settingsFor(this.#place));
    this.#settings ??= settings;
    if (!/^[\w.:-]+$/.test(bucket) || !REGION.test(settings.region)) {
      throw new RequestFailure(
        "the name of its bucket or region is invalid",
        "Give s3://BUCKET/KEY, and check AWS_REGION.",
      );
    }
    const [server, root] = bucketAddress(bucket, settings);
    const path = request.isOnBucket ? root || "/" : `${root}/${escapeKey(s3PlaceOf(request.location).key)}`;
    const query = queryText(request.query ?? {});
    const credentials = anonymous || !settings.isTrusted ? undefined : await findCredentials();
    let headers: Record<string, string> = { ...request.headers, host: server.host };
    if (credentials) {
      // TLS already guards the body, and hashing it would cost as much as compressing it.
      const payloadHash = body && server.protocol === "https:" ? "UNSIGNED-PAYLOAD" : sha256(body?.pieces() ?? []);
      const now = new Date(Date.now() + this.#clockOffsetMs);
      headers = sign({ method, path, query, headers, payloadHash }, credentials, settings.region, now);
    }
    const target = { server, path: query ? `${path}?${query}` : path };
    const outcome = await exchange(method, target, headers, body, async (reply) => {
      const { statusCode: status = 0 } = reply;
      if (status < 300 || status === 416) return { result: await consume(reply) };
      const xml = await textOf(reply, MAX_ERROR_BYTES);
      const code = textIn(xml, "Code") ?? "";
      if (status === 404 && ABSENT.includes(code)) return { result: undefined };
      if (corrections < 2 && this.#learnFrom(reply, xml, code, settings)) return undefined;
      // A role's credentials may have been missed because the metadata service was busy.
      if (!credentials && !anonymous && status === 403) forgetCredentials();
      // The server's own message is left out: it may quote the key's id, the token or the signature.
      const problem = `HTTP ${status} ${/^[\w.]{1,64}$/.test(code) ? code : reply.statusMessage}`;
      if (PASSING.test(code) || status === 307) throw busyFailure(reply, problem) ?? transient(problem);
      const advice =
        !settings.isTrusted && !anonymous && (status === 401 || status === 403)
          ? `Only the dataset names this server, so it got no credentials. If you trust it, set AWS_ENDPOINT_URL=${server.origin}`
          : adviceFor(status, code, this.#place, !!credentials);
      const failure = new RequestFailure(problem, advice);
      failure.isDenial = status === 403 && code === "AccessDenied";
      throw busyFailure(reply, problem) ?? failure;
    });
    return outcome ? outcome.result : this.send(request, consume, corrections + 1);
  }

  /** Learns from an error how to do better, and returns whether it has. */
  #learnFrom({ headers }: Reply, xml: string, code: string, used: Settings): boolean {
    const region = String(headers["x-amz-bucket-region"] ?? textIn(xml, "Region") ?? "");
    if (REGION.test(region) && region !== used.region) this.#settings = { ...used, region };
    else if (code === "RequestTimeTooSkewed") this.#clockOffsetMs = Date.parse(headers.date ?? "") - Date.now() || 0;
    // The credentials may have been replaced since they were read.
    else if (STALE_CREDENTIALS.test(code)) forgetCredentials();
    else return false;
    return true;
  }
}

export function s3Endpoint(place: S3Place): Endpoint {
  return new Bucket(place);
}
