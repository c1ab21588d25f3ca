import { isUtf8 } from 'node:buffer';
import { createTextStream } from '@tokenstep/core';
import type { GenerateResult, StreamChunk, TextStream, Token, TokenLogprobs, Tokenizer } from '@tokenstep/core';
import type { ChoiceWriter } from '../generation/task';

/** A prompt, to be repeated in front of its choices. */
export interface Echo {
  readonly text: string;
  /** Empty unless log-probabilities were asked for. */
  readonly entries: readonly Entry[];
}

/** A token, and where its text begins. The first of a prompt follows nothing, and so has no log-probabilities. */
interface Entry {
  readonly token: Token;
  readonly logprobs?: TokenLogprobs;
  readonly offset: number;
}

/** @param logprobs - One for each token but the first. */
export function echoOf(
  tokenizer: Tokenizer,
  text: string,
  tokens: readonly Token[],
  logprobs: readonly TokenLogprobs[] | undefined,
): Echo {
  if (!logprobs) return { text, entries: [] };
  const decoder = createTextStream(tokenizer);
  // The tokens may spell more than the text, such as a BOS before it.
  let offset = text.length - tokenizer.decode(tokens).length;
  const entries = tokens.map((token, at) => {
    const entry = { token, logprobs: at > 0 ? logprobs[at - 1] : undefined, offset: Math.max(offset, 0) };
    offset += decoder.push(token).length;
    return entry;
  });
  return { text, entries };
}

/** A choice of a plain completion. */
export class TextWriter implements ChoiceWriter {
  private readonly decoder: TextStream;
  private readonly entries: Entry[];
  private offset: number;
  private hasBegun = false;

  constructor(
    private readonly tokenizer: Tokenizer,
    private readonly echo: Echo = { text: '', entries: [] },
    resumed: readonly Token[] = [],
  ) {
    this.decoder = createTextStream(tokenizer, { skipSpecial: true });
    this.entries = [...echo.entries];
    this.offset = resumed.reduce((length, token) => length + this.decoder.push(token).length, echo.text.length);
  }

  push({ text, logprobs, result }: StreamChunk): object | undefined {
    const [isFirst, told] = [!this.hasBegun, this.hasBegun ? this.entries.length : 0];
    this.hasBegun = true;
    for (const each of logprobs ?? []) {
      this.entries.push({ token: each.token, logprobs: each, offset: this.offset });
      this.offset += this.decoder.push(each.token).length;
    }
    if (!isFirst && text === '' && !logprobs?.length && !result) return undefined;
    return {
      text: isFirst ? this.echo.text + text : text,
      logprobs: logprobs ? this.columns(this.entries.slice(told)) : null,
      finish_reason: result?.finishReason ?? null,
    };
  }

  whole({ text, logprobs, finishReason }: GenerateResult): object {
    return {
      text: this.echo.text + text,
      logprobs: logprobs ? this.columns(this.entries) : null,
      finish_reason: finishReason,
    };
  }

  private columns(entries: readonly Entry[]): object {
    return {
      tokens: entries.map(({ token }) => this.spell(token)),
      token_logprobs: entries.map(({ logprobs }) => logprobs?.logprob ?? null),
      // As at OpenAI, the token itself is listed even if it is not among the best.
      top_logprobs: entries.map(({ logprobs }) =>
        logprobs
          ? Object.fromEntries([...logprobs.top, logprobs].map(({ token, logprob }) => [this.spell(token), logprob]))
          : null,
      ),
      text_offset: entries.map(({ offset }) => offset),
    };
  }

  /** Part of a character is written as OpenAI writes it, so that two such tokens are two keys. */
  private spell(token: Token): string {
    const bytes = this.tokenizer.tokenBytes(token);
    if (isUtf8(bytes)) return this.tokenizer.decode([token]);
    return `bytes:${Array.from(bytes, (byte) => `\\x${byte.toString(16).padStart(2, '0')}`).join('')}`;
  }
}
