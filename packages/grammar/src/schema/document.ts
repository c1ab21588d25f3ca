import { unescape } from 'node:querystring';
import { TokenstepError } from '@tokenstep/core';
import { Budget, checkDepth } from '../rules/budget';
import { codePoints } from '../rules/char-set';
import type { Languages } from '../rules/languages';
import { checkKeywords, descend, isRecord, unsupported, type Keywords, type Located } from './keywords';
import { Shape } from './shape';
import { includes } from './values';

/** Schemas that must all hold. */
type Parts = readonly Located<Keywords>[];

/** One JSON Schema. It multiplies out `$ref`, `allOf`, `anyOf` and `oneOf`, which leaves a choice of shapes. */
export class SchemaDocument {
  readonly root: Located;
  private readonly work = new Budget(200_000, 'steps to combine its schemas');

  /** @param name - What errors call it. */
  constructor(
    schema: unknown,
    name: string,
    private readonly languages: Languages,
  ) {
    this.root = { schema, path: `${name}#` };
  }

  /** The ways to satisfy all of `schemas`. */
  shapes(schemas: readonly Located[]): Shape[] {
    return this.product(schemas.map((schema) => this.expand(schema, []))).map((parts) => new Shape(parts));
  }

  /** Whether a value is one that `shape` allows, but for its own `values`. */
  fits(shape: Shape, value: unknown): boolean {
    const isIn = (type: 'number' | 'string' | 'array', size: number): boolean => {
      const [min, max] = shape.range(type);
      return min <= size && size <= max;
    };
    const type =
      value === null ? 'null' : Array.isArray(value) ? 'array' : Number.isInteger(value) ? 'integer' : typeof value;
    if (!shape.types.includes(type)) return false;
    if (typeof value === 'number') return isIn('number', value);
    if (typeof value === 'string') {
      return isIn('string', codePoints(value).length) && this.languages.matches(shape.patterns(this.languages), value);
    }
    if (Array.isArray(value))
      return isIn('array', value.length) && value.every((item, index) => this.allows(shape.item(index), item));
    if (!isRecord(value)) return true;
    return (
      shape.required.every((name) => Object.hasOwn(value, name)) &&
      Object.entries(value).every(
        ([name, item]) => this.allows(shape.propertyNames, name) && this.allows(shape.property(name), item),
      )
    );
  }

  allows(schemas: readonly Located[], value: unknown): boolean {
    return this.shapes(schemas).some((shape) => includes(shape.values ?? [value], value) && this.fits(shape, value));
  }

  /** @param within - The paths of the schemas that led here, for the same value. */
  private expand(located: Located, within: readonly string[]): Parts[] {
    if (typeof located.schema === 'boolean') return located.schema ? [[]] : [];
    const part = checkKeywords(located);
    const { schema, path } = part;
    if (within.includes(path)) {
      throw new TokenstepError(
        'INVALID_GRAMMAR',
        `The schema at ${path} is defined as itself: put the $ref in a property or an item.`,
      );
    }
    checkDepth(within.length);
    const inside = [...within, path];
    const [all, any, one] = (['allOf', 'anyOf', 'oneOf'] as const).map((keyword) =>
      schema[keyword]?.map((_, index) => this.expand(descend(part, keyword, index), inside)),
    );
    if (one) this.checkExclusive(one, part);
    const referred = schema.$ref === undefined ? [] : [this.expand(this.resolve(schema.$ref, path), inside)];
    const choices = [any, one].flatMap((branches) => (branches ? [branches.flat()] : []));
    return this.product([[[part]], ...referred, ...(all ?? []), ...choices]);
  }

  private product(factors: readonly Parts[][]): Parts[] {
    const join = (left: Parts, right: Parts): Parts => {
      this.work.spend(1 + left.length + right.length);
      return [...new Map([...left, ...right].map((part) => [part.path, part])).values()];
    };
    return factors.reduce((sofar, factor) => sofar.flatMap((left) => factor.map((right) => join(left, right))), [[]]);
  }

  private resolve(reference: string, path: string): Located {
    if (!/^#(\/|$)/.test(reference))
      throw unsupported(`$ref '${reference}'`, path, 'refer within the schema, as in #/$defs/name');
    const keys = reference
      .split('/')
      .slice(1)
      .map((key) => unescape(key).replaceAll('~1', '/').replaceAll('~0', '~'));
    const target = descend(this.root, ...keys);
    if (target.schema !== undefined) return target;
    throw new TokenstepError('INVALID_GRAMMAR', `$ref '${reference}' at ${path} leads nowhere: define it.`);
  }

  /** A grammar can only choose, so `oneOf` holds only if no value can match two of its branches. */
  private checkExclusive(branches: readonly Parts[][], owner: Located<Keywords>): void {
    const shapes = branches.map((ways) => ways.map((parts) => new Shape([owner, ...parts])));
    const isExclusive = shapes.every((left, index) =>
      shapes.slice(0, index).every((right) => this.areApart(left, right, true)),
    );
    if (!isExclusive) {
      throw unsupported(
        'oneOf',
        owner.path,
        'use anyOf, or give each branch its own type, or its own const in a required property',
      );
    }
  }

  private areApart(lefts: readonly Shape[], rights: readonly Shape[], byProperties: boolean): boolean {
    const isApart = (left: Shape, right: Shape): boolean => {
      this.work.spend();
      const { values } = right;
      if (left.values && values) return !left.values.some((value) => includes(values, value));
      const shared = left.types.filter((type) => right.types.includes(type));
      if (shared.join() !== 'object' || !byProperties) return shared.length === 0;
      return [...left.required, ...right.required].some((name) =>
        this.areApart(this.tags(left, name), this.tags(right, name), false),
      );
    };
    return lefts.every((left) => rights.every((right) => isApart(left, right)));
  }

  /** What a property says of itself and by one reference. Expanding it could lead back to the `oneOf` being checked. */
  private tags(shape: Shape, name: string): Shape[] {
    const own = shape.property(name);
    if (own.some(({ schema }) => schema === false)) return [];
    const check = (schemas: Located[]): Located<Keywords>[] =>
      schemas.filter(({ schema }) => isRecord(schema)).map(checkKeywords);
    const referred = check(own).flatMap(({ schema, path }) =>
      schema.$ref === undefined ? [] : this.resolve(schema.$ref, path),
    );
    return [new Shape(check([...own, ...referred]))];
  }
}
