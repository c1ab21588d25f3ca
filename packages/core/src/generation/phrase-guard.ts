import type { Token } from '../contract/token';
import type { Tokenizer } from '../contract/tokenizer';
import { byteString } from '../text/byte-string';
import { findPhrase, longest } from '../text/stop-matcher';
import type { TokenLog } from './token-log';

/** What the guard makes of a log's pending tokens. */
export interface Verdict {
  /** How many of them come before the token in which a banned phrase begins, or may begin. */
  readonly clearTokens: number;
  /** Whether the last of them has completed a phrase. */
  readonly isBanned: boolean;
}

/** Looks for banned phrases, and remembers which tokens led to one. */
export class PhraseGuard {
  /** As byte strings. Matching bytes leaves no half-decoded character to take back. */
  private readonly phrases: string[];
  /** The tokens that began a phrase, by their index among the generated ones. */
  private readonly bans = new Map<number, readonly Token[]>();
  /** The end of the final text. A phrase may start there when a generation was resumed in the middle of one. */
  private finalEnd = '';

  constructor(
    private readonly tokenizer: Tokenizer,
    phrases: readonly string[] = [],
  ) {
    this.phrases = phrases.map((phrase) => byteString(new TextEncoder().encode(phrase)));
  }

  /** The tokens that may not be the generated one at `index`. */
  bannedAt(index: number): readonly Token[] {
    return this.bans.get(index) ?? [];
  }

  /** Called when a token has been appended. If it completes a phrase, the token in which that began is banned. */
  judge(log: TokenLog<unknown>): Verdict {
    const { pending, finalGenerated } = log;
    if (this.phrases.length === 0) return { clearTokens: pending.length, isBanned: false };
    const pieces = pending.map(({ token }, at) => this.bytesOf(token).slice(log.promptBytesIn(finalGenerated + at)));
    const text = this.finalEnd + pieces.join('');
    const { start, phrase } = findPhrase(text, this.phrases, text.length - pieces[pieces.length - 1].length);

    let clearTokens = 0;
    let clearEnd = this.finalEnd.length;
    for (const piece of pieces) {
      clearEnd += piece.length;
      if (clearEnd > start) break;
      clearTokens++;
    }
    if (phrase !== undefined) this.ban(pending[clearTokens].token, finalGenerated + clearTokens);
    return { clearTokens, isBanned: phrase !== undefined };
  }

  noteFinal(token: Token, index: number, promptBytes: number): void {
    if (this.phrases.length === 0) return;
    this.bans.delete(index);
    this.finalEnd = (this.finalEnd + this.bytesOf(token).slice(promptBytes)).slice(-longest(this.phrases));
  }

  private ban(token: Token, index: number): void {
    // Later bans were for what followed this token.
    for (const later of this.bans.keys()) if (later > index) this.bans.delete(later);
    this.bans.set(index, [...this.bannedAt(index), token]);
  }

  /** A special token is no part of the text, unless a phrase spells it. */
  private bytesOf(token: Token): string {
    const whole = byteString(this.tokenizer.tokenBytes(token));
    const isSpelled = this.phrases.some((phrase) => phrase.includes(whole));
    return isSpelled ? whole : byteString(this.tokenizer.tokenBytes(token, { skipSpecial: true }));
  }
}
