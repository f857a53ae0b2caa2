import type { Store } from "../store/store.js";

/** A page has no files. A dataset may still name some, which are then looked for beside it. */
export const fileStore: Store = {
  hasLatency: false,
  canList: true,
  isFileSystem: false,
  withReader: async () => undefined,
  readAll: async () => undefined,
  kindAt: async () => undefined,
  sizeOf: async () => undefined,
  versionOf: async () => undefined,
  namesIn: async () => [],
  async *filesUnder() {},
};
