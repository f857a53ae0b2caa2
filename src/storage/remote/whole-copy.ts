import type { Copy, Span } from "./download.js";
import { Spool } from "./spool.js";

/** Keeps the body of a server that cannot send a part of it, on the disk. */
export async function copyWhole({ pipeBody }: Span): Promise<Copy> {
  const spool = new Spool();
  try {
    const size = await pipeBody((piece, position) => spool.write(position, piece));
    return { size, read: (position, into) => spool.read(position, into), close: () => spool.close() };
  } catch (error) {
    spool.close();
    throw error;
  }
}
