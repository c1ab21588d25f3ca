import { nestsWithin } from '@tokenstep/core/authoring';
import { invalidValue } from '../api-error';
import type { Limits } from '../limits';
import type { SharedBody } from './fields';

export function checkDepth(param: string, value: unknown, { maxSchemaDepth }: Limits): void {
  if (nestsWithin(value, maxSchemaDepth)) return;
  throw invalidValue(param, `may nest at most ${maxSchemaDepth} objects and arrays`, 'schema_too_deep');
}

/** Bounds what the grammar compiler and the chat template are given. Each schema comes after its parameter's name. */
export function checkSchemas(schemas: readonly (readonly [string, unknown])[], limits: Limits): void {
  let bytes = 0;
  for (const [param, schema] of schemas) {
    if (schema === undefined) continue;
    checkDepth(param, schema, limits);
    bytes += Buffer.byteLength(JSON.stringify(schema));
    if (bytes <= limits.maxSchemaBytes) continue;
    const problem = `is too large: a request's schemas may have ${limits.maxSchemaBytes} bytes in all`;
    throw invalidValue(param, problem, 'schema_too_large');
  }
}

/** What no one field shows. `choices` is `n` times the prompts. */
export function checkChoices(body: SharedBody, choices: number, { maxChoices }: Limits): void {
  if (choices > maxChoices) {
    const problem = `asks for ${choices} choices, and a request may have ${maxChoices}: send several`;
    throw invalidValue(body.n > 1 ? 'n' : 'prompt', problem, 'too_many_choices');
  }
  if (!body.resume) return;
  if (!body.stream || choices > 1) throw invalidValue('resume', 'continues one stream: set stream, and leave n at 1');
}
