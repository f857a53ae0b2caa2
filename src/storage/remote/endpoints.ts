import { FuseError } from "../../base/errors.js";
import { lruCache, remember } from "../../base/lru-cache.js";
import { withAccessSettings } from "../store/access.js";
import { isGivenStore, isHttp, isS3, joinLocation, s3PlaceOf } from "../store/location.js";
import { environmentKey } from "./aws-settings.js";
import { givenStoreEndpoint } from "./given-store.js";
import { httpEndpoint } from "./http.js";
import type { Consumer, Endpoint, Request } from "./request.js";
import { withRetries } from "./retries.js";

const stores = lruCache<string, Promise<Endpoint>>(256);

async function createStore(location: string): Promise<Endpoint> {
  if (isHttp(location)) return withRetries(httpEndpoint());
  if (isGivenStore(location)) return withRetries(givenStoreEndpoint);
  if (isS3(location)) return withRetries((await import("./s3.js")).s3Endpoint(s3PlaceOf(location)));
  const advice = "Give a path, or an s3://, http:// or https:// URL; other clouds serve S3 at an AWS_ENDPOINT_URL.";
  throw new FuseError("UNSUPPORTED", `${location}: this kind of URL is not supported. ${advice}`);
}

/** Sends a request to the store of its location. */
export async function send<T>(request: Request, consume: Consumer<T>): Promise<T | undefined> {
  const location = ["GET", "HEAD"].includes(request.method)
    ? withAccessSettings(joinLocation(request.location))
    : joinLocation(request.location);
  const key = `${location.split("/", 3).join("/")}\n${environmentKey()}`;
  const store = await (stores.get(key) ?? remember(stores, key, createStore(location)));
  return store.send({ ...request, location }, consume);
}
