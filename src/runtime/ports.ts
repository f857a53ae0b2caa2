// The two ends of the connection between a fetcher thread and the thread that started it.

export interface Port<Sent, Received> {
  post(message: Sent, transfer?: ArrayBuffer[]): void;
  listen(listener: (message: Received) => void): void;
}

export interface Thread<Sent, Received> extends Port<Sent, Received> {
  /** What the thread itself knows as `threadId`. */
  readonly id: number;
  /** Says whether the thread keeps the process from ending. */
  keepAlive(isNeeded: boolean): void;
  /** The listener is called when the thread has ended, with the error that ended it if there is one. */
  onExit(listener: (cause: unknown) => void): void;
  terminate(): void;
}
