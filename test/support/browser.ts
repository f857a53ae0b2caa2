// A real Chromium, which reaches no host but the loopback address.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, chromium } from "playwright-core";

const executablePath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)))
  .find(existsSync);

export const isBrowserRequired = Boolean(process.env.VOLFUSE_REQUIRE_CHROMIUM);
export const skipsBrowser = !executablePath && !isBrowserRequired;

export function launchBrowser(...more: string[]): Promise<Browser> {
  if (!executablePath) throw new Error("VOLFUSE_REQUIRE_CHROMIUM is set, but there is no chromium on PATH");
  const args = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ];
  return chromium.launch({ executablePath, args: [...args, ...more] });
}
