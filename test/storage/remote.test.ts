// Reading from servers that stand in for the kinds of web server, and for the replies of Amazon's S3.
import type { ServerResponse } from "node:http";
import { join } from "node:path";
import { afterEach, describe, expect, it, vi } from "vitest";
import { FuseError } from "../../src/index.js";
import { sha256 } from "../../src/runtime/bytes.js";
import { kindAt, namesIn, readAll, sizeOf, withReader } from "../../src/storage/io/read.js";
import { removeTree, writeWhole } from "../../src/storage/io/write.js";
import { bucketAddress } from "../../src/storage/remote/s3.js";
import { sign } from "../../src/storage/remote/signature.js";
import { partBytesFor } from "../../src/storage/remote/upload.js";
import { withinArray } from "../../src/storage/store/access.js";
import {
  absolute,
  displayLocation,
  folderOf,
  joinLocation,
  nameOf,
  s3Location,
  s3PlaceOf,
} from "../../src/storage/store/location.js";
import { serve } from "../support/proxy.js";
import { Random } from "../support/random.js";
import { awsEnvironment, KEYS, setAws } from "../support/s3.js";
import { save, scratchFolders } from "../support/scratch.js";
import { HABITS, serveFolder } from "../support/web.js";

const MIB = 2 ** 20;
const newFolder = scratchFolders();
const DATA = Buffer.alloc(2 * MIB, new Random(1).bytes(10007));
const textAt = async (location: string): Promise<string> =>
  Buffer.from((await readAll(location, MIB)) ?? "absent").toString();

afterEach(() => vi.unstubAllEnvs());

describe("a location", () => {
  it("keeps the settings of its bucket in all that is made from it, and out of what is shown", () => {
    const place = { bucket: "b", endpoint: "http://127.0.0.1:9/s3", region: "eu-north-1", anonymous: true };
    const made = joinLocation(folderOf(s3Location({ ...place, key: "/a b/c/" })), "100%?");
    expect(s3PlaceOf(made)).toEqual({ ...place, key: "a b/100%?" });
    expect([displayLocation(made), nameOf(made)]).toEqual(["s3://b/a b/100%?", "100%?"]);
    expect(new FuseError("BAD_INPUT", `${made}: bad.`).message).toBe("s3://b/a b/100%?: bad.");
  });

  it("loses its secrets, in messages too", () => {
    const url = "http://me:p@ss@127.0.0.1:9/a/b.xml?sig=abc%3D";
    expect([absolute(url), nameOf(url)]).toEqual(["http://127.0.0.1:9/a/b.xml", "b.xml"]);
    const { message } = new FuseError("BAD_INPUT", `${url}: found "${url}".`);
    expect(message).toBe('http://127.0.0.1:9/a/b.xml: found "http://127.0.0.1:9/a/b.xml".');
    expect(() => absolute("s3://id:se/cret@bucket/key")).toThrow(/^an s3:\/\/ location cannot hold keys/);
    absolute("http://127.0.0.1:9/get?id=1&token=a");
    absolute("http://127.0.0.1:9/get?id=1&token=renewed");
    expect(() => absolute("http://127.0.0.1:9/get?id=2&token=a")).toThrow(/two different queries/);
  });
});

