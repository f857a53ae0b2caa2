// A page has no AWS settings and no credentials, so it reads public buckets only.

import type { S3Place } from "../store/location.js";
import { parseEndpoint, type Settings } from "./s3-settings.js";
import type { Credentials } from "./signature.js";

export async function settingsFor({ bucket, endpoint, region }: S3Place): Promise<Settings> {
  // A browser cannot follow Amazon's redirect to the region of a bucket, but the bucket's global name leads there.
  const isGlobal = !endpoint && !region && !bucket.includes(".");
  const server = isGlobal ? "s3.amazonaws.com" : endpoint;
  return {
    endpoint: server ? parseEndpoint(server) : undefined,
    isTrusted: true,
    region: region ?? "us-east-1",
    isVirtual: isGlobal || undefined,
  };
}

export async function findCredentials(): Promise<Credentials | undefined> {
  return undefined;
}

export function forgetCredentials(): void {}

export function environmentKey(): string {
  return "";
}
