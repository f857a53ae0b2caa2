import manifest from "../../package.json" with { type: "json" };

const { version } = manifest;

export function packageVersion(): string {
  return version;
}
