import { checkInteger, checkNumber, checkOptionNames, invalidArgument } from '@tokenstep/core/authoring';
import type { Hook, HookResult, TokenEvent } from '@tokenstep/core';

/** When a start is uncertain. Both must hold. */
export interface UncertainStartOptions {
  /** The first token's entropy is above this many nats. Default: 3. */
  entropyAbove?: number;
  /** Its margin is below this many nats. Default: 0.05. */
  marginBelow?: number;
}

/** When a generation has drifted. The window, and which entropy is high, are set by its `signals` option. */
export interface DriftOptions {
  /** It never has before this many tokens have been generated. Default: 12. */
  afterTokens?: number;
  /** It does so at most once in this many tokens. Default: 32. */
  everyTokens?: number;
  /** It has if at least this share of the tokens in the window have a high entropy. Default: 0.75. */
  highEntropyShare?: number;
  /** It also has if the window holds at least this many immediate repeats. Default: 3. */
  repeats?: number;
}

/** A hook that calls `act` if the model is unsure of its first token. */
export function onUncertainStart(act: (event: TokenEvent) => HookResult, options: UncertainStartOptions = {}): Hook {
  checkOptionNames('onUncertainStart', options, { entropyAbove: true, marginBelow: true });
  const { entropyAbove = 3, marginBelow = 0.05 } = options;
  checkAct(act);
  checkNumber('entropyAbove', entropyAbove, 0);
  if (marginBelow !== Infinity) checkNumber('marginBelow', marginBelow, 0);
  return {
    afterPrefill: (event) =>
      event.signals.entropy > entropyAbove && event.signals.margin < marginBelow ? act(event) : undefined,
  };
}

/** A hook that calls `act` when the model has been unsure for a while, or repeats a token. Generations may share it. */
export function onDrift(act: (event: TokenEvent) => HookResult, options: DriftOptions = {}): () => Hook {
  checkOptionNames('onDrift', options, { afterTokens: true, everyTokens: true, highEntropyShare: true, repeats: true });
  const { afterTokens = 12, everyTokens = 32, highEntropyShare = 0.75, repeats = 3 } = options;
  checkAct(act);
  checkInteger('afterTokens', afterTokens, 0);
  checkInteger('everyTokens', everyTokens, 1);
  if (highEntropyShare !== Infinity) checkNumber('highEntropyShare', highEntropyShare, 0, 1);
  if (repeats !== Infinity) checkInteger('repeats', repeats, 1);
  return () => {
    let earliest = afterTokens;
    return {
      onToken(event) {
        const { window } = event.signals;
        const hasDrifted = window.highEntropyTokens >= highEntropyShare * window.tokens || window.repeats >= repeats;
        if (event.index < earliest || !hasDrifted) return undefined;
        earliest = event.index + everyTokens;
        return act(event);
      },
    };
  };
}

function checkAct(act: unknown): void {
  if (typeof act !== 'function') throw invalidArgument('The first argument', 'a function that takes the event', act);
}
