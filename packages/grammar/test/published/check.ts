// npx tsx packages/grammar/test/published/check.ts [--schemas file]... [--enums file] [--model source] [--python program]
// Checks the grammars against other people's schemas, which the repository does not hold. docs/grammar.md has the method.
//   --schemas  [{ id, schema, valid?, invalid? }]. Generated values are validated by Python's `jsonschema`.
//   --enums    An array of lists of values. The masks must allow exactly each list.
//   --model    Generates with this model, and not by random walks.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { cpu } from '@tokenstep/backend-cpu';
import { generate, TokenstepError } from '@tokenstep/core';
import { createSampler } from '@tokenstep/sampler';
import { compileGrammar, type Grammar } from '../../src';
import { spaced } from '../schemas';
import { bytes, enumerate, walk } from '../walk';

interface Case {
  id: string;
  schema: object;
  valid?: unknown[];
  invalid?: unknown[];
}

const { values: flags } = parseArgs({
  options: {
    schemas: { type: 'string', multiple: true, default: [] },
    enums: { type: 'string' },
    model: { type: 'string' },
    python: { type: 'string', default: 'python3' },
  },
});
const read = (path: string) => JSON.parse(readFileSync(path, 'utf8'));
const model = flags.model ? await cpu().load(flags.model, { quantize: 'q8_0' }) : bytes;

function fail(...words: string[]) {
  console.log('WRONG', ...words.map((word) => word.slice(0, 300)));
  process.exitCode = 1;
}

/** Some texts of a grammar, with undefined for each that did not finish. */
async function textsOf(grammar: Grammar, { schema }: Case): Promise<(string | undefined)[]> {
  if (model === bytes) {
    const walks = Array.from({ length: 20 }, (_, seed) => walk(bytes, grammar, seed, schema, { longest: 20_000 }));
    return walks.map((tokens) => tokens && Buffer.from(tokens).toString());
  }
  const { text, finishReason } = await generate(model, {
    messages: [
      { role: 'user', content: `Write a short example of this schema: ${JSON.stringify(schema).slice(0, 1000)}` },
    ],
    sampler: createSampler({ seed: 1, temperature: 0.7, processors: [grammar.processor] }),
    drafter: grammar.drafter,
    maxTokens: 512,
  });
  if (finishReason !== 'stop') return [undefined];
  await grammar.parse(text);
  return [text];
}

for (const path of flags.schemas) {
  const cases: Case[] = read(path);
  const made: (Case & { texts: string[] })[] = [];
  const counts = {
    schemas: cases.length,
    compiled: 0,
    finished: 0,
    unfinished: 0,
    invalidTried: 0,
    validTried: 0,
    validAllowed: 0,
  };
  for (const each of cases) {
    const { id, schema, valid = [], invalid = [] } = each;
    using grammar = await compileGrammar(model, { schema }).catch((error) => {
      if (!(error instanceof TokenstepError)) throw error;
      console.log('refused', id, error.message.slice(0, 200));
      return undefined;
    });
    if (!grammar) continue;
    const attempts = await textsOf(grammar, each);
    const texts = attempts.filter((text) => text !== undefined);
    made.push({ id, schema, texts });
    for (const text of invalid.map(spaced)) if (grammar.accepts(text)) fail(id, text);
    counts.compiled++;
    counts.finished += texts.length;
    counts.unfinished += attempts.length - texts.length;
    counts.invalidTried += invalid.length;
    counts.validTried += valid.length;
    counts.validAllowed += valid.filter((value) => grammar.accepts(spaced(value))).length;
  }
  const script = fileURLToPath(new URL('validate.py', import.meta.url));
  const report = execFileSync(flags.python, [script], { input: JSON.stringify(made), maxBuffer: 1 << 30 });
  for (const [id, text, problem] of JSON.parse(String(report))) fail(id, problem, text);
  console.log(path, counts);
}

if (flags.enums) {
  const lists: unknown[][] = read(flags.enums);
  for (const values of lists) {
    using grammar = await compileGrammar(bytes, { schema: { enum: values } });
    const { texts, hasMore } = enumerate(grammar);
    if (hasMore || texts.join('\n') !== [...new Set(values.map(spaced))].sort().join('\n'))
      fail(JSON.stringify(values));
  }
  console.log(flags.enums, { lists: lists.length });
}
await model.dispose();
