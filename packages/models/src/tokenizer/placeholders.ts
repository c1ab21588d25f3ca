import { TokenstepError } from '@tokenstep/core';
import { isRecord, nestsWithin } from '@tokenstep/core/authoring';
import { LIMITS } from '../limits';

// Unicode sets these aside for a program's internal use, and no template filter changes them.
const OPEN = '\ufdd0';
const CLOSE = '\ufdd1';

/** A template's escapes must leave these two as they are. */
export const MARKS = OPEN + CLOSE;

/** Marks the point at which an answer is continued. */
export const CONTINUATION = `${OPEN}${CLOSE}`;

/**
 * Hides the special tokens that a caller's text spells while a template renders, so that they can be told from the
 * template's own. They are put back before the text is encoded, so the merges around them do not change.
 */
export class Placeholders {
  private readonly hidden: string[] = [];
  private readonly pattern: RegExp;

  /** @param special - Matches what to hide. The marks themselves always are, so that none can be forged. */
  constructor(special?: RegExp) {
    this.pattern = new RegExp(special ? `${special.source}|${OPEN}` : OPEN, 'g');
  }

  /** A copy of a JSON value, with every string and key made safe and undefined properties left out. */
  hide<T>(value: T): T {
    if (!nestsWithin(value, LIMITS.chatDepth)) {
      const problem = `A message, a tool or a variable nests more than ${LIMITS.chatDepth} deep, or holds itself`;
      throw new TokenstepError('INVALID_ARGUMENT', `${problem}: make it flatter.`);
    }
    return this.safeCopy(value);
  }

  restore(text: string): string {
    return text.replace(
      new RegExp(`${OPEN}(\\d+)${CLOSE}`, 'g'),
      (mark, index) => this.hidden.at(Number(index)) ?? mark,
    );
  }

  private safeCopy<T>(value: T): T {
    if (typeof value === 'string') {
      if (value.search(this.pattern) < 0) return value;
      return value.replace(this.pattern, (text) => `${OPEN}${this.hidden.push(text) - 1}${CLOSE}`) as T;
    }
    if (Array.isArray(value)) return value.map((item: unknown) => this.safeCopy(item)) as T;
    if (!isRecord(value)) return value;
    const keys = Object.keys(value).filter((key) => value[key] !== undefined);
    return Object.fromEntries(keys.map((key) => [this.safeCopy(key), this.safeCopy(value[key])])) as T;
  }
}
