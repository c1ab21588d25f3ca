import { TokenstepError } from '@tokenstep/core';
import { invalidArgument } from '@tokenstep/core/authoring';
import type { Drafter, Model, SampleContext, Token, Tokenizer } from '@tokenstep/core';
import type { Processor } from '@tokenstep/sampler';
import type { Cursors } from './xgrammar/cursors';
import type { Engine } from './xgrammar/engine';

/** A grammar, compiled for one model. Any number of generations may use it at once. */
export interface Constraint extends Disposable {
  /**
   * Masks the tokens that the grammar does not allow after the prompt, and the stop tokens until the text is whole. It
   * is a pure function of the history, and needs `context.promptLength`, which the ready-made loop gives.
   */
  readonly processor: Processor;
  /** Guesses the text that the grammar forces next, such as the name of a required property. */
  readonly drafter: Drafter;
  /** Frees what it holds in WebAssembly's memory. The compiled grammar stays in the cache. */
  dispose(): void;
}

/** For the constraints that nobody disposes of. */
const abandoned = new FinalizationRegistry<Cursors>((cursors) => cursors.dispose());

/** @param banned - Tokens that are masked although the grammar allows their text. */
export function createConstraint(
  model: Model,
  engine: Engine,
  cursors: Cursors,
  banned: readonly Token[],
): Constraint & { isWhole: (text: string) => boolean } {
  // Each function below keeps this alive, and may outlast the constraint.
  const held = { cursors };
  abandoned.register(held, cursors);

  const processor: Processor = (logits, history, context = {}) => {
    const { stopTokens = model.info.stopTokens } = context;
    if (stopTokens.length === 0) {
      throw new TokenstepError(
        'INVALID_ARGUMENT',
        'A grammar ends its text with a stop token: leave ignoreEos off, or give stopTokens.',
      );
    }
    const { mask, canEnd } = held.cursors.at(generated(history, context), (matcher) => ({
      mask: engine.mask(matcher),
      canEnd: engine.canEnd(matcher),
    }));
    for (const token of [...banned, ...stopTokens]) mask[token >> 5] &= ~(1 << token);
    if (canEnd) for (const token of stopTokens) mask[token >> 5] |= 1 << token;
    applyMask(logits, mask);
  };
  const drafter: Drafter = {
    name: 'grammar',
    draft({ history, context, maxTokens }) {
      const forced = held.cursors.at(generated(history, context), (matcher) => matcher.FindJumpForwardString());
      return encodeContinuation(model.tokenizer, forced, banned.length === 0).slice(0, maxTokens);
    },
  };
  const dispose = (): void => held.cursors.dispose();
  const isWhole = (text: string): boolean =>
    held.cursors.at([], (matcher) => {
      if (!matcher.AcceptString(new TextEncoder().encode(text), false)) return false;
      const canEnd = engine.canEnd(matcher);
      matcher.Rollback(1);
      return canEnd;
    });
  return { processor, drafter, isWhole, dispose, [Symbol.dispose]: dispose };
}

function generated(history: readonly Token[], { promptLength, droppedTokens = 0 }: SampleContext<unknown>): Token[] {
  if (promptLength === undefined)
    throw invalidArgument('context.promptLength', 'given when a grammar is used', undefined);
  if (droppedTokens === 0) return history.slice(promptLength);
  throw new TokenstepError(
    'INVALID_ARGUMENT',
    'A grammar must see the generated tokens and no others: let no window drop one, and no hook inject one.',
  );
}

function applyMask(logits: Float32Array, mask: Int32Array): void {
  for (let start = 0; start < logits.length; start += 32) {
    const word = mask[start >> 5] | 0;
    if (word === 0) logits.fill(-Infinity, start, start + 32);
    else if (word !== -1) for (let bit = 0; bit < 32; bit++) if (!(word & (1 << bit))) logits[start + bit] = -Infinity;
  }
}

/** The tokens of a text that goes on from another. SentencePiece puts a space before one that stands alone. */
function encodeContinuation(tokenizer: Tokenizer, text: string, parseSpecial: boolean): Token[] {
  if (text === '') return [];
  const tokens = tokenizer.encode(text, { bos: false, parseSpecial });
  if (tokenizer.decode(tokens) === text) return tokens;
  const led = tokenizer.encode(`\n${text}`, { bos: false, parseSpecial });
  return [1, 2].map((skipped) => led.slice(skipped)).find((rest) => tokenizer.decode(rest) === text) ?? [];
}
