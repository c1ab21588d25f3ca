import type { Sampler } from '../contract/sampler';
import type { Sequence, StepOptions } from '../contract/sequence';
import { checkTokens, type Token } from '../contract/token';
import { checkedBest } from '../numerics/reduce';

/** How one generation turns rows into tokens. */
export interface Chooser {
  /** What a step must compute for `choose`. */
  readonly needs: StepOptions;
  /** The token after the last row of the sequence, which is committed. */
  choose(sequence: Sequence): Token;
}

/** Needs only the arg-max, so no vocabulary row leaves the backend. */
export const greedyChooser: Chooser = {
  needs: { logits: 'none', reductions: {} },
  choose: (sequence) => checkedBest(sequence.reductions()),
};

/** Owns the sampler's state, and one row of logits that it fills again for each token. */
export function samplingChooser<State>(sampler: Sampler<State>, vocabSize: number, promptLength: number): Chooser {
  const row = new Float32Array(vocabSize);
  let state = sampler.initialState;
  return {
    needs: { logits: 'last' },
    choose(sequence) {
      const context = { promptLength, completion: 0, state };
      const [token] = checkTokens(
        [sampler.sample(sequence.logits(undefined, row), sequence.tokens, context)],
        vocabSize,
      );
      // The row is read again because `sample` may have used it as scratch.
      if (sampler.advance) state = sampler.advance(state as State, token, sequence.logits(undefined, row));
      return token;
    },
  };
}
