// What the table of operations lets us do with any operation, without knowing which it is.
import { TokenstepError } from '@tokenstep/core';
import type { Definition } from './definition';
import { mapFields, type Values, type Visit } from './fields';
import { OPERATIONS, type Operation } from './operations';

const MAX_LIST_LENGTH = 1 << 20;

export function definitionOf(op: Operation['op']): Definition<Operation> {
  if (typeof op === 'string' && Object.hasOwn(OPERATIONS, op)) return OPERATIONS[op];
  throw malformed('op', op, `one of ${Object.keys(OPERATIONS).join(', ')}`);
}

/** A copy of an operation, with each value as `change` gives it. */
export function mapOperation(operation: Operation<unknown>, change: (visit: Visit) => unknown): Operation {
  const { op } = checkObject('operations', operation);
  const values = mapFields(definitionOf(op).fields, operation as unknown as Values, (visit) => {
    const { field, key, value } = visit;
    if (field.type === 'record') return checkObject(key, value);
    if (field.type !== 'list') return change(visit);
    const items = copyList(key, value as unknown[]);
    if (items.length === 0) throw malformed(key, 'empty', 'a list of one or more');
    return items;
  });
  return { op, ...values } as Operation;
}

/**
 * The buffers that an operation reads, those that it writes, and those among the written that it adds to.
 *
 * @internal
 */
export function buffersOf(operation: Operation<unknown>): { read: string[]; written: string[]; addedTo: string[] } {
  const buffers = { read: [] as string[], written: [] as string[], addedTo: [] as string[] };
  mapOperation(operation, ({ field, value, holder }) => {
    if (field.type !== 'buffer') return value;
    if (field.isRead) buffers.read.push(value as string);
    if (field.isWritten) buffers.written.push(value as string);
    if (field.isWritten && holder.add) buffers.addedTo.push(value as string);
    return value;
  });
  return buffers;
}

/** A copy of an operation whose every field has the type and the range that the table gives it. */
export function checkFields(operation: Operation, counts: { weights: number; ropeTables: number }): Operation {
  return mapOperation(operation, ({ field, key, value }) => {
    switch (field.type) {
      case 'buffer':
      case 'name':
        if (typeof value !== 'string') throw malformed(key, value, 'a name');
        return value;
      case 'choice':
      case 'activation':
        if (!field.choices.includes(value as string)) throw malformed(key, value, `one of ${field.choices.join(', ')}`);
        return value;
      case 'weight':
        return checkIndex(key, value, counts.weights);
      case 'ropeTable':
        return checkIndex(key, value, counts.ropeTables);
      case 'integer':
        if (!Number.isInteger(value)) throw malformed(key, value, 'a whole number');
        return checkRange(key, value, field);
      case 'wideInteger':
        if (typeof value !== 'string' || !/^\d{1,19}$/.test(value)) throw malformed(key, value, 'up to 19 digits');
        return value;
      case 'float':
        return checkRange(key, value, field);
      case 'flag':
        return Boolean(value);
      default:
        return value;
    }
  });
}

export function checkObject<T>(key: string, value: T): T {
  if (typeof value === 'object' && value !== null) return value;
  throw malformed(key, value, 'made of objects');
}

/** A copy, so that what is checked is what a backend gets. */
export function copyList<T>(key: string, list: readonly T[]): T[] {
  if (!Array.isArray(list)) throw malformed(key, list, 'a list');
  const length = checkRange(`${key}.length`, list.length, { min: 0, max: MAX_LIST_LENGTH });
  return Array.from({ length }, (_, index) => list[index] as T);
}

function checkIndex(key: string, value: unknown, count: number): unknown {
  if (Number.isInteger(value) && Number(value) >= 0 && Number(value) < count) return value;
  throw malformed(key, value, `an index below ${count}`);
}

function checkRange(key: string, value: unknown, { min, max }: { min: number; max: number }): number {
  if (typeof value !== 'number') throw malformed(key, value, 'a number');
  if (value >= min && value <= max) return value;
  throw new TokenstepError(
    'UNSUPPORTED_MODEL',
    `The model is past a limit of the backends: use another model. Its '${key}' is ${value}, and must be from ${min} to ${max}.`,
  );
}

export function malformed(key: string, value: unknown, expected: string): TokenstepError {
  const given = typeof value === 'string' || typeof value === 'number' ? String(value).slice(0, 60) : typeof value;
  return new TokenstepError(
    'INVALID_MODEL',
    `In the model's plan, '${key}' is ${given}, and must be ${expected}: check its configuration and its architecture.`,
  );
}
