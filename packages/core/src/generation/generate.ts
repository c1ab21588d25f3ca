import type { Model } from '../contract/model';
import type { Session } from '../session/session';
import { runLoop } from './loop';
import type { GenerateOptions } from './options';
import type { GenerateResult, StreamChunk } from './result';
import { Run } from './run';
import { failure } from './telemetry';

/**
 * Generates one chunk for each step, the last of which carries the result. Nothing is computed until the consumer asks
 * for it, so `next()` advances one step and not calling it is a pause. Breaking out frees its cache.
 *
 * On a session, or with a `sequence`, it is a transaction: they change only when the last chunk is made.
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
  const { onChunk, keepPartial, signal } = options;
  const run = new Run(target, options);
  // A consumer that aborts may never come back, and must not leave the session taken.
  const fatalSignal = keepPartial ? undefined : signal;
  const abandon = (): void => run.end(failure(signal?.reason, signal));
  try {
    const loop = runLoop(await run.begin());
    for (;;) {
      const chunk = (await loop.next()).value as StreamChunk;
      if (onChunk) await run.recorder.time('caller', 0, () => onChunk(chunk));
      if (chunk.result) {
        await run.commit();
        run.end({ finishReason: chunk.result.finishReason, succeeded: true });
        yield chunk;
        return chunk.result;
      }
      fatalSignal?.throwIfAborted();
      fatalSignal?.addEventListener('abort', abandon);
      const comeBack = run.recorder.begin('caller');
      let hasLeft = true;
      try {
        yield chunk;
        hasLeft = false;
      } finally {
        comeBack();
        fatalSignal?.removeEventListener('abort', abandon);
        if (hasLeft && keepPartial) await run.commit();
      }
    }
  } catch (error) {
    run.end(failure(error, signal));
    throw error;
  } finally {
    run.end({ finishReason: 'aborted' });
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
