// The standard AWS settings, with the precedence that the AWS command line gives them. The makers' packages read the
// files and run the credential chain. They take a thread 65 ms and 8 MiB, so keys in the environment do without them.

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { messageOf } from "../../base/errors.js";
import type { S3Place } from "../store/location.js";
import { proxyFor } from "./proxy.js";
import { RequestFailure } from "./request.js";
import { parseEndpoint, type Settings } from "./s3-settings.js";
import type { Credentials } from "./signature.js";

type Profile = Readonly<Record<string, string | undefined>>;

const CREDENTIALS_ADVICE = "Renew or correct your AWS credentials, or pass --anonymous for a public bucket.";

function profileName(): string | undefined {
  return process.env.AWS_PROFILE || process.env.AWS_DEFAULT_PROFILE || undefined;
}

async function readProfile(): Promise<Profile> {
  const files = [
    process.env.AWS_CONFIG_FILE || join(homedir(), ".aws", "config"),
    process.env.AWS_SHARED_CREDENTIALS_FILE || join(homedir(), ".aws", "credentials"),
  ];
  if (!files.some((file) => file.startsWith("~") || existsSync(file))) return {};
  const { parseKnownFiles } = await import("@smithy/core/config");
  const sections = await parseKnownFiles({ ignoreCache: true });
  const profile = sections[profileName() ?? "default"] ?? {};
  const forS3 = sections[`services.${profile.services}`]?.["s3.endpoint_url"];
  return { ...profile, endpoint_url: forS3 ?? profile["s3.endpoint_url"] ?? profile.endpoint_url };
}

/** Amazon's S3 servers. Other names under amazonaws.com belong to its customers. */
const AMAZON_S3 =
  /^https:\/\/([\w.-]+\.)?s3(-fips|-accelerate)?(\.dualstack)?([.-][a-z]{2}(-[a-z]+)+-\d+)?\.amazonaws\.com(\.cn)?$/;

export async function settingsFor(place: S3Place): Promise<Settings> {
  const { env } = process;
  const profile = await readProfile();
  const isIgnored = (env.AWS_IGNORE_CONFIGURED_ENDPOINT_URLS ?? profile.ignore_configured_endpoint_urls) === "true";
  const configured = isIgnored ? undefined : env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || profile.endpoint_url;
  const [named, own] = [place.endpoint, configured].map((text) => (text ? parseEndpoint(text) : undefined));
  const style = profile["s3.addressing_style"];
  return {
    endpoint: named ?? own,
    isTrusted: !named || named.origin === own?.origin || AMAZON_S3.test(named.origin),
    region: place.region || env.AWS_REGION || env.AWS_DEFAULT_REGION || profile.region || "us-east-1",
    isVirtual: style === "virtual" || style === "path" ? style === "virtual" : undefined,
  };
}

type Provider = () => Promise<Credentials | undefined>;

/** The chain remembers credentials, and renews them before they expire. That there are none is remembered here. */
async function startChain(): Promise<Provider> {
  const { defaultProvider } = await import("@aws-sdk/credential-provider-node");
  const profile = profileName();
  const httpsAgent = (await proxyFor(new URL("https://sts.amazonaws.com")))?.agent;
  const clientConfig = httpsAgent && { requestHandler: { httpsAgent } };
  // Without `ignoreCache`, a credentials file that was refreshed would never be read again.
  const provide = defaultProvider({ profile, ignoreCache: true, clientConfig });
  let wasFound = false;
  let isEmpty = false;
  return async () => {
    try {
      const credentials = isEmpty ? undefined : await provide();
      wasFound ||= credentials !== undefined;
      return credentials;
    } catch (error) {
      const isExhausted = /from any providers/.test(messageOf(error));
      isEmpty = isExhausted && !wasFound && profile === undefined;
      if (isEmpty) return undefined;
      // The message of a failed credential_process quotes its command and its output.
      const cause = /credential_process|Command failed/.test(messageOf(error))
        ? "its process failed"
        : messageOf(error);
      const whose = profile === undefined ? "" : ` for the profile ${profile}`;
      throw new RequestFailure(`no AWS credentials${whose}: ${cause}`, CREDENTIALS_ADVICE, wasFound);
    }
  };
}

let chain: { readonly key: string; readonly provider: Promise<Provider> } | undefined;

/** Returns undefined if no credentials are set up. Public buckets can then still be read. */
export async function findCredentials(): Promise<Credentials | undefined> {
  const { AWS_ACCESS_KEY_ID: id, AWS_SECRET_ACCESS_KEY: secret, AWS_SESSION_TOKEN: token } = process.env;
  if (id && secret) return { accessKeyId: id.trim(), secretAccessKey: secret.trim(), sessionToken: token?.trim() };
  const key = environmentKey();
  if (chain?.key !== key) chain = { key, provider: startChain() };
  return (await chain.provider)();
}

/** Makes the next request look for credentials anew. */
export function forgetCredentials(): void {
  chain = undefined;
}

const VARIABLES = [
  "AWS_PROFILE",
  "AWS_CONFIG_FILE",
  "AWS_SHARED_CREDENTIALS_FILE",
  "AWS_REGION",
  "AWS_ENDPOINT_URL",
  "AWS_ENDPOINT_URL_S3",
];

/** Returns a text that changes when a program that uses the library changes its AWS settings between two calls. */
export function environmentKey(): string {
  return VARIABLES.map((name) => process.env[name]).join("\n");
}
