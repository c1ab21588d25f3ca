import type { Token } from '../contract/token';
import type { Choice } from '../decoding/decoder-types';
import { TokenstepError } from '../errors';
import { isSliceOver, nextTurn } from '../slices';
import type { Request } from './request';
import type { TokenLog } from './token-log';

/** How many tokens one step replays. Each has a whole row of logits. */
export const REPLAY_ROWS = 32;

/**
 * Takes a completion through the tokens that the same request generated before. They are replayed as given, unless there
 * are hooks: a resumed generation does not list the text that those injected, so it is generated again to recover that.
 */
export class Resumption<State> {
  private readonly tokens: readonly Token[];
  private readonly needsLogits: boolean;

  constructor(
    { resume, options, signals }: Request<State>,
    private readonly log: TokenLog<State>,
    private readonly hasHooks: boolean,
  ) {
    const { allowedNext } = log;
    if (resume.length > 0 && !hasHooks && allowedNext && !allowedNext.includes(resume[0])) {
      throw new TokenstepError(
        'INVALID_ARGUMENT',
        'resume[0] does not begin with the end of the prompt: give the tokens of a request that had tokenHealing too.',
      );
    }
    this.tokens = resume;
    this.needsLogits =
      options.sampler?.advance !== undefined || options.logprobs !== undefined || signals !== undefined;
  }

  get isUnfinished(): boolean {
    return this.log.finalGenerated < this.tokens.length;
  }

  get isReplaying(): boolean {
    return this.isUnfinished && !this.hasHooks;
  }

  /** The tokens that the next step is to take as chosen, if any. */
  nextTokens(): readonly Token[] | undefined {
    const { generated } = this.log;
    return this.isReplaying ? this.tokens.slice(generated, generated + REPLAY_ROWS) : undefined;
  }

  /** The next choices, if nothing about them needs the model's logits. */
  async replayWithoutModel(): Promise<Choice<State>[] | undefined> {
    const tokens = this.needsLogits ? undefined : this.nextTokens();
    if (tokens && isSliceOver()) await nextTurn();
    return tokens?.map((token) => ({ token, origin: 'plain', state: this.log.final.state }));
  }

  /** Whether the generated token at `index` is a resumed one. Throws if it differs from the one that was given. */
  confirm(token: Token, index: number): boolean {
    if (index >= this.tokens.length) return false;
    if (token === this.tokens[index]) return true;
    throw new TokenstepError(
      'INVALID_ARGUMENT',
      `resume[${index}] is not the token that this request generates: with hooks, give the same seed and make them act as they did.`,
    );
  }
}
