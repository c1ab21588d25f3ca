import { TokenstepError, type Drafter, type Model, type SampleContext, type Token } from '@tokenstep/core';
import { invalidArgument, isReplyMarker, runInSlices } from '@tokenstep/core/authoring';
import type { Processor } from '@tokenstep/sampler';
import type { Cursors } from './matcher/cursors';
import { CONTEXT_TOKENS, forcedTokens } from './matcher/forced-tokens';
import type { Matcher } from './matcher/matcher';
import { isWhole, type Position } from './matcher/position';
import { runAtOnce, type Work } from './work';

/**
 * A grammar, compiled for one model. Any number of generations may use it at once. Where a method takes `generated`,
 * that is the tokens after the prompt, without a stop token.
 */
export interface Constraint extends Disposable {
  /**
   * Masks the tokens that the grammar does not allow after the prompt, and the stop tokens until the text is whole. It
   * is a pure function of the history, and needs `context.promptLength`, which the ready-made loop gives.
   */
  readonly processor: Processor;
  /** Guesses the `forcedTokens`, such as those of the name of a required property. */
  readonly drafter: Drafter;
  /** Whether a text is a whole one of this grammar. */
  accepts(text: string): boolean;
  /** Whether the generated tokens are a whole text, so that a stop token may come next. Other tokens may too. */
  isComplete(generated: readonly Token[]): boolean;
  /**
   * The next tokens, where the grammar leaves no choice of text. They are those that the tokenizer gives that text
   * whatever follows it, so a loop can append them without sampling.
   */
  forcedTokens(generated: readonly Token[]): Token[];
  /**
   * The tokens that may come next, with the model's stop tokens if the text is whole. Token `t` is allowed if
   * `mask[t >> 5] & (1 << t)` is not 0.
   *
   * @param into - An earlier result, to write over.
   */
  mask(generated: readonly Token[], into?: Uint32Array): Uint32Array;
  /**
   * Reads generated tokens in slices, between which the event loop has its turns. It changes no result: call it before
   * a long `resume`, whose first mask would otherwise read them all at once.
   */
  catchUp(generated: readonly Token[]): Promise<void>;
  /** Lets go of its places in the grammar. The compiled grammar stays in the model's cache. */
  dispose(): void;
}

export interface Compiled {
  readonly constraint: Constraint;
  /** What `accepts` does, as work that can be interrupted. */
  readonly read: (text: string) => Work<boolean>;
}

/** For the constraints that nobody disposes of. */
const abandoned = new FinalizationRegistry<Cursors>((cursors) => cursors.clear());

