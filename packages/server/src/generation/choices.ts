import { stream, streamMany, TokenstepError, type StreamChunk } from '@tokenstep/core';
import { invalidValue } from '../api-error';
import type { Job } from './job';
import type { Task } from './task';

/**
 * The chunks of every choice of a request, whose `completion` is the choice's index. They step together, and only while
 * they are pulled. However it ends, no step is running afterwards.
 */
export async function* streamChoices(job: Job, task: Task): AsyncGenerator<StreamChunk, void> {
  const { n } = job.body;
  const maxTokens = Math.min(task.options.maxTokens ?? Infinity, job.service.limits.maxTokens);
  const options = { ...task.options, maxTokens };
  const sources = task.prompts.map((prompt, index) => {
    const chunks: AsyncGenerator<StreamChunk, unknown> =
      n === 1 ? stream(job.model, { ...options, prompt }) : streamMany(job.model, { ...options, prompt, n });
    return { chunks, first: index * n };
  });
  try {
    for (let running = sources; running.length > 0;) {
      const steps = await Promise.all(running.map(({ chunks }) => chunks.next()));
      for (const [at, { done, value }] of steps.entries()) {
        if (!done) yield { ...value, completion: running[at].first + value.completion };
      }
      running = running.filter((_, at) => !steps[at].done);
    }
  } catch (error) {
    throw blameMasks(job, error);
  } finally {
    await Promise.allSettled(sources.map(({ chunks }) => chunks.return(undefined)));
  }
}

/** Together, or with a grammar, some parameters can forbid every token. That is the request's fault. */
function blameMasks({ body }: Job, error: unknown): unknown {
  if (!(error instanceof TokenstepError && error.code === 'INVALID_LOGITS')) return error;
  const mask = (['allowed_token_ids', 'no_repeat_ngram_size', 'min_tokens'] as const).find((name) => body[name]);
  return mask ? invalidValue(mask, 'left no token to choose: loosen it, or leave it out') : error;
}
