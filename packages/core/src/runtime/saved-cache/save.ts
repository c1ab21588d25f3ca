import type { Token } from '../../contract/token';
import type { HeldBlock } from '../cache/cache-group';
import type { SequenceCache } from '../cache/sequence-cache';
import type { SequenceHost } from '../sequence-host';
import { StepJob } from '../step-job';
import { CacheWriter, hashTokens } from './format';

/**
 * The bytes of a sequence's cache. It ends with the last full page, since the rest of a page is memory that other
 * sequences have used.
 *
 * @param fork - A fork of the sequence's cache, which this frees.
 */
export async function* saveCache(
  host: SequenceHost,
  fork: SequenceCache,
  allTokens: readonly Token[],
): AsyncGenerator<Uint8Array, void> {
  const { cacheLayout = '', pageTokens } = host.runtime.engine;
  const tokens = allTokens.slice(0, allTokens.length - (allTokens.length % pageTokens));
  const groups = await holdBlocks(host, fork, tokens);
  try {
    const writer = new CacheWriter();
    yield* await writer.header({
      layout: cacheLayout,
      fingerprint: host.info.fingerprint,
      length: tokens.length,
      tokenHash: await hashTokens(tokens),
      groups: groups.map((blocks) => blocks.map(({ first, end }) => ({ first, end }))),
    });
    for (const block of groups.flat()) {
      host.checkLive();
      yield await writer.block(await block.read());
    }
  } finally {
    for (const block of groups.flat()) block.release();
  }
}

/** Brings the fork to the end of `tokens`, by evaluating whatever it lacks. */
async function holdBlocks(host: SequenceHost, fork: SequenceCache, tokens: readonly Token[]): Promise<HeldBlock[][]> {
  try {
    fork.truncate(tokens.length);
    if (fork.length < tokens.length) {
      const request = { committed: tokens.slice(0, -1), tokens: tokens.slice(-1), outputs: [] };
      await host.runtime.scheduler.run(new StepJob(fork, request));
    }
    return fork.holdBlocks();
  } finally {
    fork.truncate(0);
  }
}
