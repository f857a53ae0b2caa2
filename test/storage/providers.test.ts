// Servers that behave as Google Cloud Storage, Cloudflare R2, MinIO, a bucket without ListBucket and a proxy do.
import { createHash, createHmac } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync, statSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { afterEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { fuse } from "../../src/index.js";
import { readAll } from "../../src/storage/io/read.js";
import { createFile } from "../../src/storage/io/write.js";
import { abortUploads } from "../../src/storage/remote/bucket-removal.js";
import { writeDataset } from "../support/datasets.js";
import { ramp, saveOmeZarr } from "../support/inputs.js";
import { readLevel } from "../support/outputs.js";
import { serve } from "../support/proxy.js";
import { awsEnvironment, KEYS, setAws } from "../support/s3.js";
import { save, scratchFolders, snapshot } from "../support/scratch.js";
import { firstDifference } from "../support/volumes.js";

const MIB = 2 ** 20;
const newFolder = scratchFolders();
const textAt = async (location: string): Promise<string> =>
  Buffer.from((await readAll(location, MIB)) ?? "").toString();
const refuse = (response: ServerResponse, code: string, status = 403) =>
  response.writeHead(status).end(`<Error><Code>${code}</Code></Error>`);

afterEach(() => vi.unstubAllEnvs());

/** Signature version 4, as Amazon's documentation gives it, for a request without a query. */
function isSignedRightly({ method, url, headers }: Pick<IncomingMessage, "method" | "url" | "headers">): boolean {
  const [, scope, names, signature] =
    /=[^/]+\/(.+), ?SignedHeaders=(.+), ?Signature=(.+)/.exec(headers.authorization ?? "") ?? [];
  const lines = names.split(";").map((name) => `${name}:${headers[name]}\n`);
  const request = [method, url, "", lines.join(""), names, headers["x-amz-content-sha256"]].join("\n");
  const text = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, createHash("sha256").update(request).digest("hex")];
  const hmac = (key: Buffer, data: string) => createHmac("sha256", key).update(data).digest();
  const key = Buffer.from(`AWS4${KEYS.AWS_SECRET_ACCESS_KEY}`);
  return [...scope.split("/"), text.join("\n")].reduce(hmac, key).toString("hex") === signature;
}

it("Google's front end rewrites accept-encoding before the signature is checked", async () => {
  const url = await serve(({ method, url, headers }, response) => {
    const rewritten = { ...headers, "accept-encoding": `${headers["accept-encoding"]},gzip(gfe)` };
    if (isSignedRightly({ method, url, headers: rewritten })) response.end("content");
    else refuse(response, "SignatureDoesNotMatch");
  });
  setAws(awsEnvironment(url));
  expect(await textAt("s3://google/a")).toBe("content");
});

it("a credentials file is read again when its keys have expired", async () => {
  const file = join(newFolder(), "credentials");
  const issue = (token: string) =>
    save(file, `[default]\naws_access_key_id=id\naws_secret_access_key=secret\naws_session_token=${token}\n`);
  let valid = "first";
  const url = await serve(({ headers }, response) =>
    headers["x-amz-security-token"] === valid ? response.end(valid) : refuse(response, "ExpiredToken", 400),
  );
  const noKeys = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
  setAws({ ...awsEnvironment(url), ...noKeys, AWS_SHARED_CREDENTIALS_FILE: issue(valid) });
  expect(await textAt("s3://renewed/a")).toBe("first");
  valid = "second";
  issue(valid);
  expect(await textAt("s3://renewed/a")).toBe("second");
});

it("R2 gets parts of one size, which grows with the length that the file may reach", async () => {
  const sizes: number[] = [];
  const url = await serve(async (request, response) => {
    const { length } = Buffer.concat(await request.toArray());
    const part = Number(new URL(request.url ?? "", "http://r2").searchParams.get("partNumber"));
    if (part) sizes[part - 1] = length;
    const name = request.url?.includes("uploadId") ? "Complete" : "Initiate";
    response.setHeader("etag", `"${part}"`);
    response.end(part ? "" : `<${name}MultipartUploadResult><UploadId>1</UploadId></${name}MultipartUploadResult>`);
  });
  setAws(awsEnvironment(url));
  const file = createFile("s3://cloudflare/large", "", { mostBytes: 9000 * 7 * MIB });
  for (let i = 0; i < 22; i++) {
    file.write(Buffer.alloc(MIB, i));
    await file.drain();
  }
  await file.commit();
  expect(sizes).toEqual([7, 7, 7, 1].map((count) => count * MIB));
});

