// Keeps the figures of docs/limits.md true.
import { readFileSync } from 'node:fs';
import { cpu } from '@tokenstep/backend-cpu';
import { generate, generateMany, type ErrorCode } from '@tokenstep/core';
import { scriptedBackend } from '@tokenstep/core/testing';
import { compileGrammar } from '@tokenstep/grammar';
import { createSampler } from '@tokenstep/sampler';
import { expect, test } from 'vitest';
import { MAX_JSON_DEPTH } from '../packages/core/src/chat/json';
import { LIMITS } from '../packages/models/src/limits';
import { resolveLimits } from '../packages/server/src/limits';
import { alternatives, sharedFields } from '../packages/server/src/request/fields';
import { expectError } from './support/errors';
import { editedFolder } from './support/scratch';
import { fixture } from './support/sources';

const read = (path: string) => readFileSync(new URL(`../${path}`, import.meta.url), 'utf8');
const rows = read('docs/limits.md')
  .split('\n')
  .map((line) => line.split('|').map((cell) => cell.trim()));

/** The row whose first cell begins with `label`. */
function stated(label: string) {
  const [, , limit = '', beyond = ''] = rows.find(([, what = '']) => what.startsWith(label)) ?? [];
  const figures = [...limit.matchAll(/(\d[\d,.e]*)(?: ([KM])iB)?/g)].map(
    ([, digits, unit]) => Number(digits.replaceAll(',', '')) * ({ K: 2 ** 10, M: 2 ** 20 }[unit] ?? 1),
  );
  return { figures, code: /^`(\w+)`/.exec(beyond)?.[1] as ErrorCode };
}

test("the figures for models, and the server's defaults, are those of the code", () => {
  const labels: Record<keyof typeof LIMITS, string> = {
    headerBytes: 'A header',
    headerValues: 'Values in',
    ggufEntries: 'Keys, and',
    jsonDepth: 'Nesting in a JSON',
    bdhLayers: 'Layers',
    redirects: 'Redirects',
    tries: 'Tries',
    retryAfterSeconds: 'Seconds that the hub',
    listPages: 'Pages in',
    responseBytes: 'Bytes of a download',
    tokens: 'Tokens in a SentencePiece',
    addedTokens: 'Added tokens',
    addedTokenLength: 'Characters in an added',
    tokenizerSteps: 'Normalizers',
    patternLength: 'Characters in a pattern',
    textGrowth: 'Characters that',
    patternMs: 'Milliseconds',
    chatDepth: 'Nesting in the input',
    templateLength: 'Characters in a template',
    templateRange: 'Items in',
    templateDepth: 'Nesting of blocks',
    templateNames: 'Parameters',
    templateText: 'Length of a text',
    templateWork: 'Steps',
  };
  const values = [
    ...Object.entries(LIMITS).map(([name, value]) => [labels[name as keyof typeof LIMITS], value] as const),
    ...Object.entries(resolveLimits()).map(([name, value]) => [`\`${name}\``, value] as const),
    ...['Nesting in a saved', 'Nesting in a tool'].map((label) => [label, MAX_JSON_DEPTH] as const),
  ];
  for (const [label, value] of values)
    expect(stated(label).figures, label).toEqual(typeof value === 'number' ? [value] : Object.values(value));
});

const model = await scriptedBackend().load('any');
const times = (count: number, item: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => item(index));

