import type { Token } from '../contract/token';
import type { Tokenizer } from '../contract/tokenizer';
import type { Choice } from '../decoding/decoder-types';
import { findPhrase, longest } from '../text/stop-matcher';

interface Held<State> {
  readonly choice: Choice<State>;
  readonly bytes: string;
  /** What was banned when it was chosen. */
  readonly banned: readonly Token[];
}

/** One character for each byte. Matching bytes leaves no half-decoded character to take back. */
const spell = (bytes: Uint8Array): string => Array.from(bytes, (byte) => String.fromCharCode(byte)).join('');

/** Holds back the tokens that may begin a banned phrase, and takes them back if they do. */
export class PhraseGuard<State> {
  /** The tokens that may not come next. */
  banned: readonly Token[] = [];
  private readonly phrases: string[];
  private readonly held: Held<State>[] = [];
  /** The end of what has been released. A phrase may start there when a generation was resumed in the middle of one. */
  private before = '';

  constructor(
    private readonly tokenizer: Tokenizer,
    phrases: readonly string[] = [],
  ) {
    this.phrases = phrases.map((phrase) => spell(new TextEncoder().encode(phrase)));
  }

  get heldCount(): number {
    return this.held.length;
  }

  get lastHeld(): Choice<State> | undefined {
    return this.held.at(-1)?.choice;
  }

  /**
   * Gives the choices that are now final. If this one completes a phrase, it gives undefined, and drops every choice
   * from the one in which the phrase began, whose token is then banned.
   */
  push(choice: Choice<State>): Choice<State>[] | undefined {
    const earlier = this.before + this.held.map(({ bytes }) => bytes).join('');
    const bytes = this.hold(choice);
    const { start, phrase } = findPhrase(earlier + bytes, this.phrases, earlier.length);
    let clear = 0;
    for (let end = this.before.length; clear < this.held.length && (end += this.held[clear].bytes.length) <= start;)
      clear++;
    if (phrase === undefined) return this.release(clear);
    const [culprit] = this.held.splice(clear);
    this.banned = [...culprit.banned, culprit.choice.token];
    return undefined;
  }

  /** Lets a choice through unchecked. */
  pass(choice: Choice<State>): Choice<State>[] {
    this.hold(choice);
    return this.release();
  }

  release(count = this.held.length): Choice<State>[] {
    const released = this.held.splice(0, count);
    this.before = (this.before + released.map(({ bytes }) => bytes).join('')).slice(-longest(this.phrases));
    return released.map(({ choice }) => choice);
  }

  private hold(choice: Choice<State>): string {
    const bytes = this.phrases.length > 0 ? this.bytesOf(choice.token) : '';
    this.held.push({ choice, bytes, banned: this.banned });
    this.banned = [];
    return bytes;
  }

  /** A special token is no part of the text, unless a phrase spells it. */
  private bytesOf(token: Token): string {
    const whole = spell(this.tokenizer.tokenBytes(token));
    const isSpelled = this.phrases.some((phrase) => phrase.includes(whole));
    return isSpelled ? whole : spell(this.tokenizer.tokenBytes(token, { skipSpecial: true }));
  }
}
