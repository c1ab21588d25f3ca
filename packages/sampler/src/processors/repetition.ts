import { checkInteger, checkNumber, invalidArgument, type SampleContext, type Token } from '@tokenstep/core';
import type { Processor } from '../processor';

/** Which tokens of the history count as already said. */
export interface HistorySpan {
  /** Only this many of the last. Default: all. */
  lastN?: number;
  /** Whether the prompt's count. Default: true. */
  includePrompt?: boolean;
}

/** Checks a span, and gives a function that finds where it starts in a history. */
export function spanStart(
  name: string,
  span: HistorySpan,
): (history: readonly Token[], context?: SampleContext<unknown>) => number {
  const { lastN = Infinity, includePrompt = true } = span;
  if (lastN !== Infinity) checkInteger(name, lastN, 0);
  return (history, context) => Math.max(history.length - lastN, includePrompt ? 0 : (context?.promptLength ?? 0));
}

/** The settings of {@link penalties}. */
export interface PenaltyOptions extends HistorySpan {
  /** Divides a positive logit, and multiplies a negative one, of a token that has appeared. Default: 1. */
  repeat?: number;
  /** Subtracted for each time that a token has appeared. Default: 0. */
  frequency?: number;
  /** Subtracted if a token has appeared at all. Default: 0. */
  presence?: number;
}

/** Lowers the logits of the tokens that have appeared. */
export function penalties(options: PenaltyOptions): Processor {
  const { repeat = 1, frequency = 0, presence = 0 } = options;
  if (!(Number.isFinite(repeat) && repeat > 0))
    throw invalidArgument('repeatPenalty', 'a finite number above 0', repeat);
  checkNumber('frequencyPenalty', frequency);
  checkNumber('presencePenalty', presence);
  const startOf = spanStart('penaltyLastN', options);
  return (logits, history, context) => {
    const counts = new Map<Token, number>();
    for (let at = startOf(history, context); at < history.length; at++)
      counts.set(history[at], (counts.get(history[at]) ?? 0) + 1);
    for (const [token, count] of counts) {
      const logit = logits[token];
      logits[token] = (logit > 0 ? logit / repeat : logit * repeat) - count * frequency - presence;
    }
  };
}

/** Masks each token that would complete a run of `n` tokens that the history already has. 0 masks none. */
export function noRepeatNgram(n: number): Processor {
  checkInteger('noRepeatNgram', n, 0);
  return (logits, history) => {
    for (let next = n - 1; n > 0 && next < history.length; next++) {
      if (repeatLength(history, 0, next, n - 1) === n - 1) logits[history[next]] = -Infinity;
    }
  };
}

/** How many tokens before `end`, back to `start` and at most `limit`, equal those at the end of the history. */
export function repeatLength(history: readonly Token[], start: number, end: number, limit: number): number {
  let length = 0;
  while (length < limit && end - length > start && history[end - length - 1] === history[history.length - length - 1])
    length++;
  return length;
}
