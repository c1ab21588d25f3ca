import type { Model } from '../contract/model';
import type { Token } from '../contract/token';
import { checkInteger } from '../errors';
import { createTextStream } from '../text/text-stream';
import { greedyChooser, samplingChooser } from './chooser';
import type { GenerateOptions } from './options';
import { encodePrompt } from './prompt';
import type { FinishReason, GenerateResult, StreamChunk } from './result';

/**
 * Generates a chunk for each token, and a last one that carries the result. Nothing is computed until the consumer
 * asks for it, and breaking out of the loop frees the sequence.
 *
 * @example
 * ```ts
 * import { stream, type Model } from '@tokenstep/core';
 *
 * async function answer(model: Model, content: string): Promise<void> {
 *   for await (const chunk of stream(model, { messages: [{ role: 'user', content }] })) process.stdout.write(chunk.text);
 * }
 * ```
 */
export async function* stream<State = undefined>(
  model: Model,
  options: GenerateOptions<State>,
): AsyncGenerator<StreamChunk, GenerateResult, undefined> {
  const { vocabSize, contextLength, stopTokens } = model.info;
  const { maxTokens = Infinity, sampler, signal } = options;
  if (maxTokens !== Infinity) checkInteger('maxTokens', maxTokens, 0);
  signal?.throwIfAborted();
  const prompt = encodePrompt(model, options);
  const limit = Math.min(maxTokens, contextLength - prompt.length);
  const chooser = sampler ? samplingChooser(sampler, vocabSize, prompt.length) : greedyChooser;
  const decoder = createTextStream(model.tokenizer, { skipSpecial: true });
  const tokens: Token[] = [];
  let text = '';
  let finishReason: FinishReason = 'length';

  const sequence = model.createSequence();
  try {
    while (tokens.length < limit) {
      await sequence.step(tokens.length === 0 ? prompt : tokens.slice(-1), { ...chooser.needs, signal });
      sequence.commit();
      const token = chooser.choose(sequence);
      if (stopTokens.includes(token)) {
        finishReason = 'stop';
        break;
      }
      const piece = decoder.push(token);
      tokens.push(token);
      text += piece;
      yield { text: piece, tokens: [token] };
    }
  } finally {
    sequence.dispose();
  }

  const rest = decoder.flush();
  const usage = { promptTokens: prompt.length, completionTokens: tokens.length };
  const result = { text: text + rest, tokens, finishReason, usage };
  yield { text: rest, tokens: [], result };
  return result;
}

/** Runs {@link stream} to its end. */
export async function generate<State = undefined>(
  model: Model,
  options: GenerateOptions<State>,
): Promise<GenerateResult> {
  const chunks = stream(model, options);
  for (;;) {
    const next = await chunks.next();
    if (next.done) return next.value;
  }
}
