import type { GenerateResult, StreamChunk, TokenLogprobs, Tokenizer } from '@tokenstep/core';
import type { ChoiceWriter } from './choices-responder';
import type { CompletionBody } from '../request/completion';
import { LazyArray } from './json-parts';
import { codePoints, ScoredText, type ScoredToken } from './scored-text';
import { spell } from './token-cache';

/** A prompt, to be repeated in front of its choices. */
export interface Echo {
  readonly text: string;
  /** Present if log-probabilities were asked for. */
  readonly scored?: ScoredText;
}

/** A choice of a plain completion. */
export class TextWriter implements ChoiceWriter {
  /** The generated tokens that have not been sent. Present if log-probabilities were asked for. */
  private scored?: ScoredText;
  private hasBegun = false;

  constructor(
    private readonly tokenizer: Tokenizer,
    private readonly body: CompletionBody,
    private readonly echo: Echo = { text: '' },
  ) {}

  async push({ text, logprobs, result }: StreamChunk): Promise<object | undefined> {
    const isFirst = !this.hasBegun;
    this.hasBegun = true;
    if (isFirst && logprobs) {
      this.scored = new ScoredText(this.tokenizer, codePoints(this.echo.text), true);
      await this.scored.skip(this.body.resume?.token_ids ?? []);
    }
    if (this.body.stream) this.scored?.clear();
    for (const each of logprobs ?? []) this.scored?.push(each);
    if (!this.body.stream || (!isFirst && text === '' && !logprobs?.length && !result)) return undefined;
    return this.fields(isFirst ? this.echo : { text: '' }, text, result);
  }

  whole(result: GenerateResult): object {
    return this.fields(this.echo, result.text, result);
  }

  private fields(echo: Echo, text: string, result?: GenerateResult): object {
    return {
      text: echo.text + text,
      logprobs: this.scored ? this.columns(echo.scored, this.scored) : null,
      finish_reason: result?.finishReason ?? null,
    };
  }

  private columns(prompt: ScoredText | undefined, generated: ScoredText): object {
    const echoed = prompt?.length ?? 0;
    const column = (cell: (scored: ScoredToken) => unknown): LazyArray =>
      new LazyArray(echoed + generated.length, (index) =>
        cell(prompt && index < echoed ? prompt.at(index) : generated.at(index - echoed)),
      );
    return {
      tokens: column(({ token }) => spell(this.tokenizer, token)),
      token_logprobs: column(({ logprobs }) => logprobs?.logprob ?? null),
      top_logprobs: column(({ logprobs }) => (logprobs ? this.alternatives(logprobs) : null)),
      text_offset: column(({ offset }) => offset),
    };
  }

  /** As at OpenAI, the token itself is listed even if it is not among the best. */
  private alternatives(logprobs: TokenLogprobs): object {
    return Object.fromEntries(
      [...logprobs.top, logprobs].map(({ token, logprob }) => [spell(this.tokenizer, token), logprob]),
    );
  }
}