/** @param replyLiterals - Given if the text is read from tokens, so that the markers of a reply may be special tokens. */
export function createConstraint(
  model: Model,
  matcher: Matcher,
  cursors: Cursors,
  replyLiterals?: readonly string[],
): Compiled {
  const { maskLength, specials } = matcher.vocabulary;
  // A generation's text leaves out special tokens, so no others can help to spell it.
  const isBanned = (token: Token): boolean => {
    const text = specials.get(token);
    return text !== undefined && !isReplyMarker({ literals: replyLiterals ?? [] }, text);
  };
  const bannedBits = new Map<number, number>();
  for (const token of specials.keys())
    if (isBanned(token)) bannedBits.set(token >> 5, (bannedBits.get(token >> 5) ?? 0) | (1 << token));
  const forcing = { matcher, tokenizer: model.tokenizer, parseSpecial: replyLiterals !== undefined };
  // Each function below keeps this alive, and may outlast the constraint.
  const held = { isDisposed: false };
  abandoned.register(held, cursors);
  let scratch: Uint32Array | undefined;

  function checkNotDisposed(): void {
    if (held.isDisposed) throw new TokenstepError('DISPOSED', 'This grammar has been disposed of: compile it again.');
  }

  function read(text: string): Work<boolean> {
    checkNotDisposed();
    if (typeof text !== 'string') throw invalidArgument('text', 'a string', text);
    return matcher.accepts(text);
  }

  function positionAt(history: readonly Token[], start: number): Position {
    checkNotDisposed();
    return cursors.at(history, start);
  }

  function fillMask(position: Position, stopTokens: readonly Token[], mask: Uint32Array): Uint32Array {
    matcher.fillMask(position, mask);
    for (const [word, bits] of bannedBits) mask[word] &= ~bits;
    for (const token of stopTokens) {
      if (isWhole(position)) mask[token >> 5] |= 1 << token;
      else mask[token >> 5] &= ~(1 << token);
    }
    return mask;
  }

  function forcedAfter(history: readonly Token[], start: number): Token[] {
    const before = history.slice(Math.max(start, history.length - CONTEXT_TOKENS));
    const forced = forcedTokens(forcing, positionAt(history, start), before);
    const firstBanned = forced.findIndex(isBanned);
    return firstBanned < 0 ? forced : forced.slice(0, firstBanned);
  }

  function* follow(generated: readonly Token[]): Work {
    const read: Token[] = [];
    for (const token of generated.slice(0, model.info.contextLength)) {
      if (read.push(token) % 128 > 0) continue;
      positionAt(read, 0);
      yield;
    }
  }

  function dispose(): void {
    held.isDisposed = true;
    cursors.clear();
    matcher.trim();
  }

  const constraint: Constraint = {
    processor(logits, history, context = {}) {
      const { stopTokens = model.info.stopTokens } = context;
      if (stopTokens.length === 0) {
        throw new TokenstepError(
          'INVALID_ARGUMENT',
          'A grammar ends its text with a stop token: leave ignoreEos off, or give stopTokens.',
        );
      }
      const position = positionAt(history, promptLengthOf(context));
      if (applyMask(logits, fillMask(position, stopTokens, (scratch ??= new Uint32Array(maskLength))))) return;
      throw new TokenstepError(
        'INVALID_GRAMMAR',
        "The grammar needs a character here that no token spells, or only a stop token: keep to the model's characters.",
      );
    },
    drafter: {
      name: 'grammar',
      draft: ({ history, context, maxTokens }) => forcedAfter(history, promptLengthOf(context)).slice(0, maxTokens),
    },
    accepts: (text) => runAtOnce(read(text)),
    isComplete: (generated) => isWhole(positionAt(checkGenerated(generated), 0)),
    forcedTokens: (generated) => forcedAfter(checkGenerated(generated), 0),
    mask(generated, into = new Uint32Array(maskLength)) {
      if (!(into instanceof Uint32Array) || into.length !== maskLength)
        throw invalidArgument('into', `a Uint32Array of length ${maskLength}`, into);
      return fillMask(positionAt(checkGenerated(generated), 0), model.info.stopTokens, into);
    },
    catchUp: async (generated) => runInSlices(follow(checkGenerated(generated))),
    dispose,
    [Symbol.dispose]: dispose,
  };
  return { constraint, read };
}

function checkGenerated(generated: unknown): readonly Token[] {
  if (!Array.isArray(generated)) throw invalidArgument('generated', 'an array of tokens', generated);
  return generated as Token[];
}

function promptLengthOf({ promptLength, droppedTokens = 0, tokenHealing }: SampleContext<unknown>): number {
  if (tokenHealing) {
    throw new TokenstepError(
      'INVALID_ARGUMENT',
      'A grammar cannot follow a healed prompt: leave tokenHealing off, and move the end of the prompt into the grammar.',
    );
  }
  if (promptLength === undefined)
    throw invalidArgument('context.promptLength', 'given when a grammar is used', undefined);
  if (droppedTokens === 0) return promptLength;
  throw new TokenstepError(
    'INVALID_ARGUMENT',
    'A grammar must see the generated tokens and no others: let no window drop one, and no hook inject one.',
  );
}

/** Sets the logit of each token that is not in the mask to -Infinity, and gives whether any token is left. */
function applyMask(logits: Float32Array, mask: Uint32Array): boolean {
  /** The logits before this index have been dealt with. */
  let done = 0;
  for (let word = 0; word < mask.length; word++) {
    if (mask[word] === 0) continue;
    const first = word << 5;
    if (done < first) logits.fill(-Infinity, done, first);
    for (let bits = ~mask[word]; bits !== 0; bits &= bits - 1)
      logits[first + 31 - Math.clz32(bits & -bits)] = -Infinity;
    done = first + 32;
  }
  logits.fill(-Infinity, done);
  return done > 0;
}
