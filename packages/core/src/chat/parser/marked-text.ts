import type { Token } from '../../contract/token';
import type { Tokenizer } from '../../contract/tokenizer';
import { createStopMatcher, type StopMatcher } from '../../text/stop-matcher';
import { createTextStream, type TextStream } from '../../text/text-stream';
import { isReplyMarker, type ReplySyntax } from '../format/reply-format';

/** A generation's text as the loop gives it, up to a stop string, but with the special tokens that are markers. */
export class MarkedText implements TextStream {
  private readonly decoder: TextStream;
  private readonly stops: StopMatcher;
  /** Markers that wait behind text which may begin a stop string, by their offset in the unmarked text. */
  private readonly waiting: { offset: number; marker: string }[] = [];
  private decoded = 0;
  private released = 0;
  private hasStopped = false;

  constructor(
    private readonly tokenizer: Tokenizer,
    private readonly syntax: ReplySyntax,
    stop: string | readonly string[],
  ) {
    this.decoder = createTextStream(tokenizer, { skipSpecial: true });
    this.stops = createStopMatcher(typeof stop === 'string' ? [stop] : stop);
  }

  push(token: Token): string {
    if (this.tokenizer.tokenBytes(token, { skipSpecial: true }).length === 0) {
      const marker = this.tokenizer.decode([token]);
      if (isReplyMarker(this.syntax, marker)) return this.insert(marker);
    }
    return this.write(this.decoder.push(token));
  }

  /** Adds a marker after the text so far. */
  insert(marker: string): string {
    this.waiting.push({ offset: this.decoded, marker });
    return this.write('');
  }

  flush(): string {
    const text = this.write(this.decoder.flush());
    return this.hasStopped ? text : text + this.mark(this.stops.flush());
  }

  private write(piece: string): string {
    if (this.hasStopped) return '';
    this.decoded += piece.length;
    const { text, stop } = this.stops.push(piece);
    this.hasStopped = stop !== undefined;
    return this.mark(text);
  }

  private mark(text: string): string {
    const start = this.released;
    this.released += text.length;
    let [marked, done] = ['', 0];
    while (this.waiting.length > 0 && this.waiting[0].offset <= this.released) {
      const [{ offset, marker }] = this.waiting.splice(0, 1);
      marked += text.slice(done, offset - start) + marker;
      done = offset - start;
    }
    return marked + text.slice(done);
  }
}
