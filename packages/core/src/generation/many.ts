import type { Model } from '../contract/model';
import type { Sequence } from '../contract/sequence';
import { checkInteger } from '../errors';
import { Completion, type Start } from './completion';
import { Hooks } from './hooks';
import { runLoop } from './loop';
import type { GenerateManyOptions, GenerateOptions } from './options';
import { readRequest, refuseMisplaced, type Request } from './request';
import type { GenerateResult, StreamChunk } from './result';
import { failure, startRecording, type GenerationOutcome, type Recorder } from './telemetry';
import { TokenLog } from './token-log';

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
  refuseMisplaced(options, ['sequence'], 'fork it for each completion, and give each fork to generate');
  const { onChunk, signal } = options;
  const recorders = Array.from({ length: options.n }, (_, index) => startRecording(model, options, index));
  const completions: Completion<State>[] = [];
  const owned: { dispose(): void }[] = [];
  let request: Request<State> | undefined;
  const finish = (index: number, outcome: GenerationOutcome): void => {
    const known = { prompt: request?.prompt.tokens, seed: request?.seed };
    recorders[index].finish({ ...known, ...completions.at(index)?.progress, ...outcome });
  };
  try {
    request = await readRequest(model, { ...options, n: undefined } as GenerateOptions<State>, recorders[0]);
    for (const start of await forkPrompt(request, recorders, owned)) completions.push(new Completion(request, start));
    let running = completions.map((completion) => runLoop(completion));
    while (running.length > 0) {
      // Every step ends before a failure is passed on, so that none is still running when the pages are given back.
      const steps = running.map(async (loop) => (await loop.next()).value as StreamChunk);
      await Promise.allSettled(steps);
      const chunks = await Promise.all(steps);
      running = running.filter((_, index) => !chunks[index].result);
      const comeBacks = chunks.map(({ completion }) => recorders[completion].begin('caller'));
      for (const [index, chunk] of chunks.entries()) {
        await onChunk?.(chunk);
        if (chunk.result) {
          comeBacks[index]();
          finish(chunk.completion, { finishReason: chunk.result.finishReason, succeeded: true });
        }
        yield chunk;
      }
      for (const comeBack of comeBacks) comeBack();
    }
  } catch (error) {
    recorders.forEach((_, index) => finish(index, failure(error, signal)));
    throw error;
  } finally {
    for (const resource of [...owned, ...completions]) resource.dispose();
    recorders.forEach((_, index) => finish(index, { finishReason: 'aborted' }));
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

/** Evaluates the prompt, in the first recorder's time, and forks it for each. Its sequences are added to `owned`. */
async function forkPrompt<State>(
  request: Request<State>,
  recorders: readonly Recorder[],
  owned: { dispose(): void }[],
): Promise<Start<State>[]> {
  const { model, options, prompt, scheduling } = request;
  const root = model.createSequence(scheduling);
  owned.push(root);
  const hooks = recorders.map(
    (each, completion) => new Hooks(model, options, { prompt: prompt.tokens, completion }, each),
  );
  // Each completion asks again, and so meets its own hooks' answer or failure.
  const openings = await Promise.allSettled(hooks.map((each) => each.beforePrompt()));
  const isWanted = openings.some((opening) => opening.status === 'fulfilled' && !opening.value?.stop);
  const waits = recorders.slice(1).map((recorder) => recorder.begin('prefix'));
  const evaluated = isWanted ? await prefill(recorders[0].watch(root), request) : 0;
  for (const endWait of waits) endWait();
  const starts = recorders.map((recorder, index) => {
    const sequence = root.fork();
    owned.push(sequence);
    return { sequence, state: options.sampler?.initialState, index, evaluated, recorder, hooks: hooks[index] };
  });
  root.dispose();
  return starts;
}

/** Commits all but the last token of the prompt, whose row each completion wants. Gives how many it had to evaluate. */
async function prefill<State>(root: Sequence, { window, prompt, limit, options }: Request<State>): Promise<number> {
  const shared = new TokenLog(prompt.tokens, window, limit, undefined).visible().slice(0, -1);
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
