import { askStore, type StoreAnswer, type StoreQuestion } from "../given/mounts.js";
import type { Endpoint, Reply, Request } from "./request.js";

function questionOf({ method, location, headers }: Request): StoreQuestion {
  if (method === "HEAD") return { location, wanted: "size" };
  const [, first, last] = /^bytes=(\d*)-(\d+)$/.exec(headers?.range ?? "") ?? [];
  if (last === undefined) return { location };
  const offset = Number(first);
  return { location, wanted: first ? { offset, length: Number(last) + 1 - offset } : { suffixLength: Number(last) } };
}

function reply(statusCode: number, headers: Reply["headers"], ...pieces: Uint8Array[]): Reply {
  return {
    statusCode,
    headers,
    async *[Symbol.asyncIterator]() {
      yield* pieces;
    },
  };
}

function replyOf(answer: NonNullable<StoreAnswer>, isRanged: boolean): Reply {
  if (answer === "folder") return reply(301, {});
  if (typeof answer === "number") return reply(200, { "content-length": String(answer) });
  const { bytes, start, size = "*" } = answer;
  if (!isRanged || size === 0) return reply(200, { "content-length": String(bytes.length) }, bytes);
  return reply(206, { "content-range": `bytes ${start}-${start + bytes.length - 1}/${size}` }, bytes);
}

/** Answers from a store that a program has passed in, as a web server would. So it too is read in few requests. */
export const givenStoreEndpoint: Endpoint = {
  async send(request, consume) {
    const question = questionOf(request);
    const answer = await askStore(question);
    return answer === undefined ? undefined : consume(replyOf(answer, question.wanted !== undefined));
  },
};