describe("a web server", () => {
  it.each(HABITS)("gives the right bytes: %s", async (habit) => {
    const folder = newFolder();
    const name = "50% of #1?.bin";
    save(join(folder, "my data", name), DATA);
    save(join(folder, "empty"), "");
    const { url, asked } = await serveFolder(folder, { habit });
    const location = joinLocation(`${url}/my%20data`, name);
    const random = new Random(2);
    for (const firstBytes of [undefined, -100]) {
      const check = async (reader: Parameters<Parameters<typeof withReader>[1]>[0]): Promise<number> => {
        for (let i = 0; i < 20; i++) {
          const [at, length] = i === 0 ? [DATA.length - 100, 100] : [random.integer(0, MIB), random.integer(0, 30000)];
          expect(DATA.subarray(at, at + length).equals(await reader.read(at, new Uint8Array(length)))).toBe(true);
        }
        return reader.size;
      };
      expect(await withReader(location, check, firstBytes)).toBe(DATA.length);
    }
    // A server that can only send everything does so once, not for each read.
    if (habit !== "ranges" && habit !== "capped") expect(asked.length).toBeLessThanOrEqual(4);
    expect(DATA.equals((await readAll(joinLocation(`${url}/my data`, name), 2 * MIB)) ?? new Uint8Array())).toBe(true);
    await expect(readAll(location, MIB)).rejects.toMatchObject({ code: "CORRUPT_DATA" });
    expect([await sizeOf(location), await sizeOf(`${url}/empty`), await sizeOf(`${url}/no`)]).toEqual([
      2 * MIB,
      0,
      undefined,
    ]);
    expect([await kindAt(location), await kindAt(folderOf(location))]).toEqual(["file", "folder"]);
    expect([await textAt(`${url}/empty`), await textAt(`${url}/no`)]).toEqual(["", "absent"]);
  });

  it("is asked once for an object's size and index, and in long requests for what is read in order", async () => {
    const folder = newFolder();
    save(join(folder, "shard"), DATA);
    const { url, asked } = await serveFolder(folder);
    const load = (name: string, at: number): Promise<unknown> =>
      withinArray(-1, url, () =>
        withReader(
          `${url}/${name}`,
          async (reader) => [
            await reader.read(reader.size - 68, new Uint8Array(68)),
            await reader.read(at, new Uint8Array(1e4)),
          ],
          -68,
        ),
      );
    await Promise.all([load("shard", 0), load("shard", 1e6)]);
    for (const name of ["no", "no", "shard"]) await load(name, 5e5);
    const ranges = ["-68", "0-9999", "1000000-1009999", "500000-509999"].map((range) => `/shard bytes=${range}`);
    expect(asked.splice(0).sort()).toEqual(["/no bytes=-68", ...ranges]);
    const copy = Buffer.alloc(DATA.length);
    await withReader(`${url}/shard`, async (reader) => {
      for (let at = 0; at < reader.size; at += 2048) await reader.read(at, copy.subarray(at, at + 2048));
    });
    expect([copy.equals(DATA), asked.length]).toEqual([true, 5]);
  });

  const FAULTS: [string, (response: ServerResponse) => unknown, RegExp, number][] = [
    ["a 403", (response) => response.writeHead(403).end(), /HTTP 403 Forbidden\)/, 1],
    ["a 204", (response) => response.writeHead(204).end(), /HTTP 204/, 1],
    ["a 503", (response) => response.writeHead(503).end(), /HTTP 503.*after 3 attempts/, 3],
    ["a 429", (response) => response.writeHead(429, { "retry-after": "0" }).end(), /HTTP 429.*after 3 attempts/, 3],
    ["a reset", (response) => response.socket?.resetAndDestroy(), /connection broke.*after 3 attempts/, 3],
    ["a short body", (r) => r.writeHead(200, { "content-length": 9 }).write("half", () => r.destroy()), /broke/, 3],
    ["a short chunked body", (r) => r.write("half", () => r.destroy()), /broke/, 3],
    ["a circle", (response) => response.writeHead(302, { location: "/key" }).end(), /redirects without end/, 11],
  ];

  it.each(FAULTS)("never passes %s off as a missing or shorter file", async (_, answer, problem, attempts) => {
    vi.stubEnv("AWS_MAX_ATTEMPTS", "3");
    let count = 0;
    const url = await serve((_request, response) => ++count && answer(response));
    await expect(textAt(`${url}/key`)).rejects.toMatchObject({
      code: "READ_FAILED",
      message: expect.stringMatching(problem),
    });
    expect(count).toBe(attempts);
  });

  it.each(["before its reply", "within its body"])("is given up when it falls silent %s", async (when) => {
    vi.stubEnv("AWS_MAX_ATTEMPTS", "2");
    vi.stubEnv("VOLFUSE_TIMEOUT", "0.05");
    const url = await serve((_request, response) => when === "within its body" && response.write("half"));
    await expect(textAt(`${url}/key`)).rejects.toThrow(/was silent for 0.05 s, after 2 attempts/);
  });

  it("gets its password and token, and a server that it redirects to gets neither", async () => {
    const other = await serve(({ url, headers }, response) => response.end(`${url} ${headers.authorization}`));
    const url = await serve(({ url, headers }, response) => {
      if (url?.includes("moved")) response.writeHead(307, { location: `${other}/there` }).end();
      else response.end(`${url} ${headers.authorization}`);
    });
    const folder = folderOf(`${url.replace("//", "//me:p%40ss@")}/data/set.xml?token=abc`);
    expect(await textAt(joinLocation(folder, "a/b"))).toBe(`/data/a/b?token=abc Basic ${btoa("me:p@ss")}`);
    expect(await textAt(joinLocation(folder, "../beside"))).toBe(`/beside Basic ${btoa("me:p@ss")}`);
    expect(await textAt(joinLocation(folder, "moved"))).toBe("/there undefined");
  });

  it("is neither listed nor written to", async () => {
    const { url, asked } = await serveFolder(newFolder());
    for (const action of [() => namesIn(url), () => writeWhole(`${url}/a`, "", "a"), () => removeTree(url)]) {
      await expect(action()).rejects.toMatchObject({ code: "UNSUPPORTED" });
    }
    expect(asked).toEqual([]);
  });
});

