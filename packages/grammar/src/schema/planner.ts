import { oneOfTexts } from '../language/dictionary';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { isLive } from '../language/liveness';
import { LIMITS } from '../limits';
import type { Work } from '../work';
import type { SchemaDocument } from './document';
import { stringsOf, type ArrayPlan, type JsonValue, type ObjectPlan } from './json-value';
import { NumberSet } from './number-set';
import { ANYTHING, fixedSchema, keyOf, NOTHING, type Schema } from './schema';
import type { Shape } from './shape';
import { Solver } from './solver';
import { distinct } from './values';

const A_STRING = fixedSchema({ types: ['string'] });

/** Works out what may stand at each place in a document. Whatever cannot be enforced comes to light here. */
export class Planner {
  private readonly languages: Languages;
  private readonly solver: Solver;
  private readonly values = new Map<string, JsonValue>();

  constructor(private readonly document: SchemaDocument) {
    this.languages = document.languages;
    this.solver = new Solver(document);
  }

  /** The value for which all of `schemas` hold, and then every value that can be inside it. */
  *plan(schemas: readonly Schema[]): Work<JsonValue[]> {
    this.valueFor(schemas);
    // The map grows while it is read.
    for (const value of this.values.values()) {
      yield* this.fill(value);
      yield;
    }
    return [...this.values.values()];
  }

  private valueFor(given: readonly Schema[], user?: JsonValue): JsonValue {
    this.languages.budget.spend();
    const schemas = given.includes(NOTHING)
      ? [NOTHING]
      : [...new Set(given.map(withoutAlias))].filter((schema) => schema !== ANYTHING);
    const key = keyOf(schemas);
    let value = this.values.get(key);
    if (!value) {
      const language = this.languages.none;
      value = { schemas, users: new Set(), language, literals: [], strings: [], numbers: [], arrays: [], objects: [] };
      this.values.set(key, value);
    }
    if (user) value.users.add(user);
    return value;
  }

  private *fill(value: JsonValue): Work {
    if (value.shapes) return;
    const { languages } = this;
    value.shapes = yield* this.solver.shapesOf(value.schemas);
    for (const shape of value.shapes) {
      if (shape.candidates) {
        yield* this.addLiterals(value, shape, shape.candidates);
        continue;
      }
      for (const type of shape.meantTypes) {
        if (type === 'null') yield* this.addLiterals(value, shape, [null]);
        if (type === 'boolean') yield* this.addLiterals(value, shape, [true, false]);
        if (type === 'number') value.numbers.push(shape.numberRules);
        if (type === 'string') value.strings.push(shape.strings(languages, 'surely'));
        if (type === 'array') value.arrays.push(yield* this.planArray(value, shape));
        if (type === 'object') value.objects.push(yield* this.planObject(value, shape));
      }
      yield;
    }
  }

  private *addLiterals(value: JsonValue, shape: Shape, candidates: readonly unknown[]): Work {
    for (const [index, candidate] of candidates.entries()) {
      if (shape.admits(this.solver.validator, candidate, 'surely')) value.literals.push(candidate);
      if (index % 16 === 15) yield;
    }
  }

  private *planArray(owner: JsonValue, shape: Shape): Work<ArrayPlan> {
    const [min, max] = shape.bounds('minItems', 'maxItems');
    const first = Array.from({ length: Math.min(shape.tupleLength, max) }, (_, at) =>
      this.valueFor(shape.item(at), owner),
    );
    const rest = this.valueFor(max > first.length ? shape.item(first.length) : [NOTHING], owner);
    const plan = { first, rest, min, max };
    const asking = shape.parts.find(({ keywords }) => keywords.uniqueItems);
    if (!asking || max <= 1) return plan;

    const unique = first.length === 0 ? yield* this.uniqueItems(rest) : undefined;
    if (unique) return { ...plan, unique };
    const remedy = `make the items strings, listed values or at most ${LIMITS.uniqueNumbers} numbers`;
    this.document.refuse('uniqueItems', asking.locate(), remedy);
    return plan;
  }

