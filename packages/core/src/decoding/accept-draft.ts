import type { Sequence } from '../contract/sequence';
import type { Token } from '../contract/token';

/**
 * The one acceptance rule: a drafted token is accepted when it is the token that would have been chosen anyway. Call it
 * after `sequence.step([token, ...draft], { logits: 'all' })`. It yields each accepted token and then one more, and
 * commits a row only when its token is asked for, so leaving early keeps nothing of the rest.
 *
 * @param choose - Gives the token after a row, which has been committed by then.
 * @param firstRow - The row before the draft, if the step began with more than one token.
 */
export function* acceptDraft(
  sequence: Sequence,
  draft: ArrayLike<Token>,
  choose: (row: number) => Token,
  firstRow = 0,
): Generator<Token, void, undefined> {
  for (let depth = 0; depth <= draft.length; depth++) {
    sequence.commit(firstRow + depth + 1);
    const token = choose(firstRow + depth);
    yield token;
    if (token !== draft[depth]) return;
  }
}
