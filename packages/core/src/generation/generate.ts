import type { Model } from '../contract/model';
import { beginTransaction, isSession, type Session, type Transaction } from '../session/session';
import { Completion } from './completion';
import type { GenerateOptions } from './options';
import { readRequest, refuseMisplaced } from './request';
import type { GenerateResult, StreamChunk } from './result';

/**
 * Generates one chunk for each step, the last of which carries the result. Nothing is computed until the consumer asks
 * for it, so `next()` advances one step and not calling it is a pause. Breaking out frees the sequence.
 *
 * On a session it is a transaction: the session changes only when the last chunk is made.
 *
 * @example
 * ```ts
 * import { stream, type Model } from '@tokenstep/core';
 *
 * async function answer(model: Model, content: string): Promise<void> {
 *   const messages = [{ role: 'user', content }];
 *   for await (const chunk of stream(model, { messages })) process.stdout.write(chunk.text);
 * }
 * ```
 */
export async function* stream<State = undefined>(
  target: Model | Session,
  options: GenerateOptions<State>,
): AsyncGenerator<StreamChunk, GenerateResult, undefined> {
  refuseMisplaced(options, ['n'], 'use generateMany or streamMany');
  const goesOn = isSession(target) && options.prompt === undefined && options.messages === undefined;
  const request = readRequest(
    isSession(target) ? target.model : target,
    goesOn ? { ...options, prompt: target.tokens } : options,
  );
  const transaction: Transaction<State> = beginTransaction(target, request.scheduling, options.sampler);
  let completion: Completion<State> | undefined;
  const release = (): void => {
    completion?.dispose();
    transaction.end();
  };
  try {
    completion = new Completion({ ...request, scheduling: transaction.scheduling }, transaction);
    for (;;) {
      const chunk = await completion.advance();
      await options.onChunk?.(chunk);
      if (chunk.result) {
        transaction.commit(completion.settle());
        release();
        yield chunk;
        return chunk.result;
      }
      // A consumer that aborts may never come back, and must not leave the session taken.
      const fatalSignal = options.keepPartial ? undefined : options.signal;
      fatalSignal?.throwIfAborted();
      fatalSignal?.addEventListener('abort', release);
      let hasLeft = true;
      try {
        yield chunk;
        hasLeft = false;
      } finally {
        fatalSignal?.removeEventListener('abort', release);
        if (hasLeft && options.keepPartial) transaction.commit(completion.settle());
      }
    }
  } finally {
    release();
  }
}

/** Runs {@link stream} to its end. */
export async function generate<State = undefined>(
  target: Model | Session,
  options: GenerateOptions<State>,
): Promise<GenerateResult> {
  const chunks = stream(target, options);
  for (;;) {
    const next = await chunks.next();
    if (next.done) return next.value;
  }
}
