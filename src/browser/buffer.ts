// The readers of binary formats use the methods of Buffer. The bundle takes it from this package, and sets no global.
export { Buffer } from "buffer/index.js";
