// IEEE's half precision, which Node has a typed array for only from version 24 on.

export function float16FromBits(bits: number): number {
  const exponent = (bits >> 10) & 31;
  const finite = ((bits & 1023) + (exponent > 0 ? 1024 : 0)) * (1 << Math.max(0, exponent - 1)) * 2 ** -24;
  return (bits >> 15 ? -1 : 1) * (exponent < 31 ? finite : bits & 1023 ? Number.NaN : Infinity);
}

/** Rounds to the nearest value, and ties to the even one. */
export function bitsOfFloat16(value: number): number {
  if (Number.isNaN(value)) return 0x7e00;
  const exponent = Math.min(16, Math.max(-14, Math.floor(Math.log2(Math.abs(value)))));
  const steps = Math.abs(value) / 2 ** (exponent - 10);
  const rounded = steps % 1 === 0.5 ? 2 * Math.round(steps / 2) : Math.round(steps);
  return (value < 0 ? 0x8000 : 0) | Math.min(0x7c00, (exponent + 14) * 1024 + rounded);
}
