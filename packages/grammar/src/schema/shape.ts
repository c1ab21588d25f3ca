import type { Language, Languages } from '../rules/languages';
import { regexLanguage } from '../rules/regex';
import { FORMATS } from './formats';
import { descend, TYPES, type Keywords, type Located } from './keywords';
import { nextDouble } from './numbers';
import { includes } from './values';

type Bound = keyof { [Key in keyof Keywords as Keywords[Key] extends number | undefined ? Key : never]: true };

/** The keywords that show which type is meant where none is stated. */
const HINTS: Partial<Record<string, (keyof Keywords)[]>> = {
  string: ['minLength', 'maxLength', 'pattern', 'format'],
  number: ['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum'],
  array: ['items', 'prefixItems', 'minItems', 'maxItems'],
  object: ['properties', 'required', 'additionalProperties', 'propertyNames'],
};

/** One way to satisfy a schema: several schemas that must all hold, with their references and choices resolved. */
export class Shape {
  /** Has `'integer'` whenever it has `'number'`. */
  readonly types: readonly string[];
  /** The only values that `enum` and `const` leave, if there is either. */
  readonly values?: readonly unknown[];

  constructor(private readonly parts: readonly Located<Keywords>[]) {
    const stated = this.all('type').map((type) => [type].flat());
    this.types = TYPES.filter((type) =>
      stated.every((names) => names.includes(type) || (type === 'integer' && names.includes('number'))),
    );
    const lists = [...this.all('const').map((value) => [value]), ...this.all('enum')];
    this.values = lists.at(0)?.filter((value) => lists.slice(1).every((list) => includes(list, value)));
  }

  /** The types to generate. */
  get meantTypes(): string[] {
    const hinted = TYPES.filter((type) => HINTS[type]?.some((keyword) => this.all(keyword).length > 0));
    const types = hinted.length > 0 && this.all('type').length === 0 ? hinted : this.types;
    return types.filter((type) => type !== 'integer' || !types.includes('number'));
  }

  /** The least and the most that a number may be, or the length of a string or an array. */
  range(type: 'number' | 'string' | 'array'): [number, number] {
    const next = (keyword: Bound, direction: 1 | -1): number[] =>
      this.all(keyword).map((bound) => nextDouble(bound, direction));
    if (type === 'string') return [Math.max(0, ...this.all('minLength')), Math.min(...this.all('maxLength'))];
    if (type === 'array') return [Math.max(0, ...this.all('minItems')), Math.min(...this.all('maxItems'))];
    return [
      Math.max(...this.all('minimum'), ...next('exclusiveMinimum', 1)),
      Math.min(...this.all('maximum'), ...next('exclusiveMaximum', -1)),
    ];
  }

  /** The strings that the patterns and formats allow, whatever their length. */
  patterns(languages: Languages): Language {
    const each = this.parts.flatMap(({ schema: { pattern, format }, path }) => {
      const known = format === undefined ? undefined : FORMATS.get(format);
      const use = { isWhole: false, name: `pattern at ${path}`, code: 'UNSUPPORTED_SCHEMA' } as const;
      return [
        known === undefined ? languages.all : regexLanguage(languages, known),
        pattern === undefined ? languages.all : regexLanguage(languages, pattern, use),
      ];
    });
    return languages.and(...each);
  }

  /** How many items have schemas of their own. */
  get tupleLength(): number {
    return Math.max(0, ...this.parts.map(({ schema }) => tupleOf(schema).length));
  }

  item(index: number): Located[] {
    return this.below(({ items, prefixItems = [] }) => {
      if (Array.isArray(items)) return index < items.length ? ['items', index] : ['additionalItems'];
      return index < prefixItems.length ? ['prefixItems', index] : ['items'];
    });
  }

  /** The properties that have names, in order. */
  get names(): string[] {
    return [...new Set([...this.all('properties').flatMap(Object.keys), ...this.required])];
  }

  get required(): string[] {
    return this.all('required').flat();
  }

  /** Whether to generate other properties: only if it lists none, or asks for them. */
  get wantsMore(): boolean {
    const additional = this.all('additionalProperties');
    return additional.length > 0 ? !additional.includes(false) : this.all('properties').length === 0;
  }

  /** @param name - Undefined for any that is not among `names`. */
  property(name?: string): Located[] {
    return this.below(({ properties = {} }) =>
      name !== undefined && Object.hasOwn(properties, name) ? ['properties', name] : ['additionalProperties'],
    );
  }

  get propertyNames(): Located[] {
    return this.below(() => ['propertyNames']);
  }

  private all<Key extends keyof Keywords>(keyword: Key): Exclude<Keywords[Key], undefined>[] {
    return this.parts
      .map(({ schema }) => schema[keyword])
      .filter((value): value is Exclude<Keywords[Key], undefined> => value !== undefined);
  }

  private below(keys: (schema: Keywords) => (string | number)[]): Located[] {
    return this.parts.map((part) => descend(part, ...keys(part.schema))).filter(({ schema }) => schema !== undefined);
  }
}

function tupleOf({ items, prefixItems = [] }: Keywords): unknown[] {
  return Array.isArray(items) ? items : prefixItems;
}
