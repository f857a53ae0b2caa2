import { join } from "node:path";
import { crc32 } from "node:zlib";
import { beforeEach, expect, it, onTestFinished } from "vitest";
import { mapConcurrent } from "../../src/base/map-concurrent.js";
import { filesUnder, kindAt, namesIn, readAll, sizeOf, withReader } from "../../src/storage/io/read.js";
import {
  abortUploads,
  createFile,
  removeFile,
  removeFiles,
  removeTree,
  writeWhole,
} from "../../src/storage/io/write.js";
import { ask } from "../../src/storage/remote/bucket.js";
import { freeBytes } from "../../src/storage/remote/pages.js";
import { DEFAULT_TRANSFER_LIMITS, setTransferLimits } from "../../src/storage/remote/transfer-limits.js";
import { withAccess } from "../../src/storage/store/access.js";
import { joinLocation, s3Location } from "../../src/storage/store/location.js";
import { oneInTen, startProxy } from "../support/proxy.js";
import { Random } from "../support/random.js";
import { awsEnvironment, describeWithS3, KEYS, s3Server, setAws } from "../support/s3.js";
import { save, scratchFolders } from "../support/scratch.js";

const MIB = 2 ** 20;
const newFolder = scratchFolders();
const NO_KEYS = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
/** Its period is a prime, so no two parts are alike. */
const noise = (bytes: number): Buffer => Buffer.alloc(bytes, new Random(bytes).bytes(10007));
const textAt = async (location: string): Promise<string | undefined> => {
  const bytes = await readAll(location, MIB);
  return bytes && Buffer.from(bytes).toString();
};

async function listed(folder: string): Promise<Record<string, number>> {
  const sizes: Record<string, number> = {};
  for await (const { name, bytes } of filesUnder(folder)) sizes[name] = bytes;
  return sizes;
}

async function uploadsUnder(folder: string): Promise<number> {
  const query = { uploads: "", prefix: `${folder.split("/").slice(3).join("/")}/` };
  const xml = await ask({ method: "GET", location: folder, isOnBucket: true, query }, "ListMultipartUploadsResult");
  return xml?.match(/<Upload>/g)?.length ?? 0;
}

