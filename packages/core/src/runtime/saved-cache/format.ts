// A saved cache, in version 1. Numbers are little-endian.
//
//   | "tokenstep-cache\n" | version: 4 bytes | the header's size: 4 bytes | header | digest | block | digest | ...
//
// The header is JSON, and the blocks are the engine's pages and states in the order that it lists them. Each digest is
// the SHA-256 of the digest before it and the part between the two, so that parts of two files cannot pass for one.
import type { CacheRefusal, CacheSource } from '../../contract/saved-cache';
import type { Token } from '../../contract/token';
import { isRecord, parseJson } from '../../json';
import type { BlockPlace } from '../cache/cache-group';

const MAGIC = new TextEncoder().encode('tokenstep-cache\n');
const VERSION = 1;
const OPENING_BYTES = MAGIC.length + 8;
const DIGEST_BYTES = 32;
const MOST_HEADER_BYTES = 64 << 20;

export interface CacheHeader {
  /** The engine's `cacheLayout`. */
  readonly layout: string;
  readonly fingerprint: string;
  /** How many tokens it is the cache of, and what {@link hashTokens} gives for them. */
  readonly length: number;
  readonly tokenHash: string;
  /** The blocks of each cache group. */
  readonly groups: readonly (readonly BlockPlace[])[];
}

/** Ends a load, which then reports the reason and does not fail. */
export class IgnoredCache extends Error {
  constructor(readonly reason: CacheRefusal) {
    super(`The saved cache is ignored as ${reason}.`);
  }
}

async function sha256(bytes: Uint8Array<ArrayBuffer>): Promise<Uint8Array> {
  return new Uint8Array(await crypto.subtle.digest('SHA-256', bytes));
}

export async function hashTokens(tokens: readonly Token[]): Promise<string> {
  const digest = await sha256(new TextEncoder().encode(tokens.join()));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, '0')).join('');
}

/** Gives the bytes of a file: those of its header first, and then those of each block. */
export class CacheWriter {
  private digest: Uint8Array = new Uint8Array(DIGEST_BYTES);

  async header(header: CacheHeader): Promise<Uint8Array[]> {
    const json = new TextEncoder().encode(JSON.stringify(header));
    const opening = new Uint8Array(OPENING_BYTES);
    opening.set(MAGIC);
    const numbers = new DataView(opening.buffer, MAGIC.length);
    numbers.setUint32(0, VERSION, true);
    numbers.setUint32(4, json.length, true);
    return [opening, await this.block(json)];
  }

  async block(bytes: Uint8Array): Promise<Uint8Array> {
    const record = new Uint8Array(DIGEST_BYTES + bytes.length + DIGEST_BYTES);
    record.set(this.digest);
    record.set(bytes, DIGEST_BYTES);
    this.digest = await sha256(record.subarray(0, -DIGEST_BYTES));
    record.set(this.digest, DIGEST_BYTES + bytes.length);
    return record.subarray(DIGEST_BYTES);
  }
}

/** Reads the parts of a file in order, and throws {@link IgnoredCache} at the first that is not as it was written. */
export class CacheReader {
  private readonly chunks: AsyncGenerator<Uint8Array, void>;
  private nextChunk: Promise<Uint8Array | CacheRefusal>;
  private unread: Uint8Array = new Uint8Array();
  private digest: Uint8Array = new Uint8Array(DIGEST_BYTES);
  private record = new Uint8Array();
  /** Whether the last block has the digest that follows it. */
  private isIntact = Promise.resolve(true);

  /** It begins to read at once, since a stream that fails while nothing listens to it ends the process. */
  constructor(source: CacheSource) {
    this.chunks = chunksOf(source);
    this.nextChunk = this.pull();
  }

  async header(): Promise<CacheHeader> {
    const opening = new Uint8Array(OPENING_BYTES);
    await this.fill(opening);
    if (!startsWith(opening, MAGIC)) throw new IgnoredCache('damaged');
    const numbers = new DataView(opening.buffer, MAGIC.length);
    if (numbers.getUint32(0, true) !== VERSION) throw new IgnoredCache('incompatible');
    const size = numbers.getUint32(4, true);
    if (size > MOST_HEADER_BYTES) throw new IgnoredCache('damaged');
    const json = await this.block(size);
    await this.verified();
    const header = parseJson(new TextDecoder().decode(json));
    if (!isHeader(header)) throw new IgnoredCache('damaged');
    return header;
  }

  /** The bytes last until the next call. They are hashed while the next block is read, so await `verified` at the end. */
  async block(size: number): Promise<Uint8Array> {
    const end = DIGEST_BYTES + size;
    if (this.record.length !== end + DIGEST_BYTES) this.record = new Uint8Array(end + DIGEST_BYTES);
    const { record } = this;
    record.set(this.digest);
    await this.fill(record.subarray(DIGEST_BYTES));
    await this.verified();
    const stated = record.slice(end);
    this.digest = stated;
    this.isIntact = sha256(record.subarray(0, end)).then(
      (digest) => startsWith(stated, digest),
      () => false,
    );
    return record.subarray(DIGEST_BYTES, end);
  }

  async verified(): Promise<void> {
    if (!(await this.isIntact)) throw new IgnoredCache('damaged');
  }

  /** Lets go of the source. It does not wait, since a source may be slow to give the chunk that was last asked for. */
  close(): void {
    this.chunks.return().catch(() => undefined);
  }

  private async fill(bytes: Uint8Array): Promise<void> {
    for (let filled = 0; filled < bytes.length;) {
      if (this.unread.length === 0) {
        const chunk = await this.nextChunk;
        if (typeof chunk === 'string') throw new IgnoredCache(chunk);
        this.unread = chunk;
      }
      const taken = this.unread.subarray(0, bytes.length - filled);
      bytes.set(taken, filled);
      filled += taken.length;
      this.unread = this.unread.subarray(taken.length);
      // A source may reuse its buffer, so the next chunk is asked for only once this one has been copied.
      if (this.unread.length === 0) this.nextChunk = this.pull();
    }
  }

  private async pull(): Promise<Uint8Array | CacheRefusal> {
    try {
      const { done, value } = await this.chunks.next();
      return done || !(value instanceof Uint8Array) ? 'damaged' : value;
    } catch {
      return 'unreadable';
    }
  }
}

async function* chunksOf(source: CacheSource): AsyncGenerator<Uint8Array, void> {
  yield* source instanceof Uint8Array ? [source] : source;
}

function startsWith(bytes: Uint8Array, start: Uint8Array): boolean {
  return start.every((byte, index) => bytes[index] === byte);
}

/** The texts are only compared, and each cache group checks the places of its own blocks. */
function isHeader(value: unknown): value is CacheHeader {
  const isCount = (count: unknown): boolean => Number.isSafeInteger(count) && (count as number) >= 0;
  const isPlace = (place: unknown): boolean => isRecord(place) && isCount(place.first) && isCount(place.end);
  const isGroup = (group: unknown): boolean => Array.isArray(group) && group.every(isPlace);
  return isRecord(value) && isCount(value.length) && Array.isArray(value.groups) && value.groups.every(isGroup);
}
