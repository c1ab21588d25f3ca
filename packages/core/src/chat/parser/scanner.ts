import { findPhrase } from '../../text/stop-matcher';

/** A piece of parsing, which pauses whenever it needs more text. */
export type Reading<T = void> = Generator<void, T, void>;

/**
 * Text that is still arriving. Each method waits until no further text could change its answer, which is why a reply
 * does not depend on how it was cut into pieces.
 */
export class Scanner {
  private rest = '';
  private hasEnded = false;
  /** What each attempt in progress has consumed. */
  private readonly attempts: string[] = [];

  add(text: string): void {
    this.rest += text;
  }

  end(): void {
    this.hasEnded = true;
  }

  /** The next character, which is not consumed. Empty at the end. */
  *peek(): Reading<string> {
    while (this.rest === '' && !this.hasEnded) yield;
    return this.rest.slice(0, 1);
  }

  *isNext(literal: string): Reading<boolean> {
    while (this.rest.length < literal.length && literal.startsWith(this.rest) && !this.hasEnded) yield;
    return this.rest.startsWith(literal);
  }

  /** Consumes `literal`, if it comes next. */
  *accept(literal: string): Reading<boolean> {
    return (yield* this.isNext(literal)) && this.take(literal.length) !== '';
  }

  /** Consumes all of `literals` and any white space before each, or nothing. */
  *acceptSpaced(...literals: string[]): Reading<boolean> {
    return yield* this.attempt(this.spaced(literals));
  }

  /** Consumes the characters that `pattern` matches, one by one, and no more than `most`. */
  *run(pattern: RegExp, most = Infinity): Reading<string> {
    let text = '';
    for (let next; text.length < most && (next = yield* this.peek()) !== '' && pattern.test(next);)
      text += this.take(1);
    return text;
  }

  /** Hands over the text before the first of `markers`, and gives that marker, unconsumed. Undefined if there is none. */
  *upTo(markers: readonly string[], onText: (text: string) => void): Reading<string | undefined> {
    for (;;) {
      const { start, phrase } = findPhrase(this.rest, markers);
      onText(this.take(phrase === undefined && this.hasEnded ? this.rest.length : start));
      if (phrase !== undefined || this.hasEnded) return phrase;
      yield;
    }
  }

  /** Hands over the text before `marker`, and consumes that too. False if the text ended first. */
  *until(marker: string, onText: (text: string) => void): Reading<boolean> {
    return (yield* this.upTo([marker], onText)) !== undefined && (yield* this.accept(marker));
  }

  /** Whether `reading` would succeed. Nothing is consumed. */
  *foresee(reading: Reading<unknown>): Reading<boolean> {
    this.attempts.push('');
    const result = yield* reading;
    this.rest = (this.attempts.pop() as string) + this.rest;
    return result !== false && result !== undefined;
  }

  /** Puts back what `reading` consumed, if it gives false or undefined. */
  *attempt<T>(reading: Reading<T>): Reading<T> {
    this.attempts.push('');
    const result = yield* reading;
    const consumed = this.attempts.pop() as string;
    if (result === false || result === undefined) this.rest = consumed + this.rest;
    else this.record(consumed);
    return result;
  }

  /** Consumes characters that are known to be there. */
  take(count: number): string {
    const text = this.rest.slice(0, count);
    this.rest = this.rest.slice(count);
    this.record(text);
    return text;
  }

  private record(text: string): void {
    if (this.attempts.length > 0) this.attempts[this.attempts.length - 1] += text;
  }

  private *spaced(literals: readonly string[]): Reading<boolean> {
    for (const literal of literals) {
      yield* this.run(/\s/);
      if (!(yield* this.accept(literal))) return false;
    }
    return true;
  }
}
