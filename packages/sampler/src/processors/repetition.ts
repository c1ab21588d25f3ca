import type { SampleContext, Token } from '@tokenstep/core';
import { checkInteger, checkNumber, checkOptionNames, invalidArgument } from '@tokenstep/core/authoring';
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
  return (history, context) => {
    const first = includePrompt ? 0 : context?.promptLength;
    if (first === undefined)
      throw invalidArgument('context.promptLength', 'given when the prompt is not penalized', first);
    return Math.max(history.length - lastN, first);
  };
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

/** Scratch space for each token's count, all zero between calls. A `Map` takes ten times as long. */
let counts = new Int32Array();

/** Lowers the logits of the tokens that have appeared. */
export function penalties(options: PenaltyOptions): Processor {
  checkOptionNames('penalties', options, {
    repeat: true,
    frequency: true,
    presence: true,
    lastN: true,
    includePrompt: true,
  });
  const { repeat = 1, frequency = 0, presence = 0 } = options;
  if (!(Number.isFinite(repeat) && repeat > 0))
    throw invalidArgument('repeatPenalty', 'a finite number above 0', repeat);
  checkNumber('frequencyPenalty', frequency);
  checkNumber('presencePenalty', presence);
  const startOf = spanStart('penaltyLastN', options);
  return (logits, history, context) => {
    if (counts.length < logits.length) counts = new Int32Array(logits.length);
    for (const token of countTokens(history, startOf(history, context), counts)) {
      const logit = logits[token];
      logits[token] = (logit > 0 ? logit / repeat : logit * repeat) - counts[token] * frequency - presence;
      counts[token] = 0;
    }
  };
}

/** Adds each token from `start` on to its count, and gives those that it met. */
function countTokens(history: readonly Token[], start: number, totals: Int32Array): Token[] {
  const met: Token[] = [];
  for (let at = start; at < history.length; at++) if (totals[history[at]]++ === 0) met.push(history[at]);
  return met;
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
