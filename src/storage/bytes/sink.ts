/** Where an encoder puts its output. Nothing passed to it is used after the call. */
export interface Sink {
  readonly position: number;
  write(bytes: Uint8Array): void;
  /** Leaves `length` zeros. */
  skip(length: number): void;
  /** Fills in bytes that were skipped. */
  patch(position: number, bytes: Uint8Array): void;
}
