import type { Model, ReplyFormat, SampleContext, Sampler, Token, Tokenizer } from '@tokenstep/core';
import { resolveFormat, type ReplySyntax } from '@tokenstep/core/authoring';

/**
 * A sampler that writes the end of the thinking once the reply has `budget` tokens, or where the model would end its
 * turn with no answer, and is otherwise `sampler`. The marker's tokens are generated like any others, from the history
 * alone, so drafters and `resume` need know nothing.
 */
export function closingThinking<State>(
  sampler: Sampler<State>,
  { tokenizer, info }: Model,
  format: ReplyFormat,
  budget: number,
): Sampler<State> {
  const closer = new ThinkingCloser(tokenizer, resolveFormat(format));

  function forcedByBudget(history: readonly Token[], context: SampleContext<unknown> = {}): Token | undefined {
    const { promptLength = 0, droppedTokens = 0 } = context;
    return history.length - promptLength + droppedTokens < budget ? undefined : closer.nextToken(history, context);
  }

  function choose(
    history: readonly Token[],
    context: SampleContext<unknown> | undefined,
    sample: () => Token,
    isAllowed: (token: Token) => boolean,
  ): Token {
    const forced = forcedByBudget(history, context);
    if (forced !== undefined && isAllowed(forced)) return forced;
    const sampled = sample();
    const endsTurn = info.stopTokens.includes(sampled) && context?.stopTokens?.includes(sampled);
    const closing = endsTurn ? closer.nextToken(history, context) : undefined;
    return closing !== undefined && isAllowed(closing) ? closing : sampled;
  }

  const { top } = sampler;
  const advance = sampler.advance?.bind(sampler);
  return {
    seed: sampler.seed,
    initialState: sampler.initialState,
    sample(logits, history, context) {
      // A token that a banned phrase has taken back would be taken back for ever.
      const isAllowed = (token: Token): boolean => logits[token] !== -Infinity;
      return choose(history, context, () => sampler.sample(logits, history, context), isAllowed);
    },
    advance:
      advance &&
      ((state, token, logits, history = [], context) =>
        forcedByBudget(history, context) === token ? state : advance(state, token, logits, history, context)),
    top: top && {
      // With 1, a backend could take the best tokens without asking.
      k: Math.max(top.k, 2),
      draw: top.draw?.bind(top),
      sample(best, history, context) {
        const sample = (): Token => top.sample(best.slice(0, top.k), history, context);
        return choose(history, context, sample, () => true);
      },
    },
  };
}

/** Tells from a history whether thinking is still open, and which token then goes towards closing it. */
class ThinkingCloser {
  private readonly lineBreak: Token;
  private readonly marker: readonly Token[];
  /** For each completion, a start of its reply after which there is nothing to close. It saves decoding that again. */
  private readonly settled = new Map<number, readonly Token[]>();

  constructor(
    private readonly tokenizer: Tokenizer,
    private readonly syntax: ReplySyntax,
  ) {
    this.lineBreak = tokenizer.encode('\n', { bos: false }).at(-1) as Token;
    this.marker = tokenizer.encode(syntax.thinkingEnd, { bos: false, parseSpecial: true });
  }

  nextToken(history: readonly Token[], context: SampleContext<unknown> = {}): Token | undefined {
    const { promptLength = 0, droppedTokens = 0, completion = 0 } = context;
    // A budget is short enough to run out before a window drops any of the reply.
    if (droppedTokens > 0) return undefined;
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
