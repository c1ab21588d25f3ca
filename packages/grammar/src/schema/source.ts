import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec';
import { TokenstepError } from '@tokenstep/core';

/** A JSON Schema, of draft 7 or later. */
export type JsonSchema = boolean | object;

/** The schema of a library, such as Zod 4.2, that has both Standard Schema and Standard JSON Schema. */
export type StandardSchema<Output = unknown> = StandardSchemaV1<unknown, Output> &
  StandardJSONSchemaV1<unknown, Output>;

function standardOf(schema: unknown): (StandardSchemaV1.Props & Partial<StandardJSONSchemaV1.Props>) | undefined {
  return (schema as Partial<StandardSchema> | null | undefined)?.['~standard'];
}

/** A copy that holds nothing but JSON. For a Standard Schema it describes the input, which `validate` then takes. */
export function toJsonSchema(schema: unknown): unknown {
  const standard = standardOf(schema);
  if (standard && !standard.jsonSchema) {
    throw new TokenstepError(
      'UNSUPPORTED_SCHEMA',
      `This ${standard.vendor} schema cannot describe itself: give a JSON Schema, or a Standard JSON Schema.`,
    );
  }
  try {
    return JSON.parse(JSON.stringify(standard?.jsonSchema?.input({ target: 'draft-2020-12' }) ?? schema ?? null));
  } catch (cause) {
    throw new TokenstepError(
      'UNSUPPORTED_SCHEMA',
      `The schema has no form in JSON (${(cause as Error).message}): change it.`,
      { cause },
    );
  }
}

/** What a Standard Schema makes of a value. A JSON Schema leaves it as it is. */
export async function validate(schema: unknown, value: unknown): Promise<unknown> {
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
