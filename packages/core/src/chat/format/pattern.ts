const HOLE = /\$(name|arguments|id|index|key|value|type|isString)/;

/** A marker such as `<tool_call>` or `[ARGS]`, one mark of JSON's punctuation, or a run of other characters. */
const WORD = /<[^<>\s]*>?|\[[A-Z_]+\]|[{}[\],:]|[^\s{}[\],:<]+/g;

/** The names of a pattern's holes. */
export type Hole = 'name' | 'arguments' | 'id' | 'index' | 'key' | 'value' | 'type' | 'isString';

/** A piece of a pattern: literal text, or a hole with a test of the characters that may fill it. */
export type PatternPart = { readonly text: string } | { readonly hole: Hole; readonly character: RegExp };

/** Cuts a pattern at its holes. */
export function patternParts(pattern: string): PatternPart[] {
  const pieces = pattern.split(HOLE);
  return pieces.map((piece, index) =>
    index % 2 === 0 ? { text: piece } : { hole: piece as Hole, character: characterBefore(pieces[index + 1]) },
  );
}

/** What fills a hole ends at a line break, at a marker, or where the text after the hole begins. */
function characterBefore(text: string): RegExp {
  const ends = (text.slice(0, 1) + text.trimStart().slice(0, 1))
    .split('')
    .map((character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return new RegExp(`[^<>\\n\\\\${ends.join('')}]`);
}

/** The patterns on either side of a hole. */
export function around(pattern: string, hole: Hole): [before: string, after: string] {
  const start = pattern.indexOf(`$${hole}`);
  return [pattern.slice(0, start), pattern.slice(start + hole.length + 1)];
}

/** Fills those holes of a pattern for which there is a value. */
export function fillPattern(pattern: string, values: Partial<Record<Hole, string>>): string {
  return pattern.replace(new RegExp(HOLE, 'g'), (whole, hole: Hole) => values[hole] ?? whole);
}

/** The parts of a literal text between which white space may stand. */
export function wordsOf(text: string): string[] {
  return text.match(WORD) ?? [];
}

/** The markers in a literal text, such as `</function>`. */
export function tagsOf(text: string): string[] {
  return wordsOf(text).filter((word) => word.startsWith('<'));
}

/** The first word of a pattern, at which a reader of free text stops to try it. Empty if a hole comes first. */
export function openingOf(pattern: string): string {
  const [literal] = pattern.trimStart().split(HOLE);
  const [word = ''] = wordsOf(literal);
  // A plain word keeps its colon, as in `Action:`, so that the word alone is still free text.
  return /^\w/.test(word) && literal.startsWith(`${word}:`) ? `${word}:` : word;
}
