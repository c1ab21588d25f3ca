import { TokenstepError, type Token } from '@tokenstep/core';
import type { Handle, Matcher } from './binding';
import type { Engine } from './engine';

interface Cursor {
  readonly matcher: Matcher;
  /** What it has accepted. */
  readonly tokens: Token[];
}

const MAX_CURSORS = 64;

/** A cursor that would have to go further back than this is taken to be another generation's. */
const MAX_ROLLBACK = 16;

/**
 * The matchers of one compiled grammar. They are only cache: any of them can be brought to any history, and there are
 * several so that generations which share the grammar each find one close by.
 */
export class Cursors {
  /** The least recently used first. */
  private readonly cursors: Cursor[] = [];
  private isDisposed = false;

  constructor(
    private readonly engine: Engine,
    private readonly compiled: Handle,
  ) {}

  /** Reads from a matcher that has accepted `tokens`. `read` must leave it as it was. */
  at<T>(tokens: readonly Token[], read: (matcher: Matcher) => T): T {
    if (this.isDisposed) throw new TokenstepError('DISPOSED', 'This grammar has been disposed of: compile it again.');
    return this.engine.guard(() => {
      const cursor = this.nearest(tokens);
      const shared = sharedLength(cursor.tokens, tokens);
      cursor.matcher.Rollback(cursor.tokens.splice(shared).length);
      for (const token of tokens.slice(shared)) {
        if (!cursor.matcher.AcceptToken(token, false)) throw strayToken(cursor.tokens.length);
        cursor.tokens.push(token);
      }
      return read(cursor.matcher);
    });
  }

  dispose(): void {
    if (this.isDisposed) return;
    this.isDisposed = true;
    for (const { matcher } of this.cursors.splice(0)) this.engine.deleteMatcher(matcher);
    this.compiled.delete();
  }

  private nearest(tokens: readonly Token[]): Cursor {
    const { cursors } = this;
    const distances = cursors.map((cursor) => {
      const shared = sharedLength(cursor.tokens, tokens);
      const back = cursor.tokens.length - shared;
      return back > MAX_ROLLBACK ? Infinity : back + tokens.length - shared;
    });
    const least = Math.min(...distances);
    // When all are far and there is no room for another, the index is that of the least recently used.
    const [cursor] =
      least === Infinity && cursors.length < MAX_CURSORS
        ? [{ matcher: this.engine.createMatcher(this.compiled), tokens: [] }]
        : cursors.splice(distances.indexOf(least), 1);
    cursors.push(cursor);
    return cursor;
  }
}

function sharedLength(left: readonly Token[], right: readonly Token[]): number {
  let length = 0;
  while (length < left.length && left[length] === right[length]) length++;
  return length;
}

function strayToken(index: number): TokenstepError {
  return new TokenstepError(
    'INVALID_ARGUMENT',
    `The grammar does not allow token ${index} after the prompt: give it only tokens that were generated under it.`,
  );
}
