import type { Model } from '../contract/model';
import type { Sequence } from '../contract/sequence';
import { checkInteger } from '../errors';
import { Completion } from './completion';
import type { GenerateManyOptions } from './options';
import { readRequest, type Request } from './request';
import type { GenerateResult, StreamChunk } from './result';
import { Tape } from './window';

const MAX_COMPLETIONS = 1024;

/**
 * Streams `n` completions of one prompt, which is evaluated once and then forked. They step together, as one batch, and
 * each chunk says which it belongs to. Completion 0 is what `stream` gives.
 */
export async function* streamMany<State = undefined>(
  model: Model,
  options: GenerateManyOptions<State>,
): AsyncGenerator<StreamChunk, void, undefined> {
  checkInteger('n', options.n, 1, MAX_COMPLETIONS);
  const request = readRequest(model, options);
  const root = model.createSequence(request.scheduling);
  const owned: { dispose(): void }[] = [root];
  try {
    const evaluated = await prefill(root, request);
    let running = Array.from({ length: options.n }, (_, index) => {
      const sequence = root.fork();
      owned.push(sequence);
      const completion = new Completion(request, {
        sequence,
        state: options.sampler?.initialState,
        completion: index,
        evaluated,
      });
      owned.push(completion);
      return completion;
    });
    root.dispose();
    while (running.length > 0) {
      // Every step ends before a failure is passed on, so that none is still running when the pages are given back.
      const steps = running.map((completion) => completion.advance());
      await Promise.allSettled(steps);
      const chunks = await Promise.all(steps);
      running = running.filter((_, index) => !chunks[index].result);
      for (const chunk of chunks) {
        await options.onChunk?.(chunk);
        yield chunk;
      }
    }
  } finally {
    for (const resource of owned) resource.dispose();
  }
}

/** Runs {@link streamMany} to its end. */
export async function generateMany<State = undefined>(
  model: Model,
  options: GenerateManyOptions<State>,
): Promise<GenerateResult[]> {
  const results: GenerateResult[] = [];
  for await (const { completion, result } of streamMany(model, options)) if (result) results[completion] = result;
  return results;
}

/** Commits all but the last token of the prompt, whose row each completion wants. Gives how many it had to evaluate. */
async function prefill<State>(root: Sequence, { window, prompt, limit, options }: Request<State>): Promise<number> {
  const shared = new Tape(window, prompt.tokens).visible().slice(0, -1);
  if (shared.length === 0 || limit === 0) return 0;
  try {
    await root.step(shared, { logits: 'none', signal: options.signal });
  } catch (error) {
    // Each completion then finds the abort for itself.
    if (options.keepPartial && options.signal?.aborted) return 0;
    throw error;
  }
  root.commit();
  return shared.length - root.reusedRows;
}
