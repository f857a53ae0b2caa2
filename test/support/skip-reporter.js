/** Ends a run with the tests that were skipped, for lack of public files, a browser or a server. */
export default class SkipReporter {
  onTestRunEnd(modules) {
    const counts = new Map();
    for (const module of modules) {
      for (const test of module.children.allTests("skipped")) {
        const name = `${module.relativeModuleId}: ${test.parent.type === "suite" ? test.parent.fullName : test.name}`;
        counts.set(name, (counts.get(name) ?? 0) + 1);
      }
    }
    if (counts.size === 0) return;
    console.log("\nThese tests were skipped. docs/architecture.md says what each kind needs.");
    for (const [name, count] of counts) console.log(`  ${name} (${count})`);
  }
}
