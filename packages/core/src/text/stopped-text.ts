import type { Token } from '../contract/token';
import type { Tokenizer } from '../contract/tokenizer';
import { createStopMatcher, type StopMatcher } from './stop-matcher';
import { createTextStream, type TextStream } from './text-stream';

/** A special token, by where it stands in the text that the stop matcher sees. */
interface Special {
  readonly offset: number;
  /** 0 unless a stop string spells it. */
  readonly length: number;
  /** What comes out in its place. */
  readonly shown: string;
}

/**
 * The text of a generation, up to its first stop string. Special tokens are left out of it, but a stop string that spells
 * one still matches it.
 */
export class StoppedText implements TextStream {
  /** The stop string that has ended the text, if one has. */
  stop?: string;
  /** What the last token added, including any that is held back because it may begin a stop string. */
  lastPiece = '';
  private readonly decoder: TextStream;
  private readonly matcher: StopMatcher;
  private readonly waiting: Special[] = [];
  /** How much the matcher has been given, how much it has released, and where the last special token in that ends. */
  private given = 0;
  private released = 0;
  private hiddenUntil = 0;
  /** How many bytes to leave out of the token that is being pushed. */
  private skippedBytes = 0;

  /** @param isShown - Picks the special tokens that are not to be left out. */
  constructor(
    private readonly tokenizer: Tokenizer,
    private readonly stops: readonly string[],
    private readonly isShown: (special: string) => boolean = () => false,
  ) {
    const tokenBytes: Tokenizer['tokenBytes'] = (token, options) =>
      tokenizer.tokenBytes(token, options).subarray(this.skippedBytes);
    this.decoder = createTextStream({ tokenBytes }, { skipSpecial: true });
    this.matcher = createStopMatcher(stops);
  }

  /** @param skippedBytes - How many bytes at the start of the token are no part of the text. */
  push(token: Token, skippedBytes = 0): string {
    this.skippedBytes = skippedBytes;
    this.lastPiece = this.decoder.push(token);
    const isSpecial = this.lastPiece === '' && this.tokenizer.tokenBytes(token, { skipSpecial: true }).length === 0;
    if (!isSpecial) return this.write(this.lastPiece);
    const text = this.tokenizer.decode([token]);
    const seen = this.stops.some((stop) => stop.includes(text)) ? text : '';
    this.waiting.push({ offset: this.given, length: seen.length, shown: this.isShown(text) ? text : '' });
    return this.write(seen);
  }

  /** Adds a marker after the text so far, which no stop string can match. */
  insert(marker: string): string {
    this.waiting.push({ offset: this.given, length: 0, shown: marker });
    return this.write('');
  }

  flush(): string {
    const text = this.write(this.decoder.flush());
    return this.stop === undefined ? text + this.withSpecials(this.matcher.flush()) : text;
  }

  private write(piece: string): string {
    if (this.stop !== undefined) return '';
    this.given += piece.length;
    const { text, stop } = this.matcher.push(piece);
    this.stop = stop;
    return this.withSpecials(text);
  }

  /** Text that the matcher has released, with each special token in it replaced by what is shown of it. */
  private withSpecials(text: string): string {
    const start = this.released;
    this.released += text.length;
    const plainUpTo = (end: number): string => text.slice(Math.max(0, this.hiddenUntil - start), end - start);
    let result = '';
    // One that the matcher sees waits for its first character, since it may yet be a part of the stop string.
    while (this.waiting.length > 0 && this.waiting[0].offset + Math.min(1, this.waiting[0].length) <= this.released) {
      const { offset, length, shown } = this.waiting.shift() as Special;
      result += plainUpTo(offset) + shown;
      this.hiddenUntil = offset + length;
    }
    return result + plainUpTo(this.released);
  }
}
