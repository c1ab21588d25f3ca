import { isRecord } from '@tokenstep/core/authoring';
import { invalidModel, UnsupportedFeature } from '../errors';
import type { Refusals } from './refusals';

/** Named values from an untrusted file, read with their types checked. A null value counts as absent. */
export class Settings {
  /** The values as they were read. */
  readonly values: Readonly<Record<string, unknown>>;

  /** @hidden */
  constructor(
    /** The file that they came from. */
    readonly path: string,
    values: unknown,
    private readonly refusals?: Refusals,
  ) {
    if (!isRecord(values)) throw invalidModel(path, 'has something else where a JSON object belongs');
    this.values = values;
  }

  /** A value of any type, or undefined. */
  get(key: string): unknown {
    return Object.hasOwn(this.values, key) ? (this.values[key] ?? undefined) : undefined;
  }

  /** Whether there is a value. */
  has(key: string): boolean {
    return this.get(key) !== undefined;
  }

  /** A whole number above zero. */
  count(key: string, fallback?: number): number {
    return this.read(key, fallback, 'a positive integer', (value) => isIndex(value) && value > 0);
  }

  /** A finite number above zero. */
  positive(key: string, fallback?: number): number {
    return this.read(key, fallback, 'a positive number', (value) => Number.isFinite(value) && Number(value) > 0);
  }

  /** A string. */
  text(key: string, fallback?: string): string {
    return this.read(key, fallback, 'a string', isText);
  }

  /** True or false. */
  flag(key: string, fallback: boolean): boolean {
    return this.read(key, fallback, 'true or false', (value) => typeof value === 'boolean');
  }

  /** An array whose items all pass a test. */
  list<T>(key: string, isItem: (item: unknown) => item is T, fallback?: T[]): T[] {
    return this.read(key, fallback, 'a well-formed list', (value) => Array.isArray(value) && value.every(isItem));
  }

  /** A nested object, which is empty if absent. */
  section(key: string): Settings {
    return new Settings(this.path, this.read(key, {}, 'an object', isRecord), this.refusals);
  }

  /** Other values, as if the same file had them. @hidden */
  with(values: unknown): Settings {
    return new Settings(this.path, values, this.refusals);
  }

  /**
   * Refuses the model for a `feature` that is not implemented. While a model loads this returns, and the load fails
   * later with all that was refused.
   */
  refuse(feature: string, remedy: string): void {
    const refusal = new UnsupportedFeature(this.path, feature, remedy);
    if (!this.refusals) throw refusal;
    this.refusals.add(refusal);
  }

  /** Refuses a setting that would change the result, unless it is absent or has one of the values that we implement. */
  allowOnly(key: string, ...allowed: readonly (string | number | boolean)[]): void {
    const value = this.get(key);
    if (value === undefined || allowed.some((choice) => choice === value)) return;
    const remedy = allowed.length > 0 ? `use a model where it is ${allowed.join(' or ')}` : 'use a model without it';
    this.refuse(`${key} = ${JSON.stringify(value).slice(0, 60)}`, remedy);
  }

  private read<T>(key: string, fallback: T | undefined, expected: string, isValid: (value: unknown) => boolean): T {
    const value = this.get(key) ?? fallback;
    if (value === undefined) throw invalidModel(this.path, `has no ${key}`);
    if (!isValid(value)) throw invalidModel(this.path, `has a ${key} that is not ${expected}`);
    return value as T;
  }
}

/** Whether a value is a string. */
export function isText(value: unknown): value is string {
  return typeof value === 'string';
}

/** Whether a value is a whole number from zero. */
export function isIndex(value: unknown): value is number {
  return Number.isSafeInteger(value) && Number(value) >= 0;
}
