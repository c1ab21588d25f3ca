// The kinds of field that an operation can have, and the one walk over them.

/** What a field of an operation holds. */
export type Field = FieldType & {
  readonly isOptional?: boolean;
  /** What the native code uses when an optional number is absent. */
  readonly fallback?: number;
};

type FieldType =
  | { readonly type: 'buffer'; readonly isRead: boolean; readonly isWritten: boolean }
  | { readonly type: 'weight'; readonly kind: 'matrix' | 'vector' | 'table' }
  | { readonly type: 'integer' | 'float'; readonly min: number; readonly max: number }
  | { readonly type: 'choice' | 'activation'; readonly choices: readonly string[] }
  | { readonly type: 'flag' | 'ropeTable' | 'name' | 'wideInteger' }
  | { readonly type: 'list'; readonly item: Field }
  | { readonly type: 'record'; readonly name: string; readonly fields: FieldTable };

export type FieldTable = Readonly<Record<string, Field>>;

/** A field for every property of a type, so that the compiler keeps the two in step. */
export type FieldsOf<T> = { readonly [Key in Exclude<keyof T, 'op'>]-?: Field };

/** An operation or a record inside one, seen as plain data. */
export type Values = Readonly<Record<string, unknown>>;

export const reads: Field = { type: 'buffer', isRead: true, isWritten: false };
/** Beside a flag named `add` that is set, the buffer is read too. */
export const writes: Field = { type: 'buffer', isRead: false, isWritten: true };
export const updates: Field = { type: 'buffer', isRead: true, isWritten: true };
export const matrix: Field = { type: 'weight', kind: 'matrix' };
export const vector: Field = { type: 'weight', kind: 'vector' };
export const table: Field = { type: 'weight', kind: 'table' };
/** An integer below 2^64, as a string of decimal digits. */
export const wideInteger: Field = { type: 'wideInteger' };
export const ropeTable: Field = { type: 'ropeTable' };
/** A name that matters only while the plan is checked. The native code never sees it. */
export const name: Field = { type: 'name' };
export const flag: Field = { type: 'flag', isOptional: true };
export const activation: Field = {
  type: 'activation',
  choices: ['silu', 'gelu', 'relu', 'sigmoid', 'geluErf', 'tanh', 'quickGelu', 'reluSquared'],
  isOptional: true,
};

export const integer = (min: number, max: number): Field => ({ type: 'integer', min, max });
export const float = (max: number): Field => ({ type: 'float', min: 0, max });
export const choice = (...choices: string[]): Field => ({ type: 'choice', choices });
export const optional = (field: Field, fallback?: number): Field => ({ ...field, isOptional: true, fallback });
/** One item or more. */
export const list = (item: Field): Field => ({ type: 'list', item });
/** @param name - The name of its native struct. */
export const record = <T>(name: string, fields: FieldsOf<T>): Field => ({ type: 'record', name, fields });

/** One value that a walk comes to. */
export interface Visit {
  readonly field: Field;
  readonly key: string;
  readonly value: unknown;
  /** The operation or the record that has it. */
  readonly holder: Values;
}

/**
 * Copies the fields of an operation, each as `change` gives it. A list or a record is visited before the values inside
 * it. An optional field that is absent is left out.
 */
export function mapFields(fields: FieldTable, holder: Values, change: (visit: Visit) => unknown): Values {
  function mapValue(field: Field, key: string, given: unknown): unknown {
    const value = change({ field, key, value: given, holder });
    if (field.type === 'list') return (value as unknown[]).map((item) => mapValue(field.item, key, item));
    return field.type === 'record' ? mapFields(field.fields, value as Values, change) : value;
  }
  const copy: Record<string, unknown> = {};
  for (const [key, field] of Object.entries(fields)) {
    const value = holder[key];
    if (value !== undefined || !field.isOptional) copy[key] = mapValue(field, key, value);
  }
  return copy;
}
