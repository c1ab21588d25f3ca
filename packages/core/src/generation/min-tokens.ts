import type { SampleContext, Sampler, TopSampler } from '../contract/sampler';
import type { Token } from '../contract/token';
import { greedy } from '../decoding/chooser';

/**
 * The same sampler, shown no stop token until `count` tokens have been generated. It reads that number from its
 * arguments, so it holds for every row of a draft, and a drafter that shares it does not guess a stop token either.
 */
export function withMinTokens(
  count: number,
  stopTokens: readonly Token[],
  sampler: Sampler<unknown> = greedy,
): Sampler<unknown> {
  function forbidden(history: readonly Token[], context: SampleContext<unknown> = {}): readonly Token[] {
    const { promptLength = 0, droppedTokens = 0 } = context;
    const generated = history.length - promptLength + droppedTokens;
    return generated < count ? stopTokens : [];
  }

  function masked(logits: Float32Array, history: readonly Token[], context?: SampleContext<unknown>): Float32Array {
    const tokens = forbidden(history, context);
    if (tokens.length === 0) return logits;
    const row = logits.slice();
    for (const token of tokens) row[token] = -Infinity;
    return row;
  }

  /** Asks for enough of the best tokens that `k` are left, even if every stop token is among them. */
  function widened(top: TopSampler<unknown>): TopSampler<unknown> {
    return {
      k: top.k + stopTokens.length,
      draw: top.draw?.bind(top),
      sample(best, history, context) {
        const tokens = forbidden(history, context);
        const left = best.filter(({ token }) => !tokens.includes(token));
        return top.sample(left.slice(0, top.k), history, context);
      },
    };
  }

  const advance = sampler.advance?.bind(sampler);
  return {
    seed: sampler.seed,
    initialState: sampler.initialState,
    top: sampler.top && widened(sampler.top),
    sample: (logits, history, context) => sampler.sample(masked(logits, history, context), history, context),
    advance:
      advance &&
      ((state, token, logits, history = [], context) =>
        advance(state, token, masked(logits, history, context), history, context)),
  };
}
