import { createDecoder, log, TokenstepError } from '@tokenstep/core';
import type { Choice, DraftRequest, DraftSetup, Model, Sequence, Token } from '@tokenstep/core';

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
    const choice = firstChoice(model, await decoder.step(tokens, { maxTokens: 1, context, signal }));
    if (!choice) break;
    const { token, state, logprobs } = choice;
    if (token >= large.info.vocabSize || (logprobs && logprobs.logprob < log(minProbability))) break;
    guessed.push(token);
    if (context.stopTokens?.includes(token)) break;
    context = { ...context, state };
  }
  return guessed;
}

/** Undefined if the sampler allows only tokens that a draft head's smaller vocabulary lacks, as a grammar may. */
function firstChoice<State>(model: Model, choices: Iterable<Choice<State>>): Choice<State> | undefined {
  try {
    const [choice] = choices;
    return choice;
  } catch (error) {
    if (model.info.draftHead && error instanceof TokenstepError && error.code === 'INVALID_LOGITS') return undefined;
    throw error;
  }
}
