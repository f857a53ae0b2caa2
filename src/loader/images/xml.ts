// XML is parsed as a stream, and only the elements that are asked for become trees, each for a moment: a document tree
// of 17,000 views would take over 200 MB.
import type * as Saxes from "saxes";
import { FuseError, messageOf } from "../../base/errors.js";
import { GIB, MIB, quote } from "../../base/format.js";
import { requirePackage } from "../../runtime/packages.js";
import { parseDecimal, streamText } from "../../storage/io/text.js";

const { SaxesParser } = requirePackage<typeof Saxes>("saxes");

const MAX_XML_BYTES = GIB;
/** ZEN nests the settings of a microscope far deeper than any dataset is. */
const [MAX_DEPTH, MAX_EMBEDDED_DEPTH] = [64, 1000];
/** The most characters of one text, comment or tag. */
const MAX_TOKEN_LENGTH = 8 * MIB;
/** The most elements in one tree that is asked for. */
const MAX_TREE_ELEMENTS = 100_000;
/** Bounds on what is remembered of the paths in a document; a dataset has some dozens of short ones. */
const MAX_PLACES = 1000;
const MAX_PATH_LENGTH = 200;

/** A slice of a string keeps the whole piece of the file alive, unless it is copied. */
function detach(text: string): string {
  return text.length < 13 ? text : Buffer.from(text).toString();
}

/** Names are matched in any letter case: a hand-typed `<viewtransform>` that we passed over would move a view. */
function isSameName(a: string, b: string): boolean {
  return a === b || (a.length === b.length && a.toLowerCase() === b.toLowerCase());
}

export class XmlElement {
  readonly children: XmlElement[] = [];
  rawText = "";

  constructor(
    readonly file: string,
    readonly line: number,
    readonly name: string,
    private readonly attributes: Readonly<Record<string, string>>,
    /** The enclosing element, if that is part of a tree. */
    readonly parent?: XmlElement,
  ) {}

  get text(): string {
    return detach(this.rawText.trim());
  }

  attribute(name: string): string | undefined {
    const key = name in this.attributes ? name : Object.keys(this.attributes).find((each) => isSameName(each, name));
    return key === undefined ? undefined : detach(this.attributes[key].trim());
  }

  child(name: string): XmlElement | undefined {
    return this.children.find((child) => isSameName(child.name, name));
  }

  all(name: string): XmlElement[] {
    return this.children.filter((child) => isSameName(child.name, name));
  }

  /** The first descendant at a path of names, such as `Positions/Interval`. */
  find(path: string): XmlElement | undefined {
    return path.split("/").reduce<XmlElement | undefined>((element, name) => element?.child(name), this);
  }

  /** The number in a descendant's text, if there is one. */
  numberAt(path: string): number | undefined {
    return parseDecimal(this.find(path)?.text ?? "");
  }

  /** The number in an attribute, if there is one. */
  numberIn(attribute: string): number | undefined {
    return parseDecimal(this.attribute(attribute) ?? "");
  }

  required(name: string): XmlElement {
    const child = this.child(name);
    if (!child) throw this.fault(`<${this.name}> lacks <${name}>`);
    return child;
  }

  /** The text as `count` numbers between spaces. */
  numbers(count: number): number[] {
    const values = this.rawText
      .trim()
      .split(/\s+/, count + 1)
      .map(parseDecimal);
    if (values.length === count && !values.includes(undefined)) return values as number[];
    const hint = this.rawText.includes(",") ? ", with spaces between them and decimal points, not commas" : "";
    throw this.fault(`<${this.name}> must hold ${count} finite numbers${hint}; found ${quote(this.text)}`);
  }

  /** The text, or else one of the attributes, as a whole number that is not negative. */
  id(attribute?: string): number {
    const text = attribute === undefined ? this.text : this.attribute(attribute);
    if (text !== undefined && /^\+?\d{1,15}$/.test(text)) return Number(text);
    const what = attribute === undefined ? `<${this.name}>` : `${attribute}= of <${this.name}>`;
    throw this.fault(`${what} must be a whole number, found ${quote(text)}`);
  }

  fault(problem: string): FuseError {
    return xmlFault(this.file, this.line, problem);
  }
}

function xmlFault(file: string, line: number, problem: string, cause?: unknown): FuseError {
  return new FuseError("BAD_INPUT", `${file}, line ${line}: ${problem}. Correct it, or save the dataset again.`, cause);
}

type Handler = (element: XmlElement) => unknown;

/**
 * The key is the end of an element's path, such as `MissingViews/MissingView`; a last `*` stands for any name. A
 * handled element is not in its parent's tree.
 */
export type XmlHandlers = Readonly<Record<string, Handler>>;

/** The elements with one path. */
interface Place {
  readonly path: string;
  readonly handle?: Handler;
  readonly below: Map<string, Place>;
}

