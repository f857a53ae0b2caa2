import type * as Saxes from "saxes";
import { FuseError } from "../../base/errors.js";
import { MIB } from "../../base/format.js";
import { requirePackage } from "../../runtime/packages.js";
import { readAll, sizeOf } from "../../storage/io/read.js";
import { readText } from "../../storage/io/text.js";
import { replaceFile } from "../../storage/io/write.js";

/** This is about the longest string that V8 allows. */
const MAX_XML_BYTES = 500 * MIB;
const MAX_DEPTH = 3;

interface Span {
  readonly name: string;
  readonly start: number;
  /** The position after the element's last `>`. */
  end: number;
  readonly children: Span[];
}

/** Where the elements near the root lie: for each path in lower case, the first. */
function spansOf(text: string): Map<string, Span> {
  const parser = new (requirePackage<typeof Saxes>("saxes").SaxesParser)({ position: true, xmlns: false } as const);
  const spans = new Map<string, Span>();
  const open: { path: string; span?: Span }[] = [];
  // The dataset's reader has already checked the file, and the errors that it tolerates change no element.
  parser.on("error", () => {});
  parser.on("opentag", ({ name, attributes }) => {
    if (open.length > MAX_DEPTH) return void open.push({ path: "" });
    const ids = [attributes.name, attributes.timepoint, attributes.setup].filter((id) => id !== undefined);
    const step = open.length > 1 && ids.length > 0 ? `${name}[${ids.map((id) => id.trim())}]` : name;
    const path = open.length === 0 ? "" : `${open[open.length - 1].path}/${step.toLowerCase()}`;
    const span = { name, start: text.lastIndexOf("<", parser.position - 1), end: text.length, children: [] };
    open.at(-1)?.span?.children.push(span);
    if (!spans.has(path)) spans.set(path, span);
    open.push({ path, span });
  });
  parser.on("closetag", () => {
    const span = open.pop()?.span;
    if (span) span.end = parser.position;
  });
  parser.write(text).close();
  return spans;
}

/**
 * Paths lead from the root, which is "". A step carries the `name`, or the `timepoint` and `setup`, of its element:
 * `/SequenceDescription/ViewSetups/Attributes[channel]`, `/ViewRegistrations/ViewRegistration[0,3]`.
 */
export class XmlText {
  readonly #file: string;
  readonly #text: string;
  readonly #spans: ReadonlyMap<string, Span>;
  readonly #edits: { start: number; end: number; text: string }[] = [];

  constructor(file: string, text: string) {
    this.#file = file;
    // It is saved as UTF-8, whatever it was.
    this.#text = text.trimStart().replace(/^(<\?xml[^>]*encoding\s*=\s*["'])(?!utf-8)[^"']*/i, "$1UTF-8");
    this.#spans = spansOf(this.#text);
  }

  static async read(file: string): Promise<XmlText> {
    return new XmlText(file, (await readText(file, MAX_XML_BYTES)) ?? "");
  }

  has(path: string): boolean {
    return this.#spans.has(path.toLowerCase());
  }

  /** An element as it is written, without the edits. It is empty if there is none. */
  textOf(path: string): string {
    const span = this.#spans.get(path.toLowerCase());
    return span ? this.#text.slice(span.start, span.end) : "";
  }

  /** The document without these elements. */
  textWithout(...paths: string[]): string {
    const spans = paths.flatMap((path) => this.#spans.get(path.toLowerCase()) ?? []).sort((a, b) => b.start - a.start);
    return spans.reduce((text, { start, end }) => text.slice(0, start) + text.slice(end), this.#text);
  }

  /** Replaces an element, or adds it to its parent. Edits must not lie within each other. */
  set(path: string, element: string): void {
    const span = this.#spans.get(path.toLowerCase());
    if (span) this.#edit(span.start, span.end, this.#indented(element, span.start));
    else this.append(path.slice(0, path.lastIndexOf("/")), element);
  }

  /** Adds a last child. */
  append(path: string, element: string): void {
    const span = this.#spans.get(path.toLowerCase());
    if (!span)
      throw new FuseError("BAD_INPUT", `${this.#file}: it lacks ${path || "a root"}. Save it again in BigStitcher.`);
    const child = `  ${element.replaceAll("\n", "\n  ")}\n`;
    const isEmpty = this.#text[span.end - 2] === "/";
    const at = isEmpty ? span.end - 2 : this.#text.lastIndexOf("<", span.end - 1);
    this.#edit(at, isEmpty ? span.end : at, this.#indented(isEmpty ? `>\n${child}</${span.name}>` : child, span.start));
  }

  /** Adds a first child. */
  prepend(path: string, element: string): void {
    const [first] = this.#childrenOf(path);
    if (first) this.#edit(first.start, first.start, this.#indented(`${element}\n`, first.start));
    else this.append(path, element);
  }

  /** Removes the children of one name that `choose` picks from all of them, and returns how many those were. */
  removeChildren(path: string, name: string, choose: <T>(children: T[]) => T[] = (all) => all): number {
    const chosen = choose(this.#childrenOf(path).filter((child) => child.name.toLowerCase() === name.toLowerCase()));
    for (const { start, end } of chosen)
      this.#edit(start, end + (/^\s*/.exec(this.#text.slice(end, end + 200))?.[0].length ?? 0), "");
    return chosen.length;
  }

  toString(): string {
    const edits = this.#edits.toSorted((a, b) => a.start - b.start || a.end - b.end);
    const pieces = edits.map(({ start, text }, i) => this.#text.slice(i > 0 ? edits[i - 1].end : 0, start) + text);
    return pieces.join("") + this.#text.slice(edits.at(-1)?.end ?? 0);
  }

  #childrenOf(path: string): readonly Span[] {
    return this.#spans.get(path.toLowerCase())?.children ?? [];
  }

  #edit(start: number, end: number, text: string): void {
    this.#edits.push({ start, end, text });
  }

  /** Breaks lines as the document does at `position`. */
  #indented(text: string, position: number): string {
    const before = this.#text.slice(Math.max(0, position - 200), position);
    return text.replaceAll("\n", /\r?\n[ \t]*$/.exec(before)?.[0] ?? "\n");
  }
}

/**
 * Saves an XML. One that it replaces is kept as `NAME~1`, as BigStitcher does, and earlier copies move up. All keep its
 * permissions, and a new XML takes those of `source`.
 */
export async function saveXml(location: string, text: string, source?: string): Promise<void> {
  const old = await readAll(location, MAX_XML_BYTES);
  if (old && Buffer.from(text).equals(old)) return;

  const copyAt = (number: number): string => (number === 0 ? location : `${location}~${number}`);
  let copies = 0;
  while ((await sizeOf(copyAt(copies))) !== undefined) copies++;
  for (; copies > 0; copies--)
    await replaceFile(copyAt(copies), (await readAll(copyAt(copies - 1), MAX_XML_BYTES)) ?? "", true, location);
  await replaceFile(location, text, true, old ? location : source);
}
