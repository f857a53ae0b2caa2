// XXH64 with the seed 0, of which a Zstandard frame may end with the low 32 bits.

const PRIME_1: u64 = (u64(0x9e3779b1) << 32) | 0x85ebca87;
const PRIME_2: u64 = (u64(0xc2b2ae3d) << 32) | 0x27d4eb4f;
const PRIME_3: u64 = (u64(0x165667b1) << 32) | 0x9e3779f9;
const PRIME_4: u64 = (u64(0x85ebca77) << 32) | 0xc2b2ae63;
const PRIME_5: u64 = (u64(0x27d4eb2f) << 32) | 0x165667c5;
const LANES: usize = memory.data(32, 16);

function mix(lane: u64, word: u64): u64 {
  return rotl(lane + word * PRIME_2, 31) * PRIME_1;
}

export function startXxHash(): void {
  store<u64>(LANES, PRIME_1 + PRIME_2);
  store<u64>(LANES, PRIME_2, 8);
  store<u64>(LANES, 0, 16);
  store<u64>(LANES, 0 - PRIME_1, 24);
}

/** Adds the whole stripes of 32 bytes between `at` and `end`, and returns where they end. */
export function addToXxHash(at: usize, end: usize): usize {
  let a = load<u64>(LANES);
  let b = load<u64>(LANES, 8);
  let c = load<u64>(LANES, 16);
  let d = load<u64>(LANES, 24);
  for (; at + 32 <= end; at += 32) {
    a = mix(a, load<u64>(at));
    b = mix(b, load<u64>(at, 8));
    c = mix(c, load<u64>(at, 16));
    d = mix(d, load<u64>(at, 24));
  }
  store<u64>(LANES, a);
  store<u64>(LANES, b, 8);
  store<u64>(LANES, c, 16);
  store<u64>(LANES, d, 24);
  return at;
}

/** Adds the last bytes of a message of `total` bytes, which are fewer than a stripe. Returns the hash's low half. */
export function finishXxHash(at: usize, end: usize, total: u32): u32 {
  let hash = PRIME_5;
  if (total >= 32) {
    hash = rotl(load<u64>(LANES), 1) + rotl(load<u64>(LANES, 8), 7);
    hash += rotl(load<u64>(LANES, 16), 12) + rotl(load<u64>(LANES, 24), 18);
    for (let lane: usize = 0; lane < 32; lane += 8) hash = (hash ^ mix(0, load<u64>(lane, LANES))) * PRIME_1 + PRIME_4;
  }
  hash += u64(total);
  for (; at + 8 <= end; at += 8) hash = rotl(hash ^ mix(0, load<u64>(at)), 27) * PRIME_1 + PRIME_4;
  for (; at + 4 <= end; at += 4) hash = rotl(hash ^ (u64(load<u32>(at)) * PRIME_1), 23) * PRIME_2 + PRIME_3;
  for (; at < end; at++) hash = rotl(hash ^ (u64(load<u8>(at)) * PRIME_5), 11) * PRIME_1;
  hash = (hash ^ (hash >> 33)) * PRIME_2;
  hash = (hash ^ (hash >> 29)) * PRIME_3;
  return u32(hash ^ (hash >> 32));
}
