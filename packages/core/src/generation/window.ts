import type { Token } from '../contract/token';
import { checkInteger, invalidArgument } from '../errors';
import { checkOptionNames } from '../option-names';
import type { GenerateOptions } from './options';

/** Which tokens the model sees. That depends on the text's length alone, so a resumed generation sees the same. */
export class Window {
  readonly slides: boolean;
  readonly size: number;
  readonly keep: number;

  constructor(contextLength: number, options: GenerateOptions['window'] = false) {
    if (typeof options !== 'boolean') checkOptionNames('window', options, { size: true, keep: true });
    const { size = contextLength, keep = Math.min(4, Math.floor(size / 2)) } =
      typeof options === 'object' ? options : {};
    this.slides = options !== false;
    if (this.slides && size === Infinity) {
      throw invalidArgument('window.size', 'a number of tokens, since the context of this model has no limit', size);
    }
    if (this.slides) checkInteger('window.size', size, 1, contextLength);
    checkInteger('window.keep', keep, 0, size - 1);
    [this.size, this.keep] = [size, keep];
  }

  /** How many more tokens may follow a text of `length`. */
  room(length: number): number {
    return this.slides ? Infinity : this.size - length;
  }

  /** How many tokens after the kept prefix are out of sight in a text of `length`. */
  dropped(length: number): number {
    if (!this.slides || length <= this.size) return 0;
    const rest = this.size - this.keep;
    const stride = rest + 1 - Math.ceil(rest / 2);
    return Math.ceil((length - this.size) / stride) * stride;
  }
}

/** The prompt and the tokens generated after it, of which it stores only what a window can still show. */
export class Tape {
  private readonly stored: Token[];
  private forgotten = 0;

  constructor(
    private readonly window: Window,
    prompt: readonly Token[],
  ) {
    this.stored = [...prompt];
  }

  get length(): number {
    return this.stored.length + this.forgotten;
  }

  get dropped(): number {
    return this.window.dropped(this.length);
  }

  get visibleLength(): number {
    return this.length - this.dropped;
  }

  /** The tokens in sight, from the one at `first` among them. */
  visible(first = 0): Token[] {
    const { keep } = this.window;
    return this.stored
      .slice(first, keep)
      .concat(this.stored.slice(Math.max(first, keep) + this.dropped - this.forgotten));
  }

  push(token: Token): void {
    this.stored.push(token);
  }

  truncate(length: number): void {
    this.stored.length = length - this.forgotten;
  }

  /** Promises that the tape will never be cut below `length`. */
  forgetBefore(length: number): void {
    this.forgotten += this.stored.splice(this.window.keep, this.window.dropped(length) - this.forgotten).length;
  }
}
