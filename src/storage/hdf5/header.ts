// An object header: the messages that say all there is about one group or dataset.
import { Cursor } from "./cursor.js";
import { type Hdf5File, unsupported } from "./file.js";

const MESSAGES = {
  dataspace: 1,
  "link index": 2,
  datatype: 3,
  "old fill value": 4,
  "fill value": 5,
  link: 6,
  "external storage": 7,
  layout: 8,
  filters: 11,
  attribute: 12,
  continuation: 16,
  "symbol table": 17,
  "attribute index": 21,
} as const;

type MessageName = keyof typeof MESSAGES;

interface Message {
  readonly type: number;
  /** If it is set, the body only says which other header has the message. */
  readonly isShared: boolean;
  readonly body: Buffer;
}

const MAX_MESSAGES = 65_536;
const MAX_BLOCKS = 4096;
const WHAT = "an object header";

/** The first block of messages, and the bytes that come before the body of each. */
async function firstBlock(file: Hdf5File, address: number): Promise<{ block: Cursor; prefixBytes: number }> {
  const start = await file.structure(address, 12, WHAT);
  if (start.bytes[0] === 1) {
    return { block: await file.structure(address + 16, start.seek(8).integer(4), WHAT), prefixBytes: 8 };
  }
  start.expect("OHDR").version(2);
  const flags = start.integer(1);
  const [sizeAt, sizeBytes] = [6 + (flags & 32 ? 16 : 0) + (flags & 16 ? 4 : 0), 1 << (flags & 3)];
  const size = (await file.structure(address + sizeAt, sizeBytes, WHAT)).integer(sizeBytes);
  const block = await file.structure(address, sizeAt + sizeBytes + size, WHAT, true);
  return { block: block.skip(sizeAt + sizeBytes), prefixBytes: flags & 4 ? 6 : 4 };
}

export class Header {
  readonly file: Hdf5File;
  readonly address: number;
  readonly #messages: readonly Message[];

  private constructor(file: Hdf5File, address: number, messages: readonly Message[]) {
    this.address = address;
    this.file = file;
    this.#messages = messages;
  }

  static async read(file: Hdf5File, address: number): Promise<Header> {
    const { block: first, prefixBytes } = await firstBlock(file, address);
    const isOld = prefixBytes === 8;
    const blocks = [first];
    const messages: Message[] = [];
    let room = file.roomAt(0);
    for (const block of blocks) {
      while (block.left >= prefixBytes) {
        const prefix = block.part(prefixBytes);
        const [type, length, flags] = [prefix.integer(isOld ? 2 : 1), prefix.integer(2), prefix.integer(1)];
        const body = block.part(length);
        messages.push({ type, isShared: (flags & 2) !== 0, body: body.bytes });
        if (messages.length > MAX_MESSAGES || blocks.length > MAX_BLOCKS || room < 0) throw block.damaged("never ends");
        if (type !== MESSAGES.continuation) continue;
        const [at, size] = [body.requiredAddress(), body.length()];
        const next = await file.structure(at, isOld ? size : size - 4, WHAT, !isOld);
        blocks.push(isOld ? next : next.expect("OCHK"));
        room -= size;
      }
    }
    return new Header(file, address, messages);
  }

  has(name: MessageName): boolean {
    return this.#messages.some(({ type }) => type === MESSAGES[name]);
  }

  async all(name: MessageName): Promise<Cursor[]> {
    const cursors: Cursor[] = [];
    for (const { type, isShared, body } of this.#messages) {
      if (type !== MESSAGES[name]) continue;
      const cursor = new Cursor(this.file, body, `its ${name} message`);
      cursors.push(isShared ? await this.resolve(name, cursor) : cursor);
    }
    return cursors;
  }

  async first(name: MessageName): Promise<Cursor | undefined> {
    return (await this.all(name))[0];
  }

  /** The message that a shared one stands for, such as a named datatype. */
  async resolve(name: MessageName, shared: Cursor): Promise<Cursor> {
    const [version, place] = [shared.version(1, 3), shared.integer(1)];
    if (version === 3 && place === 1) throw unsupported(this.file.path, "it keeps a table of shared messages");
    const address = shared.skip(version === 1 ? 6 + this.file.lengthBytes : 0).requiredAddress();
    const message = (await Header.read(this.file, address)).#messages.find(({ type }) => type === MESSAGES[name]);
    if (!message || message.isShared) throw shared.damaged("points to nothing of its kind");
    return new Cursor(this.file, message.body, `its ${name} message`);
  }
}
