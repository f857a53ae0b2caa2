// A page can neither measure its heap nor ask for a collection, and it has no memory limit to keep.

export function heldBytes(): number {
  return 0;
}

export function noteGarbage(_bytes: number): void {}

export async function collectEverything(): Promise<void> {}

export async function collectGarbage(): Promise<void> {}

export function trimHeap(): void {}
