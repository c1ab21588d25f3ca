// The kinds of value that the requests of several routes hold.
import { isRecord } from '@tokenstep/core/authoring';
import * as z from 'zod';

const MAX_ITEMS = 65_536;
const MAX_STOPS = 16;
const MAX_STOP_LENGTH = 256;

/** Any object, passed on as it is. `checkSchemas` bounds its depth. */
export const freeObject = z.custom<Record<string, unknown>>(isRecord, 'expected an object');
/** A body may hold millions, and a schema for each would hold up the event loop. */
export const tokens = z.custom<number[]>(
  (value) => Array.isArray(value) && value.every((token) => Number.isSafeInteger(token) && token >= 0),
  'expected an array of tokens',
);
export const alternatives = z.int().min(0).max(20);

/** Parses a part of a value, and makes its first fault a fault of the whole. */
export function parsePart<Part>(
  schema: z.ZodType<Part>,
  value: unknown,
  context: z.RefinementCtx,
  ...path: PropertyKey[]
): Part | undefined {
  const parsed = schema.safeParse(value, { reportInput: true });
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  context.issues.push({ ...issue, path: [...path, ...issue.path] } as z.core.$ZodRawIssue);
  return undefined;
}

/** An array that is read only up to its first bad item. Zod would describe every one, and a body may hold millions. */
export function listOf<Item>(item: z.ZodType<Item>, { min = 0, max = MAX_ITEMS } = {}): z.ZodType<Item[]> {
  const isList = (value: unknown): boolean => Array.isArray(value) && value.length >= min && value.length <= max;
  return z.custom<unknown[]>(isList, `expected an array of ${min} to ${max} items`).transform((list, context) => {
    const items: Item[] = [];
    for (const [index, each] of list.entries()) {
      const parsed = parsePart(item, each, context, index);
      if (parsed === undefined) return z.NEVER;
      items.push(parsed);
    }
    return items;
  });
}

/** A list, or a string that stands for a list of one item. Unlike a union, it reports the fault within the list. */
export function stringOr<Item>(list: z.ZodType<Item[]>, itemOf: (text: string) => unknown): z.ZodType<Item[]> {
  return z.preprocess((value) => (typeof value === 'string' ? [itemOf(value)] : value), list);
}

/** A string, or parts that all have text, which are joined with `separator`. */
export function textParts(separator: string, types: readonly [string, ...string[]] = ['text']): z.ZodType<string> {
  const type = z.enum(types, `expected '${types[0]}', since no other kind of content is supported`);
  const parts = stringOr(listOf(z.object({ type, text: z.string() })), (text) => ({ type: types[0], text }));
  return parts.transform((all) => all.map(({ text }) => text).join(separator));
}

/** An empty string stops nothing. */
export const stopStrings = stringOr(
  listOf(z.string().max(MAX_STOP_LENGTH), { max: MAX_STOPS }),
  (text) => text,
).transform((all) => all.filter((text) => text !== ''));

/** A parameter that would change the answer, and that is lacking unless its value is one that `isHarmless` knows. */
export function unsupported(remedy: string, isHarmless = (value: unknown): boolean => value === null): z.ZodOptional {
  return z.custom(isHarmless, { error: remedy, params: { isUnsupported: true } }).optional();
}

export const toolName = z
  .string()
  .regex(/^[\w.-]{1,128}$/, 'expected up to 128 letters, digits, dots, dashes and underscores');

/** A function that the model may call, as both of OpenAI's chat routes describe one. */
export const functionFields = z.object({
  name: toolName,
  description: z.string().nullish(),
  parameters: freeObject.nullish(),
  strict: z.boolean().nullish(),
});

export const effort = z.enum(['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max']);
