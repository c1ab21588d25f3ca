import { createDecoder, log } from '@tokenstep/core';
import type { DraftRequest, DraftSetup, Model, Sequence, Token } from '@tokenstep/core';

/** A sequence that is cheaper than the one that verifies, and goes the same way. */
export interface Guesser {
  readonly model: Model;
  readonly sequence: Sequence;
  /** The end of the history, which the sequence lacks: at least one token. */
  readonly tokens: readonly Token[];
  readonly minProbability: number;
}

/** Decodes a guess, with the generation's own sampler and so with its noise. */
export async function guess(
  { model, sequence, tokens, minProbability }: Guesser,
  { history, maxTokens, context, signal }: DraftRequest,
  { model: large, sampler }: DraftSetup,
): Promise<Token[]> {
  const decoder = createDecoder(model, sequence, { sampler, logprobs: minProbability > 0 ? 0 : undefined });
  const guessed: Token[] = [];
  const room = Math.min(maxTokens, model.info.contextLength + 1 - history.length);
  for (; guessed.length < room; tokens = guessed.slice(-1)) {
    const [{ token, state, logprobs }] = await decoder.step(tokens, { maxTokens: 1, context, signal });
    if (token >= large.info.vocabSize || (logprobs && logprobs.logprob < log(minProbability))) break;
    guessed.push(token);
    if (context.stopTokens?.includes(token)) break;
    context = { ...context, state };
  }
  return guessed;
}
