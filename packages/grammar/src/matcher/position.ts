import { edgesOf } from '../language/edges';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { addByte, liveEdgeFor, type PartialChar } from './utf8';

/** A place in a grammar, after some bytes. It never changes, and a text can always be finished from it. */
export interface Position {
  /** What may follow the last whole character. */
  readonly language: Language;
  /** The bytes after that character, if there are any. */
  readonly partial: PartialChar | undefined;
  /** The text from the last quote that has no backslash before it, for a `recall`. */
  readonly sinceQuote: string;
  readonly isAfterBackslash: boolean;
}

const QUOTE = 0x22;
const BACKSLASH = 0x5c;

export function startOf(language: Language): Position {
  return { language, partial: undefined, sinceQuote: '', isAfterBackslash: false };
}

export function isWhole({ language, partial }: Position): boolean {
  return language.hasEmpty && !partial;
}

/** The position after some more bytes, or undefined if the grammar does not allow them. */
export function advance(languages: Languages, position: Position, bytes: Uint8Array): Position | undefined {
  let { language, partial, sinceQuote, isAfterBackslash } = position;
  for (const byte of bytes) {
    const char = addByte(partial, byte);
    const edge = char && liveEdgeFor(languages, edgesOf(languages, language), char);
    if (!edge) return undefined;
    partial = char.missing > 0 ? char : undefined;
    if (partial) continue;

    language = edge.next;
    if (language.awaitsString) language = recall(languages, language, JSON.parse(`${sinceQuote}"`) as string);
    if (char.low === QUOTE && !isAfterBackslash) sinceQuote = '';
    sinceQuote += String.fromCodePoint(char.low);
    isAfterBackslash = char.low === BACKSLASH;
  }
  return { language, partial, sinceQuote, isAfterBackslash };
}

/** Replaces each `recall` at the front of a language with what follows `string`. */
function recall(languages: Languages, language: Language, string: string): Language {
  const { form } = language;
  if (!language.awaitsString) return language;
  if (form.kind === 'then') return languages.then(recall(languages, form.first, string), form.rest);
  if (form.kind === 'or') return languages.or(form.parts.map((part) => recall(languages, part, string)));
  // Many tokens end a string in the same way, and one mask tries them all.
  return form.kind === 'recall' ? languages.cached(`${language.id}=${string}`, () => form.next(string)) : language;
}
