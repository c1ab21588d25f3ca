import { patternParts, type Hole } from '@tokenstep/core/authoring';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { builtIn } from '../language/regex';

/** The texts of a pattern whose only holes are `$id` and `$index`, which the model fills as it likes. */
export function patternLanguage(languages: Languages, pattern: string): Language {
  return languages.sequence(
    patternParts(pattern).map((part) => {
      if ('text' in part) return languages.text(part.text);
      return builtIn(part.hole === 'index' ? String.raw`\d{1,4}` : '[a-zA-Z0-9_]{1,40}');
    }),
  );
}

/** A test of the characters that the reply's parser reads as part of a hole. */
export function characterOf(pattern: string, hole: Hole): RegExp {
  const parts = patternParts(pattern).flatMap((part) => ('hole' in part && part.hole === hole ? [part.character] : []));
  return parts[0];
}

/** The texts in which none of some markers occurs. */
export function without(languages: Languages, markers: readonly string[]): Language {
  return languages.not(languages.or([...new Set(markers)].map((marker) => languages.containing(marker))));
}

/** Up to two line breaks, since templates differ in how many they write. */
export function lineBreaks(languages: Languages): Language {
  return languages.repeat(languages.text('\n'), 0, 2);
}
