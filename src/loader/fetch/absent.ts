// Chunks that were asked for and are not stored. Each worker and fetcher notes those that it meets, and passes them to
// the main thread with its next message, so that a job can report what it has read as zeros.

export type AbsentChunk = readonly [arrayId: number, index: number];

const listeners = new Set<(chunk: AbsentChunk) => void>();

export function reportAbsentChunks(chunks: readonly AbsentChunk[]): void {
  for (const listener of listeners) for (const chunk of chunks) listener(chunk);
}

/** Listens on this thread until the returned function is called. */
export function onAbsentChunk(listener: (chunk: AbsentChunk) => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** Starts to collect on this thread. The returned function hands over what has been found since its last call. */
export function collectAbsentChunks(): () => AbsentChunk[] {
  const found: AbsentChunk[] = [];
  onAbsentChunk((chunk) => found.push(chunk));
  return () => found.splice(0);
}
