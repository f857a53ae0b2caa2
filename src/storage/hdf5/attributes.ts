import type { Cursor } from "./cursor.js";
import type { Header } from "./header.js";
import { FractalHeap, readHeapText } from "./heaps.js";
import { Tree } from "./trees.js";
import { HEAP_TEXT, numbersIn, parseDataspace, parseDatatype, STRING } from "./values.js";

/** One text is a string, also where it is stored letter by letter as Imaris does. Numbers are always a list. */
export type Attribute = string | string[] | number[];

async function parseAttribute(header: Header, message: Cursor): Promise<[string, Attribute | undefined]> {
  const [version, flags] = [message.version(1, 3), message.integer(1)];
  const sizes = [message.integer(2), message.integer(2), message.integer(2)];
  message.skip(version === 3 ? 1 : 0);
  const [name, typePart, spacePart] = sizes.map((size) => message.part(version === 1 ? 8 * Math.ceil(size / 8) : size));
  const shared = version === 1 ? 0 : flags;
  const type = parseDatatype(shared & 1 ? await header.resolve("datatype", typePart) : typePart);
  const { count } = parseDataspace(shared & 2 ? await header.resolve("dataspace", spacePart) : spacePart);
  const data = message.part(count * type.bytes);
  const key = name.text(name.left);
  if (type.name !== STRING && type.name !== HEAP_TEXT) return [key, numbersIn(data.bytes, type)];
  if (type.name === STRING && (type.bytes === 1 || count === 0)) return [key, data.text(data.left)];
  const texts: string[] = [];
  while (data.left > 0) {
    texts.push(type.name === STRING ? data.text(type.bytes) : await readHeapText(header.file, data.part(type.bytes)));
  }
  return [key, count === 1 ? texts[0] : texts];
}

/** Reads the attributes that are numbers or text. */
export async function readAttributes(header: Header): Promise<Map<string, Attribute>> {
  const messages = await header.all("attribute");
  const index = await header.first("attribute index");
  const heapAt = index?.skip(index.bytes[1] & 1 ? 4 : 2).address();
  if (index && heapAt !== undefined) {
    const heap = await FractalHeap.open(header.file, heapAt);
    const tree = await Tree.open(header.file, index.requiredAddress());
    for (const record of await tree.find()) messages.push(await heap.object(record.part(8)));
  }
  const attributes = new Map<string, Attribute>();
  for (const message of messages) {
    const [name, value] = await parseAttribute(header, message);
    if (value !== undefined) attributes.set(name, value);
  }
  return attributes;
}
