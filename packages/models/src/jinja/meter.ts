import { LIMITS } from '../limits';
import { fail, listOf, textOf, typeName, type Value } from './values';

/** The work of one expression, statement or item, as against one character. */
export const STEP = 8;

/**
 * Bounds the time and the memory of one rendering. Work is counted beforehand wherever one operation could make much
 * more than it is given. A count, unlike a clock, gives every machine the same answer.
 */
export class Meter {
  private readonly maxWork: number;
  private readonly maxLength: number;
  private work = 0;
  private depth = 0;

  /** The bounds grow with the input, so that a chat of any length renders. */
  constructor(input: Value) {
    const { templateWork, templateText } = LIMITS;
    const size = sizeOf(input);
    this.maxWork = templateWork.base + templateWork.perInput * size;
    this.maxLength = templateText.base + templateText.perInput * size;
  }

  spend(work: number): void {
    if (!((this.work += work) <= this.maxWork)) fail(`it takes more than ${this.maxWork} steps`);
  }

  /** Checks a text that is only joined from others. The engine copies no characters until it is read. */
  checkLength(length: number): void {
    if (length > this.maxLength) fail(`it makes a text or a list longer than ${this.maxLength}`);
  }

  /** Pays for a text that is about to be made. */
  makeText(length: number): void {
    this.spend(length);
    this.checkLength(length);
  }

  makeList(length: number): void {
    this.spend(STEP * length);
    this.checkLength(length);
  }

  /** Pays for going through a text. */
  read(text: string): string {
    this.spend(text.length);
    return text;
  }

  /** Pays for looking for one text in another, which at worst compares all of it at every place. It gives `wanted`. */
  search(text: string, wanted: string): string {
    this.spend((text.length * wanted.length) / 32);
    return wanted;
  }

  /** Pays for going through what a `for` would: a list's items, a text's characters or a dict's keys. */
  iterate(value: Value): readonly Value[] {
    const text = textOf(value);
    const items = text ?? listOf(value) ?? (value instanceof Map ? [...value.keys()] : undefined);
    if (items === undefined) return value === undefined ? [] : fail(`${typeName(value)} is not iterable`);
    this.spend(STEP * items.length);
    return typeof items === 'string' ? Array.from(items) : items;
  }

  join(texts: readonly string[], separator: string): string {
    this.makeText(texts.reduce((length, text) => length + text.length + separator.length, 0));
    return texts.join(separator);
  }

  /** Pays for one step into an expression, a block or a value. An error ends the rendering, so it needs no `leave`. */
  enter(): void {
    this.spend(STEP);
    if (++this.depth > LIMITS.templateDepth) fail(`it nests more than ${LIMITS.templateDepth} deep`);
  }

  leave<Result>(result: Result): Result {
    this.depth--;
    return result;
  }
}

function sizeOf(value: Value): number {
  let size = STEP;
  if (typeof value === 'string') size += value.length;
  if (Array.isArray(value)) for (const item of value) size += sizeOf(item);
  if (value instanceof Map) for (const [key, item] of value) size += sizeOf(key) + sizeOf(item);
  return size;
}
