import { exp, log, type Model, type Token } from '@tokenstep/core';
import { checkInteger, checkNumber, checkOptionNames } from '@tokenstep/core/authoring';
import type { Processor } from '../processor';
import { repeatLength, spanStart, type HistorySpan } from './repetition';

/** A repeat counts as at most this much longer than is allowed, which bounds the work. The penalty is huge by then. */
const MAX_EXCESS = 64;

/** The settings of {@link dry}. */
export interface DryOptions extends HistorySpan {
  /** The penalty for extending a repeat of `allowedLength`. 0.8 is usual. */
  multiplier: number;
  /** What each further repeated token multiplies it by. Default: 1.75. */
  base?: number;
  /** A shorter repeat may be extended freely. Default: 2. */
  allowedLength?: number;
  /** Tokens that end a repeat and are never penalised, as from {@link dryBreakers}. Default: none. */
  breakers?: Iterable<Token>;
}

/** Don't repeat yourself: penalises a token that would extend a repeat, by more the longer the repeat is. */
export function dry(options: DryOptions): Processor {
  checkOptionNames('dry', options, {
    multiplier: true,
    base: true,
    allowedLength: true,
    breakers: true,
    lastN: true,
    includePrompt: true,
  });
  const { multiplier, base = 1.75, allowedLength = 2 } = options;
  checkNumber('dry.multiplier', multiplier, 0);
  checkNumber('dry.base', base, 1);
  checkInteger('dry.allowedLength', allowedLength, 1);
  const startOf = spanStart('dry.lastN', options);
  const breakers = new Set(options.breakers);
  return (logits, history, context) => {
    const start = startOf(history, context);
    const recent = history.slice(-(allowedLength + MAX_EXCESS));
    const limit = recent.length - 1 - recent.findLastIndex((token) => breakers.has(token));
    const longest = new Map<Token, number>();
    // A repeat can only end where the last token has been before.
    const last = history[history.length - 1];
    for (let next = start; (next = history.indexOf(last, next) + 1) > 0 && next < history.length;) {
      const length = repeatLength(history, start, next, limit);
      const token = history[next];
      if (length >= allowedLength && !breakers.has(token))
        longest.set(token, Math.max(length, longest.get(token) ?? 0));
    }
    for (const [token, length] of longest)
      logits[token] -= multiplier * exp(Math.min(80, log(base) * (length - allowedLength)));
  };
}

/** The tokens whose text holds any of `marks`. The default marks are llama.cpp's: a newline, `:`, `"` and `*`. */
export function dryBreakers(
  { tokenizer, info }: Pick<Model, 'tokenizer' | 'info'>,
  marks: readonly string[] = ['\n', ':', '"', '*'],
): Token[] {
  return Array.from({ length: info.vocabSize }, (_, token) => token).filter((token) => {
    const text = tokenizer.decode([token]);
    return marks.some((mark) => text.includes(mark));
  });
}
