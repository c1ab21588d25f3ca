/**
 * The values of a template, which behave as Python's do. `null` is `None`, a number is an `int`, an array is a `list`
 * and a `Map` is a `dict`. `undefined` is Jinja's value for what is missing. None of them leads to a JavaScript object.
 */
export type Value =
  undefined | null | boolean | number | string | Float | Markup | Value[] | Items | Dict | Namespace | Callable;

export type Key = null | boolean | number | string;

export type Dict = Map<Key, Value>;

export type Callable = (args: Arguments) => Value;

/** It prints with a point even when it is whole. */
export class Float {
  constructor(readonly value: number) {}
}

/** A text from `safe` or `escape`. Any plain text that is added to it with `+` is escaped as HTML. */
export class Markup {
  constructor(readonly text: string) {}
}

/** Python's other collections. They differ from a list in how they print, and a generator is true even when empty. */
export class Items {
  constructor(
    readonly kind: 'tuple' | 'generator' | 'range' | 'dict_keys' | 'dict_values' | 'dict_items',
    readonly items: readonly Value[],
  ) {}
}

/** An object with attributes: the result of `namespace()`, which a template may change, or a `loop`. */
export class Namespace {
  constructor(readonly attributes: Map<string, Value>) {}
}

export const tuple = (...items: Value[]): Items => new Items('tuple', items);

/** The arguments of one call. A parameter is asked for by both its position and its name. */
export class Arguments {
  constructor(
    readonly positional: readonly Value[],
    readonly named: ReadonlyMap<string, Value> = new Map(),
  ) {}

  get(index: number, name: string): Value {
    return index < this.positional.length ? this.positional[index] : this.named.get(name);
  }

  flag(index: number, name: string): boolean {
    return isTrue(this.get(index, name));
  }

  /** Undefined if it is absent or `None`. */
  optionalText(index: number, name: string): string | undefined {
    const value = this.get(index, name);
    return value === undefined || value === null ? undefined : this.text(index, name);
  }

  text(index: number, name: string): string {
    const value = this.get(index, name);
    return textOf(value) ?? fail(`${name} must be a str, not ${typeName(value)}`);
  }

  integer(index: number, name: string, byDefault?: number): number {
    const value = this.get(index, name) ?? byDefault;
    if (typeof value === 'number' || typeof value === 'boolean') return Number(value);
    return fail(`${name} must be an int, not ${typeName(value)}`);
  }

  /** The same arguments without the first `count`. */
  from(count: number): Arguments {
    return new Arguments(this.positional.slice(count), this.named);
  }
}

export function fail(problem: string): never {
  throw new Error(problem);
}

/** JSON as Python would read it. */
export function fromJson(json: unknown): Value {
  if (typeof json === 'number') return Number.isInteger(json) && Math.abs(json) < 1e21 ? json : new Float(json);
  if (typeof json === 'string' || typeof json === 'boolean' || json === null) return json;
  if (Array.isArray(json)) return json.map((item) => fromJson(item) ?? null);
  if (typeof json !== 'object') return undefined;
  const dict: Dict = new Map();
  for (const [key, item] of Object.entries(json)) {
    const value = fromJson(item);
    if (value !== undefined) dict.set(key, value);
  }
  return dict;
}

export function typeName(value: Value): string {
  if (value === undefined) return 'an undefined value';
  if (value === null) return 'None';
  if (textOf(value) !== undefined) return 'str';
  if (Array.isArray(value)) return 'list';
  if (value instanceof Items) return value.kind;
  if (value instanceof Map) return 'dict';
  if (value instanceof Float) return 'float';
  if (value instanceof Namespace) return 'namespace';
  if (typeof value === 'function') return 'function';
  return typeof value === 'number' ? 'int' : 'bool';
}

/** These three give undefined for a value of another kind. */
export function textOf(value: Value): string | undefined {
  if (typeof value === 'string') return value;
  return value instanceof Markup ? value.text : undefined;
}

export function numberOf(value: Value): number | undefined {
  if (typeof value === 'number' || typeof value === 'boolean') return Number(value);
  return value instanceof Float ? value.value : undefined;
}

export function listOf(value: Value): readonly Value[] | undefined {
  if (Array.isArray(value)) return value;
  return value instanceof Items ? value.items : undefined;
}

/** Undefined if it cannot be a key of a dict. */
export function keyOf(value: Value): Key | undefined {
  if (value === null || typeof value === 'boolean') return value;
  return textOf(value) ?? numberOf(value);
}

export function isTrue(value: Value): boolean {
  if (typeof value !== 'object' || value === null) return Boolean(value);
  if (value instanceof Map) return value.size > 0;
  if (value instanceof Float) return value.value !== 0;
  if (value instanceof Items && value.kind === 'generator') return true;
  return (textOf(value) ?? listOf(value))?.length !== 0;
}
