import { TokenstepError } from '@tokenstep/core';
import type { Languages } from '../language/languages';
import { isLive } from '../language/liveness';
import { checkDepth, LIMITS, tooLarge } from '../limits';
import type { Work } from '../work';
import type { SchemaDocument } from './document';
import { keyOf, NOTHING, type JsonType, type Keywords, type Schema } from './schema';
import { Shape, type Goal } from './shape';
import { Validator } from './validate';
import { identityOf } from './values';
import { ViolationFinder } from './violations';

/** How many levels of required properties are compared, to see that two schemas share no value. */
const LEVELS_COMPARED = 3;

/** Multiplies out `allOf`, `anyOf`, `oneOf` and `not`, which leaves a choice of shapes that have no goals. */
export class Solver {
  readonly validator: Validator;
  private readonly languages: Languages;
  private readonly violations: ViolationFinder;
  private readonly checkedForCycles = new Set<Schema>();
  /** The results of `contradict`. */
  private readonly contradictions = new Map<string, boolean>();

  constructor(private readonly document: SchemaDocument) {
    this.languages = document.languages;
    this.validator = new Validator(this.languages);
    this.violations = new ViolationFinder(this.languages, this.validator);
  }

  /** The ways to satisfy all of `schemas`. They may overlap. */
  *shapesOf(schemas: readonly Schema[]): Work<Shape[]> {
    const shapes: Shape[] = [];
    const waiting = [this.shapeOf(schemas)];
    let widestChoice = 0;
    for (let shape; (shape = waiting.pop());) {
      if (shape.goals.length === 0) {
        shapes.push(shape);
        continue;
      }
      const ways = this.meet(shape.withGoals(shape.goals.slice(1)), shape.goals[0]);
      for (const way of ways.reverse()) waiting.push(way);
      widestChoice = Math.max(widestChoice, ways.length);
      if (shapes.length + waiting.length > LIMITS.alternatives + widestChoice)
        throw tooLarge(LIMITS.alternatives, `alternatives for the value at ${schemas[0].locate()}`);
      yield;
    }
    return shapes;
  }

  private shapeOf(schemas: readonly Schema[]): Shape {
    for (const schema of schemas) this.checkForCycle(schema, []);
    return Shape.ANY.and(schemas);
  }

  /** @param within - The schemas that led here, for the same value. */
  private checkForCycle(schema: Schema, within: readonly Schema[]): void {
    const { allOf, anyOf, oneOf, not } = schema.keywords;
    if (!(allOf ?? anyOf ?? oneOf ?? not) || this.checkedForCycles.has(schema)) return;
    if (within.includes(schema)) {
      throw new TokenstepError(
        'INVALID_GRAMMAR',
        `The schema at ${schema.locate()} is defined as itself: put the $ref in a property or an item.`,
      );
    }
    checkDepth(within.length);
    const inside = [...within, schema];
    for (const parts of [allOf, anyOf, oneOf, not && [not]]) parts?.forEach((part) => this.checkForCycle(part, inside));
    this.checkedForCycles.add(schema);
  }

  private meet(shape: Shape, goal: Goal): Shape[] {
    if (goal.kind === 'not') return this.subtract(shape, goal.schema);
    const { kind, branches } = goal;
    const ways = branches
      .map((branch, index) => ({ index, way: shape.and([branch]) }))
      .filter(({ way }) => !this.isEmpty(way));
    const shapes = ways.map(({ way }) => way);
    if (kind === 'anyOf' || ways.length <= 1) return shapes;
    const meant = shapes.map((way) => way.withTypes(way.meantTypes));
    if (this.areToldApart(shapes, meant)) return meant;
    this.languages.budget.spend((ways.length * ways.length) / 4);
    return ways.map(({ index }) => {
      const rivals = ways.filter((other) => other.index !== index).map((other) => branches[other.index]);
      return shape.and([branches[index]], rivals);
    });
  }

  /**
   * Whether the branches of a `oneOf` differ in their listed values, or in those of a property that all require. That is
   * the usual case, and it needs no comparing of every pair.
   */
  private areToldApart(shapes: readonly Shape[], meant: readonly Shape[]): boolean {
    if (haveOwnValues(shapes)) return true;
    if (!meant.every(({ types }) => types.length === 1 && types[0] === 'object')) return false;
    return shapes[0].required.some(
      (name) =>
        shapes.every((shape) => shape.required.includes(name)) &&
        haveOwnValues(shapes.map((shape) => this.shapeOf(shape.property(this.validator, name)))),
    );
  }

