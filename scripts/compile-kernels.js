// Compiles src/kernels/assembly to WebAssembly.
import asc from "assemblyscript/asc";
import binaryen from "assemblyscript/binaryen";

export async function compileKernels() {
  let binary;
  const { error } = await asc.main(
    [
      ...["src/kernels/assembly/index.ts", "--outFile", "kernels.wasm", "--enable", "simd", "--runtime", "stub"],
      ...["--optimizeLevel", "3", "--shrinkLevel", "0", "--noAssert", "--debug", "--use", "abort="],
      // This warns of vectors in exported functions, also those that only other kernels call.
      ...["--disableWarning", "112"],
      // This warns of code that would not compile with 64-bit addresses.
      ...["--disableWarning", "201"],
    ],
    {
      stderr: process.stderr,
      writeFile(_name, contents) {
        binary = contents;
      },
    },
  );
  if (error) throw error;

  // The kernels are written as small shared steps, and Node 20 inlines nothing in WebAssembly. So inline more than asc
  // does, until no inner loop holds a call.
  const { Features } = binaryen;
  const features = Features.SIMD128 | Features.BulkMemory | Features.BulkMemoryOpt | Features.NontrappingFPToInt;
  const module = binaryen.readBinary(binary);
  module.setFeatures(features | Features.SignExt | Features.MutableGlobals);
  // Profilers show the names of the kernels.
  binaryen.setDebugInfo(true);
  binaryen.setAlwaysInlineMaxSize(300);
  module.runPasses(["inlining-optimizing", "inlining-optimizing", "remove-unused-module-elements"]);
  if (!module.validate()) throw new Error("The kernels are not valid WebAssembly.");

  return module.emitBinary();
}
