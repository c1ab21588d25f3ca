// npm run bench:grammar -- [--python program] [--schemas file] [--tools file] [--only peer|stalls|decode]
// What structured output costs. docs/performance.md has the method. Each file is JSON: [{ id, schema }].
import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { SCHEMAS } from '../packages/grammar/test/schemas';
import { timeDecoding } from './grammar/decode';
import { compareWithLlguidance } from './grammar/llguidance';
import { timeStalls } from './grammar/stalls';
import type { NamedSchema } from './grammar/texts';

const { values: flags } = parseArgs({
  options: {
    python: { type: 'string', default: 'python3' },
    schemas: { type: 'string' },
    tools: { type: 'string' },
    only: { type: 'string' },
  },
});

function readSchemas(path: string | undefined): NamedSchema[] {
  if (path !== undefined) return JSON.parse(readFileSync(path, 'utf8')) as NamedSchema[];
  return SCHEMAS.map(([schema], index) => ({
    id: `schema_${index}`,
    schema: { type: 'object', properties: { value: { $id: 'value', ...schema } }, required: ['value'] },
  }));
}

const wants = (part: string): boolean => (flags.only ?? part) === part;

if (wants('stalls')) await timeStalls(flags.python, readSchemas(flags.tools));
if (wants('peer')) await compareWithLlguidance(flags.python, readSchemas(flags.schemas));
if (wants('decode')) await timeDecoding();
