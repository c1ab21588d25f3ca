import { TokenstepError } from '@tokenstep/core';
import { invalidArgument } from '@tokenstep/core/authoring';
import type { Definition } from './cache';
import { gbnfLanguage } from './gbnf/gbnf';
import { oneOfTexts } from './language/dictionary';
import { regexLanguage } from './language/regex';
import { checkLength, LIMITS } from './limits';
import { schemaLanguage, schemaText, type JsonSchema, type StandardSchema } from './schema/source';
import { inOneStep } from './work';

/** What the whole generated text must be: JSON for a schema, a match of a regular expression, a choice, or GBNF's `root`. */
export type GrammarSource =
  | { readonly schema: JsonSchema | StandardSchema }
  | { readonly regex: string }
  | { readonly choices: readonly string[] }
  | { readonly gbnf: string };

export function defineSource(source: GrammarSource): Definition {
  const entries = Object.entries(Object(source) as object) as [string, unknown][];
  const [kind, value] = entries.length === 1 ? entries[0] : [];
  const define = (text: string, build: Definition['build']): Definition => ({
    key: `${kind ?? ''} ${text}`,
    build,
  });

  if (kind === 'schema') {
    const text = schemaText(value);
    return define(text, (languages) => schemaLanguage(languages, text));
  }
  if (kind === 'choices') {
    if (!Array.isArray(value) || !value.every((choice) => typeof choice === 'string'))
      throw invalidArgument(kind, 'an array of strings', value);
    const text = JSON.stringify(value);
    checkLength(text, LIMITS.jsonLength);
    return define(text, (languages) => inOneStep(() => oneOfTexts(languages, value)));
  }
  if (kind !== 'regex' && kind !== 'gbnf')
    throw new TokenstepError('INVALID_ARGUMENT', 'Give exactly one of schema, regex, choices and gbnf.');
  if (typeof value !== 'string') throw invalidArgument(kind, 'a string', value);
  if (kind === 'gbnf') return define(value, (languages) => gbnfLanguage(languages, value));
  return define(value, (languages) => inOneStep(() => regexLanguage(languages, value)));
}