describe("Amazon's S3", () => {
  const refuse = (response: ServerResponse, status: number, code: string, more = ""): unknown =>
    response.writeHead(status).end(`<Error><Code>${code}</Code>${more}</Error>`);

  it("is sent the signature of the example in its manual", () => {
    const headers = { host: "examplebucket.s3.amazonaws.com", range: "bytes=0-9" };
    const request = { method: "GET", path: "/test.txt", query: "", headers, payloadHash: sha256([]) };
    const keys = { accessKeyId: "id", secretAccessKey: "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY" };
    expect(sign(request, keys, "us-east-1", new Date("2013-05-24T00:00:00Z")).authorization).toMatch(
      /Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41$/,
    );
  });

  it.each([
    ["lab-data", "eu-west-1", "https://lab-data.s3.eu-west-1.amazonaws.com"],
    ["lab.data", "us-east-1", "https://s3.us-east-1.amazonaws.com/lab.data"],
    ["lab", "cn-north-1", "https://lab.s3.cn-north-1.amazonaws.com.cn"],
  ])("has the bucket %s in %s at %s", (bucket, region, expected) => {
    const [server, path] = bucketAddress(bucket, { region, endpoint: undefined, isVirtual: undefined });
    expect(server.origin + path).toBe(expected);
  });

  it.each([0, 5000 * MIB, 2 ** 36, 2 ** 40, 5 * 2 ** 40])("takes %d bytes in 10,000 equal parts", (bytes) => {
    const partBytes = partBytesFor(bytes);
    expect(Math.min(5 * 1024 * MIB, Math.max(5 * MIB, partBytes))).toBe(partBytes);
    expect(10_000 * partBytes).toBeGreaterThan(1.1 * bytes);
  });

  it("tells the bucket's region and its own time once", async () => {
    const seen: string[] = [];
    const url = await serve(({ headers }, response) => {
      const [, day, region] = /\/(\d{8})\/([\w-]+)\/s3/.exec(headers.authorization ?? "") ?? [];
      seen.push(region);
      response.setHeader("date", "Sat, 01 Jan 2000 12:00:00 GMT");
      if (region !== "eu-west-2")
        refuse(response.setHeader("x-amz-bucket-region", "eu-west-2"), 301, "PermanentRedirect");
      else if (day !== "20000101") refuse(response, 403, "RequestTimeTooSkewed");
      else response.end("content");
    });
    setAws(awsEnvironment(url));
    expect([await textAt("s3://far/a"), await textAt("s3://far/b")]).toEqual(["content", "content"]);
    expect(seen).toEqual(["us-east-1", "eu-west-2", "eu-west-2", "eu-west-2"]);
  });

  it("gets the credentials of a role, and new ones when they have expired", async () => {
    let issued = 0;
    const role = await serve((_request, response) => {
      const keys = { AccessKeyId: "id", SecretAccessKey: "secret", Expiration: "2100-01-01T00:00:00Z" };
      response.end(JSON.stringify({ ...keys, Token: `token-${++issued}` }));
    });
    const url = await serve(({ headers }, response) =>
      headers["x-amz-security-token"] === "token-2" ? response.end("content") : refuse(response, 400, "ExpiredToken"),
    );
    const noKeys = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
    setAws({ ...awsEnvironment(url), ...noKeys, AWS_CONTAINER_CREDENTIALS_FULL_URI: role });
    expect([await textAt("s3://bucket/a"), await textAt("s3://bucket/b"), issued]).toEqual(["content", "content", 2]);
  });

  it("is not quoted when it echoes a key, nor believed when a 404 names no key or a 200 holds an error", async () => {
    const url = await serve(({ url, method }, response) => {
      if (url?.endsWith("echo"))
        refuse(response, 403, "InvalidAccessKeyId", `<Message>${KEYS.AWS_ACCESS_KEY_ID}</Message>`);
      else if (url?.includes("uploads")) refuse(response, method === "POST" ? 200 : 403, "AccessDenied");
      else response.writeHead(404).end("<html>No such page</html>");
    });
    setAws(awsEnvironment(url));
    await expect(textAt("s3://bucket/echo")).rejects.toThrow(
      /^s3:\/\/bucket\/echo: cannot be read \(HTTP 403 InvalidAccessKeyId\)\./,
    );
    await expect(textAt("s3://bucket/other")).rejects.toThrow(/HTTP 404 Not Found.*AWS_ENDPOINT_URL/);
    await expect(writeWhole("s3://bucket/large", "", new Uint8Array(6 * MIB))).rejects.toThrow(/AccessDenied/);
  });
});
