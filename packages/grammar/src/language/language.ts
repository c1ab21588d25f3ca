import type { CharSet } from './char-set';

/** What is left of a language after any one character from `low` to `high`. A list of edges is sorted and apart. */
export interface Edge {
  readonly low: number;
  readonly high: number;
  readonly next: Language;
}

/** How a language is made. `Languages` has a method for each kind. */
export type Form =
  | { readonly kind: 'empty' }
  | { readonly kind: 'chars'; readonly set: CharSet }
  | { readonly kind: 'text'; readonly text: string; readonly offset: number; readonly length: number }
  | { readonly kind: 'then'; readonly first: Language; readonly rest: Language }
  | { readonly kind: 'repeat' | 'sized'; readonly of: Language; readonly min: number; readonly max: number }
  | { readonly kind: 'not'; readonly of: Language }
  | { readonly kind: 'or' | 'and'; readonly parts: readonly Language[] }
  | { readonly kind: 'lazy'; readonly hasEmpty: boolean; readonly expand: () => readonly Edge[] }
  | { readonly kind: 'quoted'; readonly expand: () => readonly Edge[] }
  | { readonly kind: 'recall'; readonly next: (string: string) => Language };

/**
 * A set of texts, with what its form alone says about them. What is left of a language after a character is again a
 * language (Brzozowski's derivative), so a grammar and every place in it are each one of these.
 */
export class Language {
  private static count = 0;
  readonly id = Language.count++;
  /** Whether the empty text is in it, so that a text may end here. */
  readonly hasEmpty: boolean = false;
  /** No text has fewer characters than `shortest`, or more than `longest`. */
  readonly shortest: number = 0;
  readonly longest: number = Infinity;
  /** Whether texts of both those lengths are sure to exist. */
  readonly hasExactLengths: boolean = false;
  /** With exact lengths: the next longer text is never more than this much longer. */
  readonly lengthGap: number = 0;
  /** Whether a `recall` is at its front. */
  readonly awaitsString: boolean = false;
  /** Whether it has any text. Where the form does not tell, `isLive` finds out and fills this in. */
  isLive: boolean | undefined = undefined;
  /** The length of one of its texts, or NaN if none is known. */
  sampleLength = NaN;

  constructor(readonly form: Form) {
    switch (form.kind) {
      case 'empty':
      case 'chars':
      case 'text':
        this.shortest = form.kind === 'text' ? form.length : Number(form.kind === 'chars');
        this.longest = this.shortest;
        this.hasEmpty = form.kind === 'empty';
        this.hasExactLengths = true;
        break;
      case 'then': {
        const { first, rest } = form;
        this.hasEmpty = first.hasEmpty && rest.hasEmpty;
        this.shortest = first.shortest + rest.shortest;
        this.longest = first.longest + rest.longest;
        this.hasExactLengths = first.hasExactLengths && rest.hasExactLengths;
        this.lengthGap = Math.min(gapOfSum(first, rest), gapOfSum(rest, first));
        this.awaitsString = first.awaitsString;
        if (first.isLive && rest.isLive) this.settle(first.sampleLength + rest.sampleLength);
        break;
      }
      case 'repeat': {
        const { of, min, max } = form;
        this.hasEmpty = min === 0;
        this.shortest = min * of.shortest;
        this.longest = of.longest === 0 ? 0 : max * of.longest;
        this.hasExactLengths = of.hasExactLengths;
        this.lengthGap = min === max ? of.lengthGap : Math.max(of.lengthGap, of.shortest);
        if (of.isLive) this.settle(min * of.sampleLength);
        break;
      }
      case 'sized':
        this.hasEmpty = form.min === 0 && form.of.hasEmpty;
        this.shortest = Math.max(form.min, form.of.shortest);
        this.longest = Math.min(form.max, form.of.longest);
        break;
      case 'not':
        this.hasEmpty = !form.of.hasEmpty;
        break;
      case 'or': {
        let latestStart = 0;
        this.shortest = Infinity;
        this.longest = 0;
        this.hasExactLengths = form.parts.length > 0;
        for (const part of form.parts) {
          this.hasEmpty ||= part.hasEmpty;
          this.shortest = Math.min(this.shortest, part.shortest);
          this.longest = Math.max(this.longest, part.longest);
          this.hasExactLengths &&= part.hasExactLengths;
          this.lengthGap = Math.max(this.lengthGap, part.lengthGap);
          this.awaitsString ||= part.awaitsString;
          latestStart = Math.max(latestStart, part.shortest);
          if (part.isLive) this.settle(part.sampleLength);
        }
        this.lengthGap = Math.max(this.lengthGap, latestStart - this.shortest);
        break;
      }
      case 'and':
        this.hasEmpty = true;
        for (const part of form.parts) {
          this.hasEmpty &&= part.hasEmpty;
          this.shortest = Math.max(this.shortest, part.shortest);
          this.longest = Math.min(this.longest, part.longest);
        }
        break;
      case 'lazy':
      case 'quoted':
      case 'recall':
        this.hasEmpty = form.kind === 'lazy' && form.hasEmpty;
        this.awaitsString = form.kind === 'recall';
        this.isLive = true;
    }
    if (this.hasEmpty) this.settle(0);
    else if (this.hasExactLengths) this.settle(this.shortest);
    else if (this.shortest > this.longest) this.isLive = false;
  }

  /** Records that it has a text, whose length is NaN if it is not known. */
  settle(sampleLength: number): true {
    this.isLive = true;
    this.sampleLength = sampleLength;
    return true;
  }
}

/** Each length of `coarse` begins a copy of the lengths of `fine`, which fills some of the way to the next copy. */
function gapOfSum(fine: Language, coarse: Language): number {
  return Math.max(fine.lengthGap, coarse.lengthGap - (fine.longest - fine.shortest));
}