  private *uniqueItems(item: JsonValue): Work<ArrayPlan['unique']> {
    const { languages } = this;
    yield* this.fill(item);
    // The shapes are asked, because an item that holds this same array is not yet filled in.
    const isContainer = ({ candidates, meantTypes }: Shape): boolean =>
      !candidates && (meantTypes.includes('array') || meantTypes.includes('object'));
    if (item.shapes?.some(isContainer)) return undefined;
    let literals = item.literals;
    for (const rules of item.numbers) {
      const numbers = new NumberSet(rules).list(LIMITS.uniqueNumbers);
      if (!numbers) return undefined;
      languages.budget.spend(numbers.length);
      literals = literals.concat(numbers);
    }
    if (item.strings.length === 0) return { literals: distinct(literals), strings: languages.none };
    const others = literals.filter((literal) => typeof literal !== 'string');
    return { literals: distinct(others), strings: stringsOf(languages, item) };
  }

  private *planObject(owner: JsonValue, shape: Shape): Work<ObjectPlan> {
    const { languages } = this;
    const { validator } = this.solver;
    const [min, max] = shape.bounds('minProperties', 'maxProperties');
    const { names } = shape;
    const required = new Set(shape.required);
    const propertyNames = shape.all('propertyNames');
    const members = [];
    for (const name of names) {
      const isAllowed = propertyNames.every((schema) => validator.satisfies(name, schema, 'surely'));
      const value = this.valueFor(isAllowed ? shape.property(validator, name) : [NOTHING], owner);
      if (members.push({ name, isRequired: required.has(name), value }) % 16 === 0) yield;
    }

    const wantsOthers =
      shape.wantsOthers || min > members.filter(({ value }) => !value.schemas.includes(NOTHING)).length;
    if (!wantsOthers && shape.all('patternProperties').length === 0) return { members, others: [], min, max };
    let allowed = languages.not(oneOfTexts(languages, [...names]));
    if (propertyNames.length > 0) {
      const name = this.valueFor([...propertyNames, A_STRING]);
      yield* this.fill(name);
      allowed = languages.and([allowed, stringsOf(languages, name)]);
    }
    const others = (yield* this.groupNames(shape, allowed))
      .filter(({ isMatched }) => isMatched || wantsOthers)
      .map((group) => ({ names: group.names, value: this.valueFor(group.schemas, owner) }));
    return { members, others, min, max };
  }

  /** Splits the names of unlisted properties into groups, within which the same patterns match. */
  private *groupNames(
    shape: Shape,
    names: Language,
  ): Work<{ names: Language; schemas: Schema[]; isMatched: boolean }[]> {
    const { languages } = this;
    let groups = [{ names, schemas: [] as Schema[], isMatched: false }];
    for (const { keywords } of shape.parts) {
      const { patternProperties = [], additionalProperties = ANYTHING } = keywords;
      let split = groups.map((group) => ({ ...group, own: [] as Schema[] }));
      for (const { names: pattern, schema } of patternProperties) {
        const halves = split.flatMap((group) => [
          { ...group, names: languages.and([group.names, pattern]), own: [...group.own, schema] },
          { ...group, names: languages.and([group.names, languages.not(pattern)]) },
        ]);
        split = [];
        for (const half of halves) {
          if (!half.own.includes(NOTHING) && isLive(languages, half.names)) split.push(half);
          yield;
        }
      }
      groups = split
        .map(({ own, ...group }) => ({
          names: group.names,
          schemas: [...group.schemas, ...(own.length > 0 ? own : [additionalProperties])],
          isMatched: group.isMatched || own.length > 0,
        }))
        .filter(({ schemas }) => !schemas.includes(NOTHING));
    }
    return groups;
  }
}

/** The target of a schema that is only a reference, so that all references to a schema share one value. */
function withoutAlias(schema: Schema): Schema {
  const { keywords } = schema;
  const isAlias = keywords.allOf?.length === 1 && keywords.isWritten === true && Object.keys(keywords).length === 2;
  return isAlias ? (keywords.allOf as Schema[])[0] : schema;
}