it("MinIO lists no uploads by prefix, and those of one output are aborted all the same", async () => {
  const aborted: string[] = [];
  const url = await serve(({ method, url = "" }, response) => {
    const { pathname, searchParams } = new URL(url, "http://minio");
    if (method === "DELETE") aborted.push(pathname);
    const keys = searchParams.get("prefix") ? [] : ["out/a", "output/b", "other"];
    const uploads = keys.map((key) => `<Upload><Key>${key}</Key><UploadId>1</UploadId></Upload>`);
    response.end(`<ListMultipartUploadsResult>${uploads.join("")}</ListMultipartUploadsResult>`);
  });
  setAws(awsEnvironment(url));
  await abortUploads("s3://minio/out");
  expect(aborted).toEqual(["/minio/out/a"]);
});

describe("a bucket that allows GetObject but not ListBucket", () => {
  const voxels = ramp(0, [40, 40, 4]);
  async function publish(): Promise<{ folder: string; url: string }> {
    const folder = newFolder();
    const url = await serve(({ url = "" }, response) => {
      const file = join(folder, decodeURIComponent(url).replace(/^\/[^/]*/, ""));
      if (existsSync(file) && statSync(file).isFile()) response.end(readFileSync(file));
      else refuse(response, "AccessDenied");
    });
    setAws(awsEnvironment(url));
    saveOmeZarr(join(folder, "image.zarr"), { volumes: [[voxels]] });
    writeDataset(join(folder, "set"), { views: [voxels] });
    return { folder, url };
  }
  const fused = async (input: string) => readLevel((await fuse({ input, output: join(newFolder(), "a.zarr") })).output);

  it.each(["image.zarr", "set/dataset.xml"])("gives %s by S3 and by its URL", async (name) => {
    const { url } = await publish();
    const bucket = `open-${name.length}`;
    for (const root of [`s3://${bucket}`, `${url}/${bucket}`])
      expect(firstDifference(await fused(`${root}/${name}`), voxels)).toBeUndefined();
  });

  it("reports the denial where nothing is found", async () => {
    await publish();
    await expect(fused("s3://closed/other.zarr")).rejects.toThrow(/403 AccessDenied/);
  });

  it("has an absent chunk taken for empty only if the user says so", async () => {
    const { folder } = await publish();
    const [chunk] = Object.keys(snapshot(folder)).filter((path) => path.endsWith("s0/1/1/0"));
    rmSync(join(folder, chunk));
    await expect(fused("s3://sparse/set/dataset.xml")).rejects.toThrow(/1\/1\/0: .*VOLFUSE_403_IS_EMPTY=1/);
    vi.stubEnv("VOLFUSE_403_IS_EMPTY", "1");
    const data = voxels.data.map((value, i) => (i % 40 >= 32 && i % 1600 >= 32 * 40 ? 0 : value));
    expect(firstDifference(await fused("s3://sparse/set/dataset.xml"), { ...voxels, data })).toBeUndefined();
  });
});

describe("a proxy", () => {
  function useProxy(name: string, url: string, noProxy = ""): void {
    for (const [key, value] of Object.entries({ [name]: url, no_proxy: noProxy }))
      for (const spelling of [key, key.toUpperCase(), `npm_config_${key}`]) vi.stubEnv(spelling, value);
  }

  it("is asked in the server's place, unless NO_PROXY names that", async () => {
    const server = await serve((_request, response) => response.end("direct"));
    const proxy = await serve(({ url, headers }, response) => response.end(`${url} ${headers["proxy-authorization"]}`));
    useProxy("http_proxy", proxy.replace("//", "//me:word@"));
    expect(await textAt(`${server}/a`)).toBe(`${server}/a Basic ${btoa("me:word")}`);
    useProxy("http_proxy", proxy, "127.0.0.1");
    expect(await textAt(`${server}/a`)).toBe("direct");
  });

  it("gets a CONNECT for HTTPS, and is named without its password when it refuses", async () => {
    const asked: unknown[] = [];
    const proxy = createServer().listen(0, "127.0.0.1");
    proxy.on("connect", ({ url }, socket) => asked.push(url) && socket.end("HTTP/1.1 407 Who are you\r\n\r\n"));
    onTestFinished(() => void proxy.close());
    await once(proxy, "listening");
    const host = `127.0.0.1:${(proxy.address() as AddressInfo).port}`;
    const server = new URL(await serve((_request, response) => response.end())).host;
    useProxy("https_proxy", `http://me:word@${host}`);
    await expect(textAt(`https://${server}/a`)).rejects.toThrow(
      `(the proxy ${host} answered HTTP 407). Check HTTPS_PROXY`,
    );
    expect(asked).toEqual([server]);
  });
});