function placeFinder(handlers: XmlHandlers): (parent: Place, name: string) => Place {
  const ends = Object.entries(handlers).map(([end, handle]) => [`/${end.toLowerCase()}`, handle] as const);
  let remembered = 0;
  return (parent, name) => {
    const known = parent.below.get(name);
    if (known) return known;
    const [path, any] = [`${parent.path}/${name.toLowerCase()}`, `${parent.path}/*`];
    const handle = ends.find(([end]) => path.endsWith(end) || any.endsWith(end))?.[1];
    const place = { path: path.slice(-MAX_PATH_LENGTH), handle, below: new Map() };
    if (remembered++ < MAX_PLACES) parent.below.set(detach(name), place);
    return place;
  };
}

interface OpenElement {
  readonly place: Place;
  readonly element?: XmlElement;
  /** The tree that the element is part of. */
  readonly tree?: { elements: number };
}

interface XmlSink {
  write(piece: string): void;
  close(): void;
}

function sinkFor(file: string, checkRoot: Handler, handlers: XmlHandlers, maxDepth: number): XmlSink {
  const parser = new SaxesParser({ position: true, xmlns: false } as const);
  const placeOf = placeFinder(handlers);
  const open: OpenElement[] = [{ place: { path: "", below: new Map() } }];
  let [skippedLines, sinceLastTag, hasBegun, hasEnded] = [0, 0, false, false];
  const line = (): number => parser.line + skippedLines;
  const refuse = (problem: string, cause?: unknown): never => {
    throw xmlFault(file, line(), problem, cause);
  };
  const addText = (text: string): void => {
    const { element } = open[open.length - 1];
    if (element && element.children.length === 0 && element.rawText.length < MAX_TOKEN_LENGTH) element.rawText += text;
  };

  parser.on("error", (error) => {
    // A stray character after the last tag, such as a quote or the Ctrl-Z of DOS, can change nothing.
    if (hasEnded && /outside of root|disallowed character/.test(error.message)) return;
    refuse(`it is not well-formed XML (${messageOf(error).replace(/^[\d: ]+|\.$/g, "")})`, error);
  });
  parser.on("doctype", (text) => text.includes("<!ENTITY") && refuse("it declares entities, which are never expanded"));
  parser.on("text", addText);
  parser.on("cdata", addText);
  parser.on("opentag", ({ name, attributes }) => {
    if (open.length === 1) checkRoot(new XmlElement(file, line(), name, attributes));
    if (open.length > maxDepth) refuse(`its elements are nested more than ${maxDepth} deep`);
    const parent = open[open.length - 1];
    const place = placeOf(parent.place, name);
    const tree = place.handle ? { elements: 0 } : parent.tree;
    const element = tree && new XmlElement(file, line(), name, attributes, parent.element);
    if (element && !place.handle) parent.element?.children.push(element);
    if (tree && ++tree.elements > MAX_TREE_ELEMENTS) refuse(`one entry has more than ${MAX_TREE_ELEMENTS} elements`);
    // The blanks between children are of no use, and each would keep a piece of the file alive.
    if (parent.element) parent.element.rawText = "";
    open.push({ place, element, tree });
    sinceLastTag = 0;
  });
  parser.on("closetag", () => {
    const { place, element } = open.pop() as OpenElement;
    hasEnded = open.length === 1;
    if (element) place.handle?.(element);
  });

  const write = (piece: string): void => {
    // Blank lines before the declaration are against the standard, and common in files that were pasted together.
    const text = hasBegun ? piece : piece.trimStart();
    skippedLines += hasBegun ? 0 : piece.slice(0, piece.length - text.length).split("\n").length - 1;
    hasBegun ||= text !== "";
    sinceLastTag += text.length;
    if (sinceLastTag > MAX_TOKEN_LENGTH) refuse(`a text, tag or comment is longer than ${MAX_TOKEN_LENGTH} characters`);
    parser.write(text);
  };
  return { write, close: () => void parser.close() };
}

/** Streams a document to `handlers`. `checkRoot` is given the root element, without its content. */
export async function readXml(file: string, checkRoot: Handler, handlers: XmlHandlers): Promise<void> {
  const sink = sinkFor(file, checkRoot, handlers, MAX_DEPTH);
  await streamText(file, MAX_XML_BYTES, sink.write);
  sink.close();
}

/** Like `readXml`, for a document within a binary file. Microscopes leave control characters in those. */
export function parseEmbeddedXml(file: string, text: string, handlers: XmlHandlers): void {
  const sink = sinkFor(`${file}, in its XML`, () => {}, handlers, MAX_EMBEDDED_DEPTH);
  for (let at = 0; at < text.length; at += MIB) sink.write(text.slice(at, at + MIB).replace(/[^\t\n\r -\uffff]/g, ""));
  sink.close();
}
