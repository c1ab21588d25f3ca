import type { ReplyFormat, SampleContext, Sampler, Token, Tokenizer } from '@tokenstep/core';
import { resolveFormat, type ReplySyntax } from '@tokenstep/core/authoring';

/**
 * A sampler that writes the end of the thinking once the reply has `budget` tokens, and is otherwise `sampler`. The
 * marker's tokens are generated like any others, from the history alone, so drafters and `resume` need know nothing.
 */
export function withThinkingBudget<State>(
  sampler: Sampler<State>,
  tokenizer: Tokenizer,
  format: ReplyFormat,
  budget: number,
): Sampler<State> {
  const closer = new ThinkingCloser(tokenizer, resolveFormat(format), budget);
  const { top } = sampler;
  const advance = sampler.advance?.bind(sampler);
  return {
    seed: sampler.seed,
    initialState: sampler.initialState,
    sample(logits, history, context) {
      const closing = closer.nextToken(history, context);
      // A token that a banned phrase has taken back would be taken back for ever.
      const isAllowed = closing !== undefined && logits[closing] !== -Infinity;
      return isAllowed ? closing : sampler.sample(logits, history, context);
    },
    advance:
      advance &&
      ((state, token, logits, history = [], context) =>
        closer.nextToken(history, context) === token ? state : advance(state, token, logits, history, context)),
    top: top && {
      // With 1, a backend could take the best tokens without asking.
      k: Math.max(top.k, 2),
      sample: (best, history, context) =>
        closer.nextToken(history, context) ?? top.sample(best.slice(0, top.k), history, context),
    },
  };
}

/** Tells from a history whether thinking is still open past its budget, and which token then comes next. */
class ThinkingCloser {
  private readonly lineBreak: Token;
  private readonly marker: readonly Token[];
  /** For each completion, a start of its reply after which there is nothing to close. It saves decoding that again. */
  private readonly settled = new Map<number, readonly Token[]>();

  constructor(
    private readonly tokenizer: Tokenizer,
    private readonly syntax: ReplySyntax,
    private readonly budget: number,
  ) {
    this.lineBreak = tokenizer.encode('\n', { bos: false }).at(-1) as Token;
    this.marker = tokenizer.encode(syntax.thinkingEnd, { bos: false, parseSpecial: true });
  }

  nextToken(history: readonly Token[], context: SampleContext<unknown> = {}): Token | undefined {
    const { promptLength = 0, droppedTokens = 0, completion = 0 } = context;
    const generatedCount = history.length - promptLength + droppedTokens;
    // A budget is short enough to run out before a window drops any of the reply.
    if (generatedCount < this.budget || droppedTokens > 0) return undefined;
    if (this.settled.get(completion)?.every((token, index) => history[promptLength + index] === token))
      return undefined;

    const reply = history.slice(promptLength);
    const text = this.tokenizer.decode(reply);
    const stage = this.stageOf(text);
    if (stage === 'answer') this.settled.set(completion, reply);
    // A character that has been begun is finished first, as a grammar demands.
    if (stage !== 'thinking' || endsInsideCharacter(this.tokenizer, reply)) return undefined;

    const written = this.markerTokensAtEnd(reply);
    const needsLineBreak = written === 0 && text !== '' && !text.endsWith('\n');
    return needsLineBreak ? this.lineBreak : this.marker[written];
  }

  private stageOf(text: string): 'start' | 'thinking' | 'answer' {
    const { thinking, thinkingStart, thinkingEnd } = this.syntax;
    const [begun, opening] = [text.trimStart(), thinkingStart.trim()];
    if (thinking === 'open' || begun.startsWith(opening)) return text.includes(thinkingEnd) ? 'answer' : 'thinking';
    return opening.startsWith(begun) ? 'start' : 'answer';
  }

  private markerTokensAtEnd(reply: readonly Token[]): number {
    for (let count = Math.min(reply.length, this.marker.length - 1); count > 0; count--)
      if (reply.slice(-count).every((token, index) => token === this.marker[index])) return count;
    return 0;
  }
}

function endsInsideCharacter(tokenizer: Tokenizer, tokens: readonly Token[]): boolean {
  const decoder = new TextDecoder();
  // An unfinished character has at most three bytes.
  for (const token of tokens.slice(-3)) decoder.decode(tokenizer.tokenBytes(token), { stream: true });
  return decoder.decode() !== '';
}
