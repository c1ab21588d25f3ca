import { ANY_CHAR } from '../rules/char-set';
import type { Language } from '../rules/languages';
import type { Item, Rule } from '../rules/rules';
import type { Speller } from '../rules/speller';
import { SchemaDocument } from './document';
import type { Located } from './keywords';
import { numberLanguage } from './numbers';
import type { Shape } from './shape';

/** How the properties of an object are written. */
export interface Layout {
  readonly separator: string;
  /** One property, whose name is given or is any text of a language. */
  property(name: string | Language, schemas: readonly Located[]): Item[];
}

/** A pattern's automaton is copied for each length, so beside one, a longer `maxLength` is lowered to this. */
const MAX_PATTERN_LENGTH = 256;

/**
 * The rules for the JSON that a schema allows, on one line, with a space after each comma and colon. XGrammar has a
 * translation of its own, which lets through values that the schema forbids.
 */
export class JsonRules {
  readonly document: SchemaDocument;

  constructor(
    private readonly speller: Speller,
    schema: unknown,
    name: string,
  ) {
    this.document = new SchemaDocument(schema, name, speller.languages);
  }

  /** A value that satisfies all of `schemas`. */
  value(schemas: readonly Located[]): Rule {
    const key = `value ${JSON.stringify(schemas.map(({ path }) => path).sort())}`;
    return this.speller.rules.define(key, () =>
      this.document.shapes(schemas).flatMap((shape) => this.alternatives(shape)),
    );
  }

  /** The values of a shape, or those of them that are not strings. */
  alternatives(shape: Shape, withStrings = true): Item[][] {
    const values = shape.values?.filter(
      (value) => (withStrings || typeof value !== 'string') && this.document.fits(shape, value),
    );
    if (values) return values.map((value) => [JSON.stringify(value)]);
    return shape.meantTypes
      .filter((type) => withStrings || type !== 'string')
      .flatMap((type) => this.ofType(shape, type));
  }

  /** The strings of a shape. */
  strings(shape: Shape, longest = Infinity): Language {
    const { languages } = this.speller;
    const values = shape.values?.filter(
      (value): value is string => typeof value === 'string' && this.document.fits(shape, value),
    );
    if (values) return languages.or(...values.map((value) => languages.text(value)));
    if (!shape.meantTypes.includes('string')) return languages.none;
    const patterns = shape.patterns(languages);
    const [min, max] = shape.range('string');
    const cap = Math.max(min, patterns === languages.all ? longest : MAX_PATTERN_LENGTH);
    return languages.and(patterns, languages.repeat(languages.anyChar, min, max < Infinity ? Math.min(max, cap) : max));
  }

  /** The named properties in their order, and then any others. */
  properties(shape: Shape, layout: Layout): Rule {
    const { rules, languages } = this.speller;
    const { names, propertyNames } = shape;
    const required = new Set(shape.required);
    const { separator } = layout;
    // `first` is for when nothing has been written yet, and `later` for when a separator is due.
    let first = rules.choice([]);
    let later = first;
    if (shape.wantsMore) {
      const allowed = this.document.shapes(propertyNames).map((each) => this.strings(each));
      const unnamed = languages.not(languages.or(...names.map((name) => languages.text(name))));
      const other = layout.property(languages.and(languages.or(...allowed), unnamed), shape.property());
      later = rules.repeat(rules.choice([separator, ...other]), 0);
      first = rules.choice([], [...other, later]);
    }
    for (const name of names.reverse()) {
      const written = this.document.allows(propertyNames, name)
        ? [[...layout.property(name, shape.property(name)), later]]
        : [];
      const skip = (rest: Rule): Item[][] => (required.has(name) ? [] : [[rest]]);
      first = rules.choice(...written, ...skip(first));
      later = rules.choice(...written.map((items) => [separator, ...items]), ...skip(later));
    }
    return first;
  }

  private ofType(shape: Shape, type: string): Item[][] {
    const { speller } = this;
    switch (type) {
      case 'null':
        return [['null']];
      case 'boolean':
        return [['true'], ['false']];
      case 'string':
        return [['"', ...this.restOfString(shape)]];
      case 'array':
        return [['[', this.items(shape), ']']];
      case 'object':
        return [
          [
            '{',
            this.properties(shape, { separator: ', ', property: (name, schemas) => this.property(name, schemas) }),
            '}',
          ],
        ];
      default:
        return [[speller.spell(numberLanguage(speller.languages, type === 'integer', ...shape.range('number')))]];
    }
  }

  private restOfString(shape: Shape): Item[] {
    const { speller } = this;
    const { rules, languages } = speller;
    if (shape.patterns(languages) !== languages.all) return [speller.spell(this.strings(shape), 'json')];
    const [min, max] = shape.range('string');
    const counted = (most: number): Rule => rules.repeat(speller.char(ANY_CHAR, 'json', true), min, most);
    if (max < Infinity) return [counted(max), '"'];
    return [...(min > 0 ? [counted(min)] : []), speller.spell(languages.all, 'json')];
  }

  private property(name: string | Language, schemas: readonly Located[]): Item[] {
    const key =
      typeof name === 'string' ? [`${JSON.stringify(name)}: `] : ['"', this.speller.spell(name, 'json'), ': '];
    return [...key, this.value(schemas)];
  }

  private items(shape: Shape): Rule {
    const { rules } = this.speller;
    const [min, max] = shape.range('array');
    const single = Math.min(Math.max(shape.tupleLength, 1), max);
    const item = (index: number): Item[] => [...(index > 0 ? [', '] : []), this.value(shape.item(index))];
    let rest = rules.repeat(rules.choice(item(single)), Math.max(0, min - single), max - single);
    for (let index = single - 1; index >= 0; index--)
      rest = rules.choice([...item(index), rest], ...(index >= min ? [[]] : []));
    return rest;
  }
}
