import type { Model } from '../contract/model';
import type { SequenceOptions } from '../contract/scheduling';
import type { Sequence } from '../contract/sequence';
import { checkTokens, type Token } from '../contract/token';
import { invalidArgument, TokenstepError } from '../errors';
import type { SessionTransaction } from '../session/session';
import { encodeFragment, sharedLength } from '../text/fragment';
import type { GenerateOptions } from './options';
import { refuseMisplaced } from './request';
import { keepingNothing, type Prepared, type Target } from './target';

/**
 * A sequence that the caller holds. The generation works on a fork, and one step at the end appends its tokens to the
 * caller's sequence. A step that fails changes nothing, so there is never anything to undo.
 */
export class SequenceTarget implements Target {
  /** The sequence's tokens when the generation began. */
  private readonly held: readonly Token[];

  constructor(
    readonly model: Model,
    private readonly sequence: Sequence,
  ) {
    if (typeof (sequence as Partial<Sequence> | null)?.step !== 'function') {
      throw invalidArgument('sequence', 'one that model.createSequence gave', sequence);
    }
    this.held = [...sequence.tokens];
  }

  async prepare<State>(options: GenerateOptions<State>): Promise<Prepared<State>> {
    const { prompt, window, tokenHealing } = options;
    refuseMisplaced(options, ['messages'], 'a sequence takes a prompt to append, and a session takes messages');
    if (window) refuseMisplaced(options, ['window'], 'a sequence never loses tokens, so use a session');
    if (tokenHealing && prompt === undefined) {
      refuseMisplaced(
        options,
        ['tokenHealing'],
        'a sequence never loses tokens, so give the end of the text as prompt',
      );
    }
    await checkCanStep(this.sequence);
    if (this.held.length === 0) return { options: { ...options, prompt: prompt ?? [] } };
    const whole = [...this.held, ...this.tokensOf(prompt ?? [])];
    return { options: { ...options, prompt: whole }, fixedTokens: this.held.length };
  }

  begin(scheduling: SequenceOptions, initialState: unknown): SessionTransaction {
    // A drafter's own sequences cannot inherit this one's `cacheKey`, so by default they stay out of the prefix cache.
    const forDrafter = { ...scheduling, sharePrefix: scheduling.sharePrefix ?? false };
    return keepingNothing(this.sequence.fork(scheduling), forDrafter, initialState);
  }

  private tokensOf(prompt: string | ArrayLike<Token>): Token[] {
    const { tokenizer, info } = this.model;
    return typeof prompt === 'string' ? encodeFragment(tokenizer, prompt) : checkTokens(prompt, info.vocabSize);
  }

  async append(tokens: readonly Token[], signal?: AbortSignal): Promise<void> {
    const { sequence, held } = this;
    const isUnchanged = sequence.tokens.length === held.length && sharedLength(sequence.tokens, held) === held.length;
    if (!isUnchanged) {
      throw new TokenstepError(
        'STEP_IN_PROGRESS',
        'The sequence was changed during its generation: wait for the result first, or give each generation a fork.',
      );
    }
    if (tokens.length === held.length) return;
    await sequence.step(tokens.slice(held.length), { signal });
    sequence.commit();
  }
}

/**
 * Throws now what the step at the end would throw, such as `UNCOMMITTED_STEP`. An empty step computes nothing, and a
 * sequence that is ready refuses it only for being empty.
 */
async function checkCanStep(sequence: Sequence): Promise<void> {
  try {
    await sequence.step([]);
  } catch (error) {
    const isReady = error instanceof TokenstepError && error.code === 'EMPTY_INPUT';
    if (!isReady) throw error;
  }
}
