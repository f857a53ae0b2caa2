// Fills a window. Stored voxels of any type and byte order become 32-bit words, so that one sampler serves all.
import { Type } from "./codes";
import { storeWord } from "./words";

function swap16(v: v128): v128 {
  return v128.or(i16x8.shl(v, 8), i16x8.shr_u(v, 8));
}

function swap32(v: v128): v128 {
  const halves = swap16(v);
  return v128.or(i32x4.shl(halves, 16), i32x4.shr_u(halves, 16));
}

function unpackNarrow<T>(source: usize, count: i32, swap: bool, out: usize): void {
  for (const end = out + (count << 2); out < end; out += 32, source += 8 * sizeof<T>()) {
    let v = sizeof<T>() === 2 ? v128.load(source) : isSigned<T>() ? v128.load8x8_s(source) : v128.load8x8_u(source);
    if (sizeof<T>() === 2 && swap) v = swap16(v);
    v128.store(out, f32x4.convert_i32x4_s(isSigned<T>() ? i32x4.extend_low_i16x8_s(v) : i32x4.extend_low_i16x8_u(v)));
    const high = isSigned<T>() ? i32x4.extend_high_i16x8_s(v) : i32x4.extend_high_i16x8_u(v);
    v128.store(out, f32x4.convert_i32x4_s(high), 16);
  }
}

function unpackWide<T>(source: usize, count: i32, swap: bool, out: usize): void {
  for (const end = out + (count << 2); out < end; out += 16, source += 16) {
    const v = swap ? swap32(v128.load(source)) : v128.load(source);
    v128.store(out, isFloat<T>() ? v : isSigned<T>() ? f32x4.convert_i32x4_s(v) : f32x4.convert_i32x4_u(v));
  }
}

function unpackSingly(type: Type, source: usize, count: i32, swap: bool, keepWords: bool, out: usize): void {
  for (const end = out + (count << 2); out < end; out += 4) {
    let value: f64;
    if (type === Type.Float64) {
      value = reinterpret<f64>(swap ? bswap<u64>(load<u64>(source)) : load<u64>(source));
      source += 8;
    } else {
      const bits = swap ? bswap<u32>(load<u32>(source)) : load<u32>(source);
      value = type === Type.Int32 ? f64(i32(bits)) : f64(bits);
      source += 4;
    }
    if (keepWords) storeWord(out, value);
    else store<f32>(out, f32(value));
  }
}

/**
 * Turns `rows` rows of `count` voxels into float32, or with `keepWords` into exact words. Each row overruns by up
 * to 7 words, so windows are filled from left to right and their rows are padded.
 */
// biome-ignore format: one line for each group of arguments
export function unpackRows(
  type: Type, swap: bool, keepWords: bool, count: i32, rows: i32,
  source: usize, sourcePitch: usize, out: usize, outPitch: usize,
): void {
  for (; rows > 0; rows--, source += sourcePitch, out += outPitch) {
    if (type === Type.Uint16) unpackNarrow<u16>(source, count, swap, out);
    else if (type === Type.Uint8) unpackNarrow<u8>(source, count, false, out);
    else if (type === Type.Int16) unpackNarrow<i16>(source, count, swap, out);
    else if (type === Type.Int8) unpackNarrow<i8>(source, count, false, out);
    else if (type === Type.Float32) unpackWide<f32>(source, count, swap, out);
    else if (keepWords || type === Type.Float64) unpackSingly(type, source, count, swap, keepWords, out);
    else if (type === Type.Int32) unpackWide<i32>(source, count, swap, out);
    else unpackWide<u32>(source, count, swap, out);
  }
}

/** `unpackRows` for several planes. */
// biome-ignore format: one line for each group of arguments
export function unpackPlanes(
  type: Type, swap: bool, keepWords: bool, count: i32, rows: i32, planes: i32,
  source: usize, sourceToY: usize, sourceToZ: usize, out: usize, outToY: usize, outToZ: usize,
): void {
  for (; planes > 0; planes--, source += sourceToZ, out += outToZ) {
    unpackRows(type, swap, keepWords, count, rows, source, sourceToY, out, outToY);
  }
}

/** Copies the word at `from` to `to`, and likewise for each of `count` rows. */
export function copyColumn(from: usize, to: usize, count: i32, pitch: usize): void {
  for (; count > 0; count--, from += pitch, to += pitch) store<u32>(to, load<u32>(from));
}
