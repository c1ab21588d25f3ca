import type { Sequence } from '../contract/sequence';
import type { Token } from '../contract/token';
import { checkInteger, checkNumber, TokenstepError } from '../errors';
import { checkOptionNames } from '../option-names';
import type { Logprob } from './logprobs';

/** How signals are summed up. */
export interface SignalOptions {
  /** How many tokens a window holds, from 1 to 1024. Default: 16. */
  window?: number;
  /** An entropy above this many nats is high. Default: 4. */
  highEntropy?: number;
}

/** How sure the model was where it chose a token. These are its own figures, before any sampler changed the logits. */
export interface TokenSignals {
  /** The token that was chosen. */
  readonly token: Token;
  /** In nats. */
  readonly entropy: number;
  /** The two likeliest tokens, best first. */
  readonly top: readonly Logprob[];
  /** The first one's log-probability less the second's. Infinity if only one token was possible. */
  readonly margin: number;
  /** Whether the token generated before it was the same. */
  readonly isRepeat: boolean;
  /** The window that ends with it. */
  readonly window: WindowSignals;
}

/** The signals of the last few generated tokens. */
export interface WindowSignals {
  /** How many there are, which is fewer than a whole window at the start. */
  readonly tokens: number;
  /** Their mean entropy. */
  readonly meanEntropy: number;
  /** Their highest entropy. */
  readonly maxEntropy: number;
  /** Their mean margin. */
  readonly meanMargin: number;
  /** Their lowest margin. */
  readonly minMargin: number;
  /** How many of them had a high entropy. */
  readonly highEntropyTokens: number;
  /** How many of them were repeats. */
  readonly repeats: number;
}

/** Undefined if signals are not wanted. */
export function signalSettings(option: boolean | SignalOptions | undefined): Required<SignalOptions> | undefined {
  return option ? checkOptions(option === true ? {} : option) : undefined;
}

function checkOptions(options: SignalOptions): Required<SignalOptions> {
  checkOptionNames('signals', options, { window: true, highEntropy: true });
  const { window = 16, highEntropy = 4 } = options;
  checkInteger('signals.window', window, 1, 1024);
  checkNumber('signals.highEntropy', highEntropy, 0);
  return { window, highEntropy };
}

/**
 * Reads a token's signals from a row of the last step, which must have asked for
 * `reductions: { topK: 2, logSumExp: true, entropy: true }`. It needs no logits.
 *
 * @param earlier - The signals of the tokens before it, oldest first. Only the last window's worth is read.
 */
export function readSignals(
  sequence: Sequence,
  row: number,
  token: Token,
  earlier: readonly TokenSignals[] = [],
  options: SignalOptions = {},
): TokenSignals {
  const { window, highEntropy } = checkOptions(options);
  const { topK, logSumExp, entropy } = sequence.reductions(row);
  if (topK.length < 2 || logSumExp === undefined || entropy === undefined) {
    throw new TokenstepError(
      'ROW_NOT_COMPUTED',
      `Row ${row} has no signals: step with reductions: { topK: 2, logSumExp: true, entropy: true }.`,
    );
  }
  const top = topK.slice(0, 2).map((best) => ({ token: best.token, logprob: best.logit - logSumExp }));
  const margin = topK[0].logit - topK[1].logit;
  const isRepeat = token === earlier.at(-1)?.token;
  const members = [...earlier.slice(Math.max(0, earlier.length + 1 - window)), { entropy, margin, isRepeat }];
  return { token, entropy, top, margin, isRepeat, window: summarise(members, highEntropy) };
}

function summarise(
  members: readonly Pick<TokenSignals, 'entropy' | 'margin' | 'isRepeat'>[],
  highEntropy: number,
): WindowSignals {
  const entropies = members.map(({ entropy }) => entropy);
  const margins = members.map(({ margin }) => margin);
  const mean = (values: number[]): number => values.reduce((sum, value) => sum + value) / values.length;
  return {
    tokens: members.length,
    meanEntropy: mean(entropies),
    maxEntropy: Math.max(...entropies),
    meanMargin: mean(margins),
    minMargin: Math.min(...margins),
    highEntropyTokens: entropies.filter((entropy) => entropy > highEntropy).length,
    repeats: members.filter(({ isRepeat }) => isRepeat).length,
  };
}
