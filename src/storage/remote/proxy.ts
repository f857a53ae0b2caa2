// The proxy that HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY choose for a server.

import type { Agent, AgentOptions, ClientRequest } from "node:http";
import { getProxyForUrl } from "proxy-from-env";
import { RequestFailure } from "./request.js";

export interface Proxy {
  /** Its host and port. Its password never goes into a message. */
  readonly host: string;
  readonly agent: Agent;
}

const ADVICE = "Check HTTPS_PROXY and HTTP_PROXY, or name the server in NO_PROXY.";
const proxies = new Map<string, Promise<Proxy>>();

async function createProxy(text: string, protocol: string, options?: AgentOptions): Promise<Proxy> {
  if (!/^https?:/i.test(text) || !URL.canParse(text)) throw new RequestFailure("the proxy is no http(s) URL", ADVICE);
  const url = new URL(text);
  const agent =
    protocol === "http:"
      ? new (await import("http-proxy-agent")).HttpProxyAgent(url, options)
      : new (await import("https-proxy-agent")).HttpsProxyAgent(url, options);
  return { host: url.host, agent };
}

/** Returns undefined if the server is to be asked directly. */
export async function proxyFor({ origin, protocol }: URL, options?: AgentOptions): Promise<Proxy | undefined> {
  const text = getProxyForUrl(origin);
  if (!text) return undefined;
  const key = `${protocol} ${text} ${options?.timeout}`;
  const proxy = proxies.get(key) ?? createProxy(text, protocol, options);
  proxies.set(key, proxy);
  return proxy;
}

/** Reports a proxy that cannot be reached, refuses or stays silent, so that the server is not blamed for it. */
export function watchProxy(
  request: ClientRequest,
  { host }: Proxy,
  seconds: number,
  fail: (error: Error) => void,
): void {
  const refuse = (problem: string, isTransient: boolean): void =>
    fail(new RequestFailure(`the proxy ${host} ${problem}`, ADVICE, isTransient));
  const silence = setTimeout(() => refuse(`was silent for ${seconds} s`, true), 1000 * seconds).unref();
  request.once("socket", () => clearTimeout(silence));
  // Only a tunnel has a status of its own.
  request.once("proxyConnect", ({ statusCode = 200 }: { statusCode?: number }) => {
    if (statusCode !== 200) refuse(`answered HTTP ${statusCode}`, statusCode >= 500);
  });
  request.once("response", ({ statusCode }) => statusCode === 407 && refuse("answered HTTP 407", false));
  request.once("error", (error: NodeJS.ErrnoException) => {
    if (error.syscall === "connect" || error.syscall === "getaddrinfo")
      refuse(`cannot be reached: ${error.code}`, false);
  });
}