describeWithS3("a bucket", () => {
  const s3 = s3Server();
  const use = (settings: Record<string, string | undefined>): void =>
    setAws({ ...awsEnvironment(s3.endpoint), ...settings });
  beforeEach(() => use({}));

  it("stores, lists and removes files of any name", async () => {
    const folder = s3.folder();
    const names = ["a b+c.txt", "100%25 & <µm>?#'(x)*", "deep/er/=~;@", "empty"];
    for (const name of names) await writeWhole(joinLocation(folder, name), "", name === "empty" ? "" : name);
    await writeWhole(`${folder}0/neighbour`, "", "stays");
    expect(await mapConcurrent(names, (name) => textAt(joinLocation(folder, name)))).toEqual([
      ...names.slice(0, 3),
      "",
    ]);
    expect(await listed(folder)).toEqual({ [names[0]]: 9, [names[1]]: 21, [names[2]]: 12, empty: 0 });
    expect((await namesIn(folder)).sort()).toEqual([names[1], names[0], "deep", "empty"]);
    const kinds = await mapConcurrent(["deep", names[0], "empty", "dee", ".."], (name) =>
      kindAt(joinLocation(folder, name)),
    );
    expect(kinds).toEqual(["folder", "file", "file", undefined, "folder"]);
    expect(await mapConcurrent([names[0], "empty", "no"], (name) => sizeOf(joinLocation(folder, name)))).toEqual([
      9,
      0,
      undefined,
    ]);
    expect(await withReader(joinLocation(folder, "empty"), async ({ size }) => size)).toBe(0);

    await removeFile(joinLocation(folder, "empty"));
    await removeFiles(folder, [names[1], "never there"]);
    expect(Object.keys(await listed(folder))).toEqual([names[0], names[2]]);
    await removeTree(folder);
    expect([await listed(folder), await kindAt(folder), await namesIn(folder)]).toEqual([{}, undefined, []]);
    expect(await textAt(`${folder}0/neighbour`)).toBe("stays");
  });

  it("lists and removes more than a page of files, through a proxy that spoils one request in ten", async () => {
    const folder = s3.folder();
    const names = Array.from({ length: 1010 }, (_, i) => `f${i}`);
    await mapConcurrent(names, (name) => writeWhole(joinLocation(folder, name), "", ""));
    const proxy = await startProxy(s3.endpoint);
    use({ AWS_ENDPOINT_URL: proxy.endpoint });
    expect(Object.keys(await listed(folder)).sort()).toEqual(names.toSorted());
    expect((await namesIn(folder)).sort()).toEqual(names.toSorted());
    await removeTree(folder);
    expect(await listed(folder)).toEqual({});
    expect(proxy.passages.filter(({ method, fault }) => method === "POST" && !fault)).toHaveLength(2);
  });

  it.each([
    ["in memory", DEFAULT_TRANSFER_LIMITS.uploadBytes],
    ["mostly on disk", MIB],
  ])("uploads in parts that wait %s, with a header that is patched last", async (_, uploadBytes) => {
    setTransferLimits({ ...DEFAULT_TRANSFER_LIMITS, uploadBytes });
    onTestFinished(() => setTransferLimits(DEFAULT_TRANSFER_LIMITS));
    // The first reply to every kind of request is lost, that which completes the upload included.
    const seen = new Set<string>();
    const isNew = (key: string): boolean => seen.size < seen.add(key).size;
    const proxy = await startProxy(s3.endpoint, ({ method, url }) => (isNew(`${method} ${url}`) ? "lost" : undefined));
    use({ AWS_ENDPOINT_URL: proxy.endpoint });
    const location = joinLocation(s3.folder(), "large");
    const expected = noise(17 * MIB).fill(0, 11 * MIB, 12 * MIB);
    const header = { position: 5 * MIB - 50, length: 100 };
    const file = createFile(location, "");
    file.write(expected.subarray(0, header.position));
    file.skip(header.length);
    for (let end = 6 * MIB; end <= expected.length; end += MIB) {
      if (end === 12 * MIB) file.skip(MIB);
      else file.write(expected.subarray(file.position, end));
      expect(freeBytes()).toBeGreaterThanOrEqual(0);
      await file.drain(header);
    }
    file.patch(header.position, expected.subarray(header.position, header.position + header.length));
    expect(await sizeOf(location)).toBeUndefined();
    expect(await file.commit()).toEqual({ bytes: expected.length, checksum: crc32(expected) });
    expect(expected.equals((await readAll(location, 32 * MIB)) ?? new Uint8Array())).toBe(true);
    expect(freeBytes()).toBe(uploadBytes);
  });

  it("aborts an upload that is abandoned, and those that a killed run has left", async () => {
    const folder = s3.folder();
    const file = createFile(joinLocation(folder, "abandoned"), "");
    file.write(noise(6 * MIB));
    await file.drain();
    await file.abandon();
    expect([await uploadsUnder(folder), await listed(folder)]).toEqual([0, {}]);
    for (const location of [joinLocation(folder, "a/left"), `${folder}0/other`]) {
      await ask({ method: "POST", location, query: { uploads: "" } }, "InitiateMultipartUploadResult");
    }
    await abortUploads(folder, new Date(0));
    expect(await uploadsUnder(folder)).toBe(1);
    await abortUploads(folder);
    expect([await uploadsUnder(folder), await uploadsUnder(`${folder}0`)]).toEqual([0, 1]);
  });

  it("reads the right ranges through a proxy that spoils one request in ten", async () => {
    const location = joinLocation(s3.folder(), "ranges");
    const expected = noise(3 * MIB);
    await writeWhole(location, "", expected);
    const proxy = await startProxy(s3.endpoint, oneInTen(2));
    use({ AWS_ENDPOINT_URL: proxy.endpoint });
    const random = new Random(3);
    await withReader(location, async (reader) => {
      for (let i = 0; i < 100; i++) {
        const [at, length] = [random.integer(0, 2.5 * MIB), random.integer(0, MIB / 8)];
        expect(expected.subarray(at, at + length).equals(await reader.read(at, new Uint8Array(length)))).toBe(true);
      }
      await expect(reader.read(3 * MIB - 1, new Uint8Array(2))).rejects.toMatchObject({ code: "CORRUPT_DATA" });
    });
    expect(new Set(proxy.passages.map(({ fault }) => fault)).size).toBe(6);
  });

  it("does not mix the bytes of a file that is replaced while it is read", async () => {
    const location = joinLocation(s3.folder(), "replaced");
    await writeWhole(location, "", noise(MIB));
    const reading = withReader(location, async (reader) => {
      await writeWhole(location, "", noise(MIB).reverse());
      return reader.read(MIB / 2, new Uint8Array(10));
    });
    await expect(reading).rejects.toThrow(/has changed while it was being read/);
  });

  it("takes only a missing key for a missing file", async () => {
    const absent = joinLocation(s3.folder(), "absent");
    expect(await textAt(absent)).toBeUndefined();
    for (const read of [textAt, sizeOf, kindAt, namesIn]) {
      await expect(read("s3://no-such-bucket/key")).rejects.toThrow(/^s3:\/\/no-such-bucket\/key: .*NoSuchBucket/);
    }
    use({ AWS_SECRET_ACCESS_KEY: "wrong" });
    await expect(textAt(absent)).rejects.toThrow(/403 SignatureDoesNotMatch.*credentials/);
    await expect(writeWhole(absent, "", "x")).rejects.toMatchObject({ code: "WRITE_FAILED" });
    use(NO_KEYS);
    await expect(textAt(absent)).rejects.toThrow(/403 AccessDenied.*No AWS credentials were found/);
  });

  it("reads unsigned if asked to, except where it writes", async () => {
    const [open, closed] = [joinLocation(s3.folder("public"), "file"), joinLocation(s3.folder(), "file")];
    for (const location of [open, closed]) await writeWhole(location, "", "content");
    await expect(withAccess({ anonymous: true }, () => textAt(closed))).rejects.toThrow(/leave out --anonymous/);
    expect(await withAccess({ anonymous: true, output: closed }, () => textAt(closed))).toBe("content");
    use({ AWS_SECRET_ACCESS_KEY: "wrong" });
    const both = await Promise.allSettled([withAccess({ anonymous: true }, () => textAt(open)), textAt(open)]);
    expect(both).toMatchObject([{ value: "content" }, { status: "rejected" }]);
    use(NO_KEYS);
    expect(await textAt(open)).toBe("content");
  });

  it("finds keys and the endpoint where the AWS tools do", async () => {
    const location = joinLocation(s3.folder(), "file");
    await writeWhole(location, "", "content");
    const wrong = await startProxy(s3.endpoint, () => "500");
    const { AWS_ACCESS_KEY_ID: id, AWS_SECRET_ACCESS_KEY: secret } = KEYS;
    const folder = newFolder();
    const answer = save(join(folder, "keys"), JSON.stringify({ Version: 1, AccessKeyId: id, SecretAccessKey: secret }));
    const config = `[profile lab]\nendpoint_url = ${s3.endpoint}
[profile tool]\ncredential_process = cat ${answer}\nendpoint_url = ${wrong.endpoint}\nservices = own
[services own]\ns3 =\n  endpoint_url = ${s3.endpoint}\n`;
    const files = {
      ...NO_KEYS,
      AWS_CONFIG_FILE: save(join(folder, "config"), config),
      AWS_SHARED_CREDENTIALS_FILE: save(
        join(folder, "credentials"),
        `[lab]\naws_access_key_id = ${id}\naws_secret_access_key = ${secret}\n`,
      ),
    };
    // The files are checked on their own first: without an endpoint the next request would go to Amazon.
    const { settingsFor } = await import("../../src/storage/remote/aws-settings.js");
    for (const AWS_PROFILE of ["lab", "tool"]) {
      use({ ...files, AWS_PROFILE, AWS_ENDPOINT_URL: undefined });
      expect((await settingsFor({ bucket: "private", key: "" })).endpoint?.origin).toBe(s3.endpoint);
      expect(await textAt(location)).toBe("content");
    }
    use({ ...files, AWS_PROFILE: "unknown" });
    await expect(textAt(location)).rejects.toThrow(/no AWS credentials for the profile unknown/);
    use({ AWS_ENDPOINT_URL: wrong.endpoint, AWS_ENDPOINT_URL_S3: s3.endpoint });
    expect(await textAt(location)).toBe("content");
    use({ AWS_ENDPOINT_URL: wrong.endpoint });
    const stated = s3Location({ bucket: "private", key: location.split("/")[3], endpoint: s3.endpoint });
    // Only a dataset names that server, so it gets no keys until the user configures it too.
    await expect(textAt(joinLocation(stated, "file"))).rejects.toThrow(`AWS_ENDPOINT_URL=${s3.endpoint}`);
    use({});
    expect(await textAt(joinLocation(stated, "file"))).toBe("content");
    expect(wrong.passages).toEqual([]);
  });
});
