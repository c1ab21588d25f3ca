import { TokenstepError, type Token } from '@tokenstep/core';
import type { Matcher } from './matcher';
import type { Position } from './position';

/** A path through the grammar. `positions[n]` is the place after the first `n` of its tokens. */
interface Cursor {
  readonly tokens: Token[];
  readonly positions: Position[];
}

const MAX_CURSORS = 64;

/** A cursor that would have to go further back than this is taken to be another generation's. */
const MAX_ROLLBACK = 16;

/**
 * Finds the position after any tokens without reading them all again. The cursors are only cache: any of them can be
 * brought to any history, and there are several so that generations which share a grammar each find one close by.
 */
export class Cursors {
  /** The least recently used first. */
  private readonly cursors: Cursor[] = [];

  /** @param usage - Counts the cursors of all of a model's grammars. */
  constructor(
    private readonly matcher: Matcher,
    private readonly usage: { cursors: number },
  ) {}

  /** The position after the tokens of `history` from index `start` on. */
  at(history: readonly Token[], start: number): Position {
    const { tokens, positions } = this.rewindTo(history, start);
    for (let index = start + tokens.length; index < history.length; index++) {
      const bytes = this.matcher.vocabulary.bytes[history[index]] as Uint8Array | undefined;
      const position = bytes?.length ? this.matcher.after(positions[tokens.length], bytes) : undefined;
      if (!position) throw strayToken(tokens.length);
      tokens.push(history[index]);
      positions.push(position);
    }
    return positions[tokens.length];
  }

  clear(): void {
    this.usage.cursors -= this.cursors.splice(0).length;
  }

  /** A cursor whose tokens are as long a beginning of the history as any cursor has. */
  private rewindTo(history: readonly Token[], start: number): Cursor {
    const { cursors } = this;
    let nearest: Cursor = { tokens: [], positions: [this.matcher.start] };
    let shared = -1;
    for (const cursor of cursors) {
      const length = sharedLength(cursor.tokens, history, start);
      if (length < shared || (length === shared && cursor.tokens.length > nearest.tokens.length)) continue;
      nearest = cursor;
      shared = length;
    }

    if (shared >= 0 && nearest.tokens.length - shared <= MAX_ROLLBACK) {
      cursors.splice(cursors.indexOf(nearest), 1);
      while (nearest.tokens.length > shared) {
        nearest.tokens.pop();
        nearest.positions.pop();
      }
    } else {
      if (shared >= 0)
        nearest = { tokens: nearest.tokens.slice(0, shared), positions: nearest.positions.slice(0, shared + 1) };
      if (cursors.length === MAX_CURSORS) cursors.shift();
      else this.usage.cursors++;
    }
    cursors.push(nearest);
    return nearest;
  }
}

function sharedLength(tokens: readonly Token[], history: readonly Token[], start: number): number {
  const most = Math.min(tokens.length, history.length - start);
  let length = 0;
  while (length < most && tokens[length] === history[start + length]) length++;
  return length;
}

function strayToken(index: number): TokenstepError {
  return new TokenstepError(
    'INVALID_ARGUMENT',
    `The grammar does not allow token ${index} after the prompt: give it only tokens that were generated under it.`,
  );
}
