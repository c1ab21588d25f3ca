import type { Notation } from '@tokenstep/core';
import { GEMMA_QUOTE, writeKey, writeValue } from '@tokenstep/core/authoring';
import { oneOfTexts } from '../language/dictionary';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { isLive } from '../language/liveness';
import { builtIn } from '../language/regex';
import type { ObjectPlan } from './json-value';
import { needsDistinctNames, type Layout } from './objects';
import { stringLanguage } from './strings';

/**
 * How the values of a schema are spelt: as JSON, or in the notation of a model's tool calls. The reply's parser reads a
 * JSON string in every notation, so that is the spelling wherever another would not do.
 */
export class Spelling {
  readonly comma: string;

  constructor(
    private readonly languages: Languages,
    readonly notation: Notation,
  ) {
    this.comma = notation === 'gemma' ? ',' : ', ';
  }

  /** Any one of some listed values. */
  literals(values: readonly unknown[]): Language {
    const texts = values.map((value) => writeValue(value, this.notation));
    if (this.notation !== 'python') return oneOfTexts(this.languages, texts);
    // A model that writes Python may use JSON's words, and either kind of quote.
    const singleQuoted = values.filter((value) => typeof value === 'string' && !/['\\\n]/.test(value));
    const others = [
      ...values.map((value) => writeValue(value, 'json')),
      ...singleQuoted.map((text) => `'${String(text)}'`),
    ];
    return oneOfTexts(this.languages, [...new Set([...texts, ...others])]);
  }

  /** The strings whose contents are in one of some languages. */
  strings(contents: readonly Language[]): Language {
    const { languages, notation } = this;
    const json = stringLanguage(languages, languages.or(contents));
    if (notation === 'json') return json;
    const [quote, rawText] =
      notation === 'gemma'
        ? [GEMMA_QUOTE, languages.not(languages.containing(GEMMA_QUOTE))]
        : ["'", builtIn(String.raw`[^'\\\n]*`)];
    const raw = contents.map((each) => restrict(languages, each, rawText)).filter((each) => isLive(languages, each));
    const quoted = languages.sequence([languages.text(quote), languages.or(raw), languages.text(quote)]);
    return notation === 'gemma' && raw.length > 0 ? quoted : languages.or([json, quoted]);
  }

  /** The layout of an object inside a value. */
  objectLayout(plan: ObjectPlan): Layout {
    if (this.notation === 'gemma') return this.bareLayout(plan, ':');
    return {
      separator: this.comma,
      afterName: ': ',
      name: (name) => JSON.stringify(name),
      anyName: (names) => stringLanguage(this.languages, names),
      value: ({ language }) => language,
    };
  }

  /** A layout whose names have no quotes, unless they must differ: only names in quotes can be kept apart. */
  bareLayout(plan: ObjectPlan, afterName: string): Layout {
    const { languages } = this;
    return {
      separator: this.comma,
      afterName,
      isSorted: this.notation === 'gemma',
      name: writeKey,
      anyName(names) {
        const bare = languages.and([names, builtIn(String.raw`[\w$.\-]+`)]);
        return needsDistinctNames(plan) || !isLive(languages, bare) ? stringLanguage(languages, names) : bare;
      },
      value: ({ language }) => language,
    };
  }
}

/** The texts that are in both, with any bounds on their length kept outermost, where they need no search. */
export function restrict(languages: Languages, contents: Language, to: Language): Language {
  const { form } = contents;
  if (form.kind === 'sized') return languages.sized(languages.and([form.of, to]), form.min, form.max);
  if (form.kind === 'repeat' && form.of.form.kind === 'chars')
    return languages.sized(languages.and([languages.repeat(form.of, 0), to]), form.min, form.max);
  return languages.and([contents, to]);
}
