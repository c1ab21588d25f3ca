import { greedyToken, log, type DraftRequest, type DraftSetup, type Token } from '@tokenstep/core';
import type { Guesser } from './guess';

/** Guesses in one step of a block head: each row after the first is a mask, whose logits are for the token in its place. */
export async function guessBlock(
  { sequence, tokens, minProbability }: Guesser,
  { history, maxTokens, context, signal }: DraftRequest,
  { sampler }: DraftSetup,
  maskToken: Token,
): Promise<Token[]> {
  const block = [...tokens, ...new Array<Token>(maxTokens).fill(maskToken)];
  const reductions = minProbability > 0 ? ({ rows: 'all', logSumExp: true } as const) : undefined;
  await sequence.step(block, { logits: 'all', reductions, signal });

  const text = [...history];
  let scratch: Float32Array | undefined;
  const logitsOf = (row: number): Float32Array => (scratch = sequence.logits(row, scratch));
  for (let row = tokens.length; row < block.length; row++) {
    const token = sampler ? sampler.sample(logitsOf(row), text, context) : greedyToken(logitsOf(row));
    if (reductions && logitsOf(row)[token] - Number(sequence.reductions(row).logSumExp) < log(minProbability)) break;
    if (sampler?.advance)
      context = { ...context, state: sampler.advance(context.state, token, logitsOf(row), text, context) };
    text.push(token);
    if (context.stopTokens?.includes(token)) break;
  }
  return text.slice(history.length);
}
