import type { CacheLoad, CacheSource } from '../contract/saved-cache';
import type { Sequence } from '../contract/sequence';
import { TokenstepError } from '../errors';
import { openCache } from '../runtime/saved-cache/load';
import { sharedLength } from '../text/fragment';
import type { Session } from './session';

/**
 * The bytes of a session's cache, to keep beside what `save` gives, so that reopening it need not evaluate its tokens
 * again. They reveal the conversation, as the saved session does. Once the first bytes have come, the session is free for
 * another generation.
 *
 * @example
 * ```ts
 * import { writeFile } from 'node:fs/promises';
 * import { saveSessionCache, type Session } from '@tokenstep/core';
 *
 * async function store(session: Session): Promise<void> {
 *   await writeFile('chat.json', JSON.stringify(session.save()));
 *   await writeFile('chat.cache', saveSessionCache(session));
 * }
 * ```
 */
export async function* saveSessionCache(session: Session): AsyncGenerator<Uint8Array, void> {
  using fork = await withSequence(session, async (sequence) => {
    if (!sequence.saveCache) {
      throw new TokenstepError('UNSUPPORTED_MODEL', 'This backend cannot save a cache: save only the session.');
    }
    const tokens = session.tokens.slice(0, session.model.info.contextLength);
    sequence.rewind(sharedLength(sequence.tokens, tokens));
    if (sequence.tokens.length < tokens.length) {
      await sequence.step(tokens.slice(sequence.tokens.length), { logits: 'none' });
      sequence.commit();
    }
    return sequence.fork();
  });
  yield* fork.saveCache?.() ?? [];
}

/**
 * Gives a restored session the cache that {@link saveSessionCache} saved. One that is missing, damaged, stale or from
 * another release is ignored, and the tokens are then evaluated as usual. The results are the same either way.
 *
 * @example
 * ```ts
 * import { createReadStream } from 'node:fs';
 * import { readFile } from 'node:fs/promises';
 * import { loadSessionCache, restoreSession, type Model, type Session } from '@tokenstep/core';
 *
 * async function reopen(model: Model): Promise<Session> {
 *   const session = restoreSession(model, await readFile('chat.json'));
 *   await loadSessionCache(session, createReadStream('chat.cache', { highWaterMark: 1 << 20 }));
 *   return session;
 * }
 * ```
 */
export async function loadSessionCache(session: Session, source: CacheSource): Promise<CacheLoad> {
  let loading: Promise<CacheLoad> | undefined;
  try {
    return await withSequence(session, async (sequence) => {
      loading = sequence.loadCache?.(source, session.tokens);
      return loading ?? { tokens: 0, ignored: 'incompatible' };
    });
  } finally {
    // A stream that nobody reads would keep its file open.
    if (!loading) openCache(source).close();
  }
}

/** Lets `work` change a session's cache, and keeps its tokens and its sampler's state. */
async function withSequence<Result>(session: Session, work: (sequence: Sequence) => Promise<Result>): Promise<Result> {
  const transaction = session.begin(undefined, session.save().sampler?.initial);
  try {
    const result = await work(transaction.sequence);
    transaction.commit({ tokens: session.tokens, samplerState: transaction.samplerState });
    return result;
  } finally {
    transaction.end();
  }
}
