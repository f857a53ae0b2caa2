// The pyramid of a label image: each cell gives its most frequent value, so that no level invents a label.

const CELL: usize = memory.data(64, 16);

/** Ties go to the first label in the cell, and to the background 0 last, which keeps thin objects longer. */
function modeOfCell<T>(at: usize, toX: usize, toY: usize, toZ: usize): T {
  const first = load<T>(at);
  let isUniform = true;
  for (let i: usize = 0; i < 8; i++) {
    const value = load<T>(at + (i & 1) * toX + ((i >> 1) & 1) * toY + (i >> 2) * toZ);
    store<T>(i * sizeof<T>(), value, CELL);
    isUniform = isUniform && value === first;
  }
  if (isUniform) return first;
  let best = first;
  let bestScore = 0;
  for (let i = 0; i < 8; i++) {
    const value = load<T>(i * sizeof<T>(), CELL);
    let score = i32(value !== 0);
    for (let k = i; k < 8; k++) score += i32(load<T>(k * sizeof<T>(), CELL) === value) << 1;
    if (score > bestScore) {
      best = value;
      bestScore = score;
    }
  }
  return best;
}

function halveRow<T>(at: usize, toX: usize, toY: usize, toZ: usize, count: i32, out: usize): void {
  for (const end = out + count * sizeof<T>(); out < end; out += sizeof<T>(), at += sizeof<T>() + toX) {
    store<T>(out, modeOfCell<T>(at, toX, toY, toZ));
  }
}

/** Works like `halveRows`. Labels are compared as bits, so only their width matters. */
// biome-ignore format: one line for each group of arguments
export function halveLabels(
  voxelBytes: i32, count: i32, rows: i32,
  source: usize, sourcePitch: usize, toX: usize, toY: usize, toZ: usize,
  out: usize, outPitch: usize,
): void {
  for (; rows > 0; rows--, source += sourcePitch, out += outPitch) {
    if (voxelBytes === 1) halveRow<u8>(source, toX, toY, toZ, count, out);
    else if (voxelBytes === 2) halveRow<u16>(source, toX, toY, toZ, count, out);
    else if (voxelBytes === 4) halveRow<u32>(source, toX, toY, toZ, count, out);
    else halveRow<u64>(source, toX, toY, toZ, count, out);
  }
}
