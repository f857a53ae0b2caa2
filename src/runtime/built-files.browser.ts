type Modules = Readonly<Record<string, () => Promise<unknown>>>;

let modules: Modules = {};

/** A bundle has no files to import by their paths, so its entry names the modules of the higher layers. */
export function provideModules(provided: Modules): void {
  modules = provided;
}

export function importBuilt(path: string): Promise<unknown> {
  return modules[path]();
}
