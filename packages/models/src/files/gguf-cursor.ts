import { invalidModel, pastLimit } from '../errors';
import { LIMITS } from '../limits';

const STRING = 8;
const ARRAY = 9;

/** For each fixed-size type of GGUF value, by its id: its size, and how to read it. */
const SCALARS: Partial<Record<number, [number, (bytes: Buffer, at: number) => number | boolean | string]>> = {
  0: [1, (bytes, at) => bytes.readUInt8(at)],
  1: [1, (bytes, at) => bytes.readInt8(at)],
  2: [2, (bytes, at) => bytes.readUInt16LE(at)],
  3: [2, (bytes, at) => bytes.readInt16LE(at)],
  4: [4, (bytes, at) => bytes.readUInt32LE(at)],
  5: [4, (bytes, at) => bytes.readInt32LE(at)],
  6: [4, (bytes, at) => bytes.readFloatLE(at)],
  7: [1, (bytes, at) => bytes[at] !== 0],
  10: [8, (bytes, at) => exactly(bytes.readBigUInt64LE(at))],
  11: [8, (bytes, at) => exactly(bytes.readBigInt64LE(at))],
  12: [8, (bytes, at) => bytes.readDoubleLE(at)],
};

/** An integer that a number would round is kept as its digits. */
function exactly(value: bigint): number | string {
  return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
}

/** The header goes on past the bytes that were read, though not past the file. */
export class NeedMoreBytes extends Error {}

/** Reads GGUF's values from the start of a file. Every length is checked against the file's size before it is used. */
export class GgufCursor {
  position = 0;
  private values = 0;

  constructor(
    private readonly path: string,
    private readonly bytes: Buffer,
    private readonly fileSize: number,
  ) {}

  u32(): number {
    return this.bytes.readUInt32LE(this.take(4));
  }

  u64(): number {
    return this.u32() + this.u32() * 0x1_0000_0000;
  }

  /** A count of things that each take at least `itemBytes`. */
  count(itemBytes: number, most = Infinity): number {
    const count = this.u64();
    this.checkRoom(count * itemBytes);
    if (count > most) throw pastLimit(this.path, most, 'keys or tensors');
    if ((this.values += count) > LIMITS.headerValues) throw pastLimit(this.path, LIMITS.headerValues, 'values');
    return count;
  }

  /** `Buffer` keeps a leading U+FEFF, which some tokens have. */
  string(): string {
    const start = this.take(this.u64());
    return this.bytes.toString('utf8', start, this.position);
  }

  value(type: number, depth = 0): unknown {
    if (type === STRING) return this.string();
    if (type === ARRAY && depth < 4) {
      const itemType = this.u32();
      const items: unknown[] = [];
      for (let left = this.count(SCALARS[itemType]?.[0] ?? 8); left > 0; left--)
        items.push(this.value(itemType, depth + 1));
      return items;
    }
    const scalar = SCALARS[type];
    if (!scalar) throw invalidModel(this.path, `has a value of unknown type ${type} in its header`);
    return scalar[1](this.bytes, this.take(scalar[0]));
  }

  /** The bytes that have been read from `start` on. */
  since(start: number): Buffer {
    return this.bytes.subarray(start, this.position);
  }

  private take(size: number): number {
    this.checkRoom(size);
    if (this.position + size > this.bytes.length) throw new NeedMoreBytes();
    this.position += size;
    return this.position - size;
  }

  private checkRoom(size: number): void {
    const end = this.position + size;
    if (end > this.fileSize) {
      throw invalidModel(this.path, `is truncated or corrupt (its header runs past its ${this.fileSize} bytes)`);
    }
    if (end > LIMITS.headerBytes) throw pastLimit(this.path, LIMITS.headerBytes, 'bytes in its header');
  }
}