test.each<[string, (past: number) => unknown]>([
  ['Completions', (n) => generateMany(model, { prompt: 'a', n })],
  ['`signals.window`', (window) => generate(model, { prompt: 'a', signals: { window } })],
  ['A seed', (seed) => createSampler({ seed })],
  ['The size of a `logitBias`', (past) => createSampler({ logitBias: { 1: 2 * past } })],
  ['Threads', (threads) => cpu({ threads })],
  ['The JSON of a schema', (past) => compileGrammar(model, { schema: { description: 'a'.repeat(past) } })],
  ['A GBNF grammar', (past) => compileGrammar(model, { gbnf: 'root ::= "a"'.padEnd(past) })],
  ['A regular expression', (past) => compileGrammar(model, { regex: 'a'.repeat(past) })],
  [
    'Nesting of groups',
    (past) => compileGrammar(model, { gbnf: `root ::= ${'('.repeat(past)}"a"${')'.repeat(past)}` }),
  ],
  [
    'Alternatives that',
    () => compileGrammar(model, { schema: { allOf: Array(30).fill({ anyOf: [{ minimum: 0 }, { maximum: 9 }] }) } }),
  ],
  [
    'Numbers that an item',
    (maximum) =>
      compileGrammar(model, { schema: { items: { type: 'integer', minimum: 1, maximum }, uniqueItems: true } }),
  ],
  [
    'Steps at once',
    async () => (await compileGrammar(model, { gbnf: 'root ::= "a" root root | ""' })).accepts('a'.repeat(5000)),
  ],
  ['Steps to find', () => compileGrammar(model, { regex: '(?![ab]*a[ab]{30}$)[ab]*a[ab]{30}' })],
  [
    'Steps to compile',
    () => {
      const hard = (n: string) => [n, { type: 'string', pattern: `^(?!a{0,400}${n}$)a{0,400}${n}$` }];
      return compileGrammar(model, { schema: { properties: Object.fromEntries(times(5000, String).map(hard)) } });
    },
  ],
])('%s: input past the figure gets the code, and is told the figure', async (label, run) => {
  const { figures, code } = stated(label);
  await expectError(() => run(figures[0] + 1), code, String(figures[0]));
});

test('a sliding window may be as large as it says, and no larger', async () => {
  const { figures, code } = stated('A weight');
  const load = (size: number) => cpu().load(editedFolder('mistral', { 'config.json': { sliding_window: size } }));
  await (await load(figures[0])).dispose();
  await expectError(load(figures[0] + 1), code, `it is ${figures[0] + 1}, and must be from 1 to ${figures[0]}`);
  await expectError(load(figures[0] + 1), code, 'window');
});

test('batches are as large as it says', async () => {
  const [batchRows] = stated('Rows in a batch').figures;
  const loading = cpu().load(fixture('tiny/llama.gguf'), { scheduler: { batchRows: batchRows + 1 } });
  await expectError(loading, 'INVALID_ARGUMENT', `to ${batchRows}`);
});

test.each<[string, (size: number) => { success: boolean }]>([
  ['Stop strings', (size) => sharedFields.safeParse({ model: 'm', stop: Array(size).fill('a') })],
  ['Characters in a stop', (size) => sharedFields.safeParse({ model: 'm', stop: 'a'.repeat(size) })],
  ['Alternatives in', (size) => alternatives.safeParse(size)],
])('%s: a request may have the figure, and no more', (label, parse) => {
  const [figure] = stated(label).figures;
  expect([parse(figure).success, parse(figure + 1).success]).toEqual([true, false]);
});

test.each([
  ['The size of an attention', 'native/cpp/plan.h', 'MaxHeadSize'],
  ['The size of a DeltaNet', 'native/cpp/plan.h', 'MaxKeySize'],
  ['Taps', 'native/cpp/plan.h', 'MaxTaps'],
  ['Experts', 'native/cpp/plan.h', 'MaxChoices'],
  ['The size of a Hadamard', 'native/cpp/plan.h', 'MaxHadamardSize'],
  ['Tokens in a row', 'core/src/generation/hooks.ts', 'MAX_INJECTIONS_IN_A_ROW'],
  ['Steps that are', 'core/src/runtime/settings.ts', 'maxQueue'],
  ['Tokens past', 'sampler/src/processors/dry.ts', 'MAX_EXCESS'],
  ['Records', 'telemetry/src/outputs/trace.ts', 'maxRecords'],
])('%s: the figure is that of %s', (label, path, name) => {
  const digits = new RegExp(`${name} = ([\\d_]+)`).exec(read(`packages/${path}`))?.[1];
  expect(stated(label).figures).toEqual([Number(digits?.replaceAll('_', ''))]);
});
