import { checkInteger, invalidArgument } from '../errors';
import { checkOptionNames } from '../option-names';
import type { GenerateOptions } from './options';

/** Which tokens the model sees. That depends on the text's length alone, so a resumed generation sees the same. */
export class ContextWindow {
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
    // Each time that one token too many comes, only the newest half of what follows the prefix stays.
    const rest = this.size - this.keep;
    const stride = rest + 1 - Math.ceil(rest / 2);
    return Math.ceil((length - this.size) / stride) * stride;
  }
}
