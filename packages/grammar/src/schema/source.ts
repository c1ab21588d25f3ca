import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec';
import { TokenstepError } from '@tokenstep/core';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { checkLength, LIMITS } from '../limits';
import type { Work } from '../work';
import { SchemaDocument } from './document';
import { compileDocument } from './json';

/** A JSON Schema, of draft 4 or later. */
export type JsonSchema = boolean | object;

/** The schema of a library, such as Zod 4.2, that has both Standard Schema and Standard JSON Schema. */
export type StandardSchema<Output = unknown> = StandardSchemaV1<unknown, Output> &
  StandardJSONSchemaV1<unknown, Output>;

function standardOf(schema: unknown): (StandardSchemaV1.Props & Partial<StandardJSONSchemaV1.Props>) | undefined {
  return (schema as Partial<StandardSchema> | null | undefined)?.['~standard'];
}

/** A schema as JSON text. For a Standard Schema it describes the input, which `applySchema` then takes. */
export function schemaText(schema: unknown): string {
  const standard = standardOf(schema);
  if (standard && !standard.jsonSchema) {
    throw new TokenstepError(
      'UNSUPPORTED_SCHEMA',
      `This ${standard.vendor} schema cannot describe itself: give a JSON Schema, or a Standard JSON Schema.`,
    );
  }
  let text: string | undefined;
  try {
    text = JSON.stringify(standard?.jsonSchema?.input({ target: 'draft-2020-12' }) ?? schema);
  } catch (cause) {
    throw new TokenstepError(
      'UNSUPPORTED_SCHEMA',
      `The schema has no form in JSON (${(cause as Error).message}): change it.`,
      { cause },
    );
  }
  // A function has no JSON either. Like `null`, it is refused where it is read.
  text ??= 'null';
  checkLength(text, LIMITS.jsonLength);
  return text;
}

/** The JSON Schema that a grammar enforces for a schema of either kind, for a prompt to show. */
export function toJsonSchema(schema: JsonSchema | StandardSchema): JsonSchema {
  return JSON.parse(schemaText(schema)) as JsonSchema;
}

/** The JSON of the values that a schema allows. */
export function* schemaLanguage(languages: Languages, text: string): Work<Language> {
  const json: unknown = JSON.parse(text);
  yield;
  return (yield* compileDocument(new SchemaDocument(languages, json, '', true))).language;
}

/**
 * What a Standard Schema makes of a value that was generated under it. It rejects with `INVALID_OUTPUT` if the value fails
 * the schema's own checks. A JSON Schema leaves the value as it is.
 */
export async function applySchema(schema: JsonSchema | StandardSchema, value: unknown): Promise<unknown> {
  const result = (await standardOf(schema)?.validate(value)) ?? { value };
  if (!result.issues) return result.value;
  const problems = result.issues.map(({ message, path = [] }) =>
    [...path.map((step) => String(typeof step === 'object' ? step.key : step)), message].join(': '),
  );
  throw new TokenstepError(
    'INVALID_OUTPUT',
    `The value fails a check that JSON Schema does not express (${problems.join('; ')}): generate it again.`,
    { cause: result.issues },
  );
}
