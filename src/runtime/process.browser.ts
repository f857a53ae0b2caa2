// A page has no process: no environment, no measure of its memory, and nothing that its workers inherit.

export function ownsProcess(): boolean {
  return false;
}

export function environmentVariable(_name: string): string | undefined {
  return undefined;
}

export function residentBytes(): number {
  return 0;
}

export function inheritValue<T extends Set<string>>(_name: string, _value: T): T | undefined {
  return undefined;
}
