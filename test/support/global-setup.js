// Tests import the source, but threads and child processes can only run JavaScript. They get a fresh, unchecked copy.
import { compile } from "../../scripts/compile.js";

export async function setup(project) {
  const compileCopy = () => compile(".test-build", ["--noCheck", "--declaration", "false"]);
  project.onTestsRerun(compileCopy);
  await compileCopy();
}
