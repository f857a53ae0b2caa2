import { FuseError } from "../base/errors.js";

export function needsNode(what: string): never {
  const advice = "Read the data in Node, or convert it with `fuse resave`.";
  throw new FuseError("UNSUPPORTED", `${what} is needed, which does not run in a browser. ${advice}`);
}
