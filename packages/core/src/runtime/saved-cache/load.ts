import type { CacheLoad, CacheSource } from '../../contract/saved-cache';
import type { Token } from '../../contract/token';
import { invalidArgument, TokenstepError } from '../../errors';
import type { HeldBlock } from '../cache/cache-group';
import { SequenceCache } from '../cache/sequence-cache';
import { Preemption } from '../preemption';
import type { SequenceHost } from '../sequence-host';
import { CacheReader, hashTokens, IgnoredCache, type CacheHeader } from './format';

export function openCache(source: CacheSource): CacheReader {
  const given: unknown = source;
  const isStream = given instanceof Object && Symbol.asyncIterator in given;
  if (isStream || given instanceof Uint8Array) return new CacheReader(source);
  throw invalidArgument('source', "a saved cache's bytes, or a stream of them such as createReadStream(path)", given);
}

/**
 * Reads a saved cache into new pages and states, which replace what `cache` has only once all of them are whole.
 *
 * @param onAdopt - Called just before that, with the new length. If it throws, nothing changes.
 */
export async function loadCache(
  host: SequenceHost,
  cache: SequenceCache,
  reader: CacheReader,
  tokens: readonly Token[],
  onAdopt: (length: number) => void,
): Promise<CacheLoad> {
  try {
    const header = await reader.header();
    await checkBelongs(header, host, tokens);
    const { length, groups } = header;
    if (length === 0) return { tokens: 0 };
    makeRoom(host, cache, length);
    const restoration = cache.restore(groups, length);
    if (!restoration) throw new IgnoredCache('damaged');
    try {
      host.runtime.cache.evictToFit();
      host.runtime.budget.evictToFit();
      await copyBlocks(host, reader, restoration.blocks);
      onAdopt(length);
      restoration.adopt();
    } finally {
      for (const block of restoration.blocks) block.release();
    }
    return { tokens: length };
  } catch (error) {
    if (error instanceof IgnoredCache) return { tokens: 0, ignored: error.reason };
    if (error instanceof TokenstepError && error.code === 'OUT_OF_MEMORY') return { tokens: 0, ignored: 'no-memory' };
    throw error;
  }
}

/** The engine copies each block while the next is being read. */
async function copyBlocks(host: SequenceHost, reader: CacheReader, blocks: readonly HeldBlock[]): Promise<void> {
  let writing = Promise.resolve();
  for (const block of blocks) {
    const [bytes] = await Promise.all([reader.block(block.bytes), writing]);
    host.checkLive();
    writing = block.write(bytes);
  }
  await Promise.all([reader.verified(), writing]);
}

async function checkBelongs(
  header: CacheHeader,
  { info, runtime }: SequenceHost,
  tokens: readonly Token[],
): Promise<void> {
  const isSameModel = header.layout === runtime.engine.cacheLayout && header.fingerprint === info.fingerprint;
  if (!isSameModel || header.length > info.contextLength) throw new IgnoredCache('incompatible');
  if (header.tokenHash !== (await hashTokens(tokens.slice(0, header.length)))) throw new IgnoredCache('stale');
  if (header.length > tokens.length || header.length % runtime.cache.pageTokens !== 0)
    throw new IgnoredCache('damaged');
}

/** Takes memory from other sequences just as a prefill of that length would. */
function makeRoom({ runtime }: SequenceHost, { rank }: SequenceCache, length: number): void {
  const { cache, budget } = runtime;
  const waiting = new Set([...cache.sequences].filter((other) => other.rank.isQueued));
  const demand = { cache: SequenceCache.open(cache, rank, undefined), rows: length };
  const fit = new Preemption(cache, budget, waiting).makeRoom(demand, { prefills: [], pages: 0 });
  if (fit !== 'now') throw new IgnoredCache('no-memory');
  rank.lastBatch = budget.batches;
}
