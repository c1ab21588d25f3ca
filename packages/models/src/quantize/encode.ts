// Floats to and from a file's bytes. The arithmetic is float32, so blocks come out as the backends and llama.cpp make them.
import { byteSize } from '../files/tensor';

export type FloatFormat = 'f32' | 'f16' | 'bf16';
export type QuantizedFormat = 'q8_0' | 'q4_0';

const BLOCK = 32;
const SMALLEST_NORMAL = 1.1754943508222875e-38;
const { fround } = Math;

const float = new Float32Array(1);
const bits = new Uint32Array(float.buffer);

export function decodeFloats(format: FloatFormat, bytes: Uint8Array): Float32Array {
  // A copy, since a Buffer need not be aligned.
  const { buffer } = new Uint8Array(bytes);
  if (format === 'f32') return new Float32Array(buffer);
  const halves = new Uint16Array(buffer);
  const values = new Float32Array(halves.length);
  const words = new Uint32Array(values.buffer);
  for (let index = 0; index < halves.length; index++) {
    const half = halves[index];
    const magnitude = half & 0x7fff;
    if (format === 'bf16') words[index] = half << 16;
    else if (magnitude < 0x400) values[index] = (half === magnitude ? magnitude : -magnitude) / (1 << 24);
    else words[index] = ((half ^ magnitude) << 16) | ((magnitude << 13) + ((magnitude < 0x7c00 ? 112 : 224) << 23));
  }
  return values;
}

/** Undefined if a value is not a number, or is too large for a block's float16 scale. */
export function encodeBlocks(format: QuantizedFormat, values: Float32Array): Uint8Array | undefined {
  const bytes = Buffer.allocUnsafe(byteSize(format, values.length));
  const size = byteSize(format, BLOCK);
  for (let first = 0, at = 0; first < values.length; first += BLOCK, at += size) {
    let furthest = 0;
    for (let index = first; index < first + BLOCK; index++) {
      if (Number.isNaN(values[index])) return undefined;
      if (Math.abs(values[index]) > Math.abs(furthest)) furthest = values[index];
    }
    const step = fround(format === 'q8_0' ? Math.abs(furthest) / 127 : furthest / -8);
    if (Math.abs(step) >= 65_520) return undefined;
    bytes.writeUInt16LE(toHalf(step), at);
    const perStep = Math.abs(step) > SMALLEST_NORMAL ? fround(1 / step) : 0;
    if (format === 'q8_0') {
      for (let index = 0; index < BLOCK; index++) {
        const steps = fround(values[first + index] * perStep);
        // Storing it drops the fraction, so halves round away from zero.
        bytes[at + 2 + index] = steps + Math.sign(steps) / 2;
      }
    } else {
      for (let index = 0; index < BLOCK / 2; index++)
        bytes[at + 2 + index] =
          nibble(values[first + index], perStep) | (nibble(values[first + 16 + index], perStep) << 4);
    }
  }
  return bytes;
}

const nibble = (value: number, perStep: number): number => Math.min(15, fround(fround(value * perStep) + 8.5) | 0);

/** For a value in float16's range. Rounds to nearest, ties to even. */
function toHalf(value: number): number {
  float[0] = value;
  const [sign, magnitude] = [(bits[0] >>> 16) & 0x8000, bits[0] & 0x7fffffff];
  if (magnitude >= 0x38800000) return sign | ((magnitude - (112 << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13);
  // Below 2^-14, adding 0.5 leaves the count of 2^-24 in the low bits.
  float[0] = Math.abs(value) + 0.5;
  return sign | (bits[0] & 0x7ff);
}
