import { rotate } from "../bytes/checksum.js";

const MIX_BITS = [4, 6, 8, 16, 19, 4];
const FINAL_BITS = [14, 11, 25, 16, 4, 14, 24];

/** Bob Jenkins's lookup3, with which HDF5 checks its newer structures and sorts names. */
export function lookup3(bytes: Uint8Array): number {
  const state = new Int32Array(3).fill(0xdeadbeef + bytes.length);
  for (let at = 0; at < bytes.length; at += 12) {
    for (let i = 0; i < 12 && at + i < bytes.length; i++) state[i >> 2] += bytes[at + i] << (8 * (i & 3));
    for (let step = 0; at + 12 < bytes.length && step < MIX_BITS.length; step++) {
      const own = step % 3;
      const previous = (step + 2) % 3;
      state[own] = (state[own] - state[previous]) ^ rotate(state[previous], MIX_BITS[step]);
      state[previous] += state[(step + 1) % 3];
    }
  }
  for (let step = 0; bytes.length > 0 && step < FINAL_BITS.length; step++) {
    const previous = state[(step + 1) % 3];
    state[(step + 2) % 3] = (state[(step + 2) % 3] ^ previous) - rotate(previous, FINAL_BITS[step]);
  }
  return state[2] >>> 0;
}