  /** The parts of a shape that break a schema. */
  private subtract(shape: Shape, schema: Schema): Shape[] {
    // Listed values are checked one by one.
    if (shape.candidates) return [shape];
    const untouched: JsonType[] = [];
    const changed: Shape[] = [];
    for (const type of shape.meantTypes) {
      const ofType = shape.withTypes([type]);
      const isListed = type === 'null' || type === 'boolean';
      if (isListed || !this.mayHaveValue(ofType.settledPart.and([schema]), LEVELS_COMPARED)) untouched.push(type);
      else changed.push(...this.breaking(ofType, type, schema));
    }
    return untouched.length > 0 ? [shape.withTypes(untouched), ...changed] : changed;
  }

  private breaking(shape: Shape, type: JsonType, schema: Schema): Shape[] {
    const { ways, lastResorts, inexpressible } = this.violations.find(shape, type, schema);
    const taking = (list: readonly Keywords[]): Shape[] =>
      list.map((way) => shape.and([schema.derive(way)])).filter((way) => !this.isEmpty(way));
    const shapes = taking(ways);
    if (shapes.length === 0) shapes.push(...taking(lastResorts).slice(0, 1));
    if (shapes.length > 0 || inexpressible === undefined) return shapes;
    this.document.refuse(
      `The opposite of ${inexpressible}`,
      schema.locate(),
      'a not, a oneOf or an if needs it, so use anyOf, or tell the branches apart by a const',
    );
    return [shape];
  }

  /** False only if no value has the shape, whatever branches its choices take. */
  private mayHaveValue(shape: Shape, levels: number): boolean {
    if (this.isEmpty(shape, levels)) return false;
    const index = shape.goals.findIndex(({ kind }) => kind !== 'not');
    const choice = shape.goals.at(index);
    if (!choice || choice.kind === 'not') return true;
    const rest = shape.withGoals(shape.goals.slice(index + 1));
    return choice.branches.some((branch) => this.mayHaveValue(rest.and([branch]), levels));
  }

  /** True only if no value has the shape. It is a quick test, which misses some contradictions. */
  private isEmpty(shape: Shape, levels = LEVELS_COMPARED): boolean {
    const { parts, types, excluded, candidates } = shape;
    this.languages.budget.spend(4 + (parts.length + excluded.length) / 2);
    if (types.length === 0 || excluded.some((schema) => parts.includes(schema))) return true;
    if (candidates) return !candidates.some((value) => shape.admits(this.validator, value, 'possibly'));
    return types.every((type) => this.lacksType(shape, type, levels));
  }

  private lacksType(shape: Shape, type: JsonType, levels: number): boolean {
    const { languages, validator } = this;
    switch (type) {
      case 'null':
        return !shape.admits(validator, null, 'possibly');
      case 'boolean':
        return ![true, false].some((value) => shape.admits(validator, value, 'possibly'));
      case 'number': {
        const [min, max] = shape.bounds('minimum', 'maximum', -Infinity);
        return min > max;
      }
      case 'string':
        return !isLive(languages, shape.strings(languages, 'possibly'));
      case 'array': {
        const [min, max] = shape.bounds('minItems', 'maxItems');
        return min > max || (min > 0 && this.contradict(shape.item(0), levels));
      }
      case 'object': {
        const [min, max] = shape.bounds('minProperties', 'maxProperties');
        const required = new Set(shape.required);
        const propertyNames = shape.all('propertyNames');
        languages.budget.spend((required.size * shape.parts.length) / 8);
        const isImpossible = (name: string): boolean =>
          propertyNames.some((schema) => validator.breaks(name, schema, 'surely')) ||
          this.contradict(shape.property(validator, name), levels);
        return Math.max(min, required.size) > max || [...required].some(isImpossible);
      }
    }
  }

  /** True only if no value satisfies all of `schemas`. A schema by itself is taken to have a value. */
  private contradict(schemas: readonly Schema[], levels: number): boolean {
    if (schemas.includes(NOTHING)) return true;
    if (schemas.length < 2 || levels === 0) return false;
    const key = `${levels} ${keyOf(schemas)}`;
    const isContradiction = this.contradictions.get(key) ?? !this.mayHaveValue(this.shapeOf(schemas), levels - 1);
    this.contradictions.set(key, isContradiction);
    return isContradiction;
  }
}

/** Whether each shape lists its values, and no value is on two lists. */
function haveOwnValues(shapes: readonly Shape[]): boolean {
  const lists = shapes.map(({ candidates }) => candidates);
  if (!lists.every((list) => list !== undefined)) return false;
  const identities = lists.flatMap((list) => list.map(identityOf));
  return new Set(identities).size === identities.length;
}
