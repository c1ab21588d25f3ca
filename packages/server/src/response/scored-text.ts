import { createTextStream, type TextStream, type Token, type TokenLogprobs, type Tokenizer } from '@tokenstep/core';
import { isSliceOver, nextTurn } from '@tokenstep/core/authoring';
import { LogprobLog } from './logprob-log';

/** A token, and where its text begins. The first of a prompt follows nothing, and so has no log-probabilities. */
export interface ScoredToken {
  readonly token: Token;
  readonly logprobs?: TokenLogprobs;
  /** In code points, as OpenAI counts. */
  readonly offset: number;
}

/** The tokens of a plain completion or of its prompt, with their log-probabilities and their places in the text. */
export class ScoredText {
  private readonly decoder: TextStream;
  private readonly log = new LogprobLog();
  private offsets: number[] = [];
  private unscored?: Token;

  /** @param end - Where the text begins. */
  constructor(
    tokenizer: Tokenizer,
    private end: number,
    skipSpecial: boolean,
  ) {
    this.decoder = createTextStream(tokenizer, { skipSpecial });
  }

  /** @param scores - One for each token but the first. */
  static async ofPrompt(
    tokenizer: Tokenizer,
    text: string,
    tokens: readonly Token[],
    scores: AsyncIterable<TokenLogprobs>,
  ): Promise<ScoredText> {
    // The tokens may spell more than the text, such as a BOS before it.
    const scored = new ScoredText(tokenizer, codePoints(text) - codePoints(tokenizer.decode(tokens)), false);
    scored.unscored = tokens[0];
    scored.offsets.push(scored.advance(tokens[0]));
    for await (const logprobs of scores) scored.push(logprobs);
    return scored;
  }

  get length(): number {
    return this.offsets.length;
  }

  at(index: number): ScoredToken {
    const offset = this.offsets[index];
    if (this.unscored !== undefined && index === 0) return { token: this.unscored, offset };
    const logprobs = this.log.at(this.unscored === undefined ? index : index - 1);
    return { token: logprobs.token, logprobs, offset };
  }

  push(logprobs: TokenLogprobs): void {
    this.log.push(logprobs);
    this.offsets.push(this.advance(logprobs.token));
  }

  /** Moves past tokens that the client already has. */
  async skip(tokens: readonly Token[]): Promise<void> {
    for (const [index, token] of tokens.entries()) {
      this.advance(token);
      if (index % 256 === 0 && isSliceOver()) await nextTurn();
    }
  }

  /** Forgets the tokens so far, but not where they end. */
  clear(): void {
    this.log.length = 0;
    this.offsets = [];
  }

  /** Gives the token's offset. */
  private advance(token: Token): number {
    const offset = Math.max(this.end, 0);
    this.end += codePoints(this.decoder.push(token));
    return offset;
  }
}

export function codePoints(text: string): number {
  return Array.from(text).length;
}
