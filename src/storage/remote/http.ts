import { unescaped } from "../store/location.js";
import { secretsFor, withoutSecrets } from "../store/secrets.js";
import { busyFailure, type Consumer, type Endpoint, type Reply, type Request, RequestFailure } from "./request.js";
import { exchange } from "./transport.js";

const MAX_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];
const CHECK_ADDRESS = "Check the address.";

function failureOf(reply: Reply): RequestFailure {
  const problem = `HTTP ${reply.statusCode} ${reply.statusMessage ?? ""}`.trim();
  const isDenied = reply.statusCode === 401 || reply.statusCode === 403;
  const failure = new RequestFailure(problem, isDenied ? "Check the password or token in the URL." : CHECK_ADDRESS);
  failure.isDenial = reply.statusCode === 403;
  return busyFailure(reply, problem) ?? failure;
}

function parse(text: string, base?: URL): URL {
  const url = URL.canParse(text, base?.href) ? new URL(text, base) : undefined;
  if (url?.protocol === "https:" || (url?.protocol === "http:" && base?.protocol !== "https:")) return url;
  throw new RequestFailure(
    base ? "it redirects to an address that is invalid or less safe" : "it is no URL",
    CHECK_ADDRESS,
  );
}

/** Reads from a web server. */
export function httpEndpoint(): Endpoint {
  return {
    async send<T>({ method, location, headers }: Request, consume: Consumer<T>): Promise<T | undefined> {
      const bare = withoutSecrets(location);
      const { login, query } = secretsFor(bare);
      const first = parse(`${bare.replace(/%(?![\da-f]{2})/gi, "%25")}${query ? `?${query}` : ""}`);
      const basic = login && Buffer.from(unescaped(login.includes(":") ? login : `${login}:`)).toString("base64");
      const visit = async (url: URL, redirects: number): Promise<T | undefined> => {
        // A password goes to the server that it was given for, and to no other.
        const all = { ...headers, ...(basic && url.origin === first.origin && { authorization: `Basic ${basic}` }) };
        const target = { server: url, path: url.pathname + url.search };
        const outcome = await exchange(method, target, all, undefined, async (reply) => {
          const { statusCode = 0 } = reply;
          if (REDIRECTS.includes(statusCode) && reply.headers.location) {
            const next = parse(reply.headers.location, url);
            if (next.pathname !== `${url.pathname}/`) return next;
          } else if (statusCode === 404) return { result: undefined };
          else if (![200, 206, 416].includes(statusCode)) throw failureOf(reply);
          return { result: await consume(reply) };
        });
        if (!(outcome instanceof URL)) return outcome.result;
        if (redirects === MAX_REDIRECTS) throw new RequestFailure("it redirects without end", CHECK_ADDRESS);
        return visit(outcome, redirects + 1);
      };
      return visit(first, 0);
    },
  };
}
