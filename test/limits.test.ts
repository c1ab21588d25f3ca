// Keeps the figures of docs/limits.md true. Those of a model's operations are in plan-limits.test.ts.
import { cpu } from '@tokenstep/backend-cpu';
import { createReplyParser, createSession, generate, generateMany, restoreSession, type Hook } from '@tokenstep/core';
import { scriptedBackend } from '@tokenstep/core/testing';
import { compileGrammar } from '@tokenstep/grammar';
import { createSampler, dry } from '@tokenstep/sampler';
import { createHandler } from '@tokenstep/server';
import { createTelemetry, createTrace } from '@tokenstep/telemetry';
import { expect, test } from 'vitest';
import { LIMITS } from '../packages/models/src/limits';
import { resolveLimits } from '../packages/server/src/limits';
import { expectError } from './support/errors';
import { editedFolder } from './support/scratch';
import { fixture } from './support/sources';
import { stated } from './support/stated-limits';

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
  await expectError(load(figures[0] + 1), code, `'window' is ${figures[0] + 1}, and must be from 1 to ${figures[0]}`);
  await expectError(load(figures[0] + 1), code, 'window');
});

test('batches are as large as it says', async () => {
  const [batchRows] = stated('Rows in a batch').figures;
  const loading = cpu().load(fixture('tiny/llama.gguf'), { scheduler: { batchRows: batchRows + 1 } });
  await expectError(loading, 'INVALID_ARGUMENT', `to ${batchRows}`);
});

test.each<[string, (size: number) => object]>([
  ['Stop strings', (size) => ({ stop: Array(size).fill('a') })],
  ['Characters in a stop', (size) => ({ stop: 'a'.repeat(size) })],
  ['Alternatives in', (size) => ({ logprobs: size })],
])('%s: a request may have the figure, and no more', async (label, fields) => {
  const [figure] = stated(label).figures;
  const handler = createHandler({ models: { m: model } });
  async function statusAt(size: number) {
    const body = JSON.stringify({ model: 'm', prompt: 'a', max_tokens: 1, ...fields(size) });
    const headers = { 'content-type': 'application/json' };
    const response = await handler(new Request('http://localhost/v1/completions', { method: 'POST', headers, body }));
    await response.text();
    return response.status;
  }
  expect([await statusAt(figure), await statusAt(figure + 1)]).toEqual([200, 400]);
});

const nestedArrays = (levels: number) => '['.repeat(levels) + ']'.repeat(levels);

test('a saved session may nest as deep as it says, and no deeper', async () => {
  const { figures, code } = stated('Nesting in a saved session');
  using empty = createSession(model);
  // The session and its sampler are two of the levels.
  const saved = (levels: number) => ({
    ...empty.save(),
    sampler: { initial: [], current: JSON.parse(nestedArrays(levels - 2)) },
  });
  using restored = restoreSession(model, saved(figures[0]));
  expect(restored.save()).toEqual(saved(figures[0]));
  await expectError(() => restoreSession(model, saved(figures[0] + 1)), code, String(figures[0]));
});

test("a tool call's arguments may nest as deep as it says, and no deeper", () => {
  const [figure] = stated('Nesting in a tool').figures;
  function argumentsAt(levels: number) {
    const format = { toolFormat: 'qwen-json', thinking: 'none' } as const;
    const parser = createReplyParser(model.tokenizer, { format, tools: [{ name: 'f' }] });
    const text = `<tool_call>{"name": "f", "arguments": {"a": ${nestedArrays(levels - 1)}}}</tool_call>`;
    parser.push(model.tokenizer.encode(text));
    parser.flush();
    return parser.reply.calls.at(0)?.arguments;
  }
  expect(argumentsAt(figure)).toHaveProperty('a');
  expect(argumentsAt(figure + 1)).toBeUndefined();
});

test('hooks may replace as many tokens in a row as it says, and no more', async () => {
  const { figures, code } = stated('Tokens in a row');
  function replacing(count: number) {
    let replaced = 0;
    const hook: Hook = { onToken: () => (replaced++ < count ? { inject: 'x' } : undefined) };
    return generate(model, { prompt: 'a', maxTokens: 1, hooks: [hook] });
  }
  expect((await replacing(figures[0])).usage.injectedTokens).toBe(figures[0]);
  await expectError(replacing(figures[0] + 1), code, 'in a row');
});

test('as many steps may be queued as it says, and no more', async () => {
  const { figures, code } = stated('Steps that are');
  await using busy = await scriptedBackend().load('any');
  const firstStep = () => busy.createSequence().step([1]);
  const admitted = Array.from({ length: figures[0] }, firstStep);
  await Promise.all([...admitted, expectError(firstStep(), code)]);
});

test("DRY's penalty grows with a repeat as far as it says, and no further", () => {
  const [figure] = stated('Tokens past').figures;
  const allowedLength = 2;
  const processor = dry({ multiplier: 1, base: 1.1, allowedLength });
  function penaltyAt(excess: number) {
    const repeat = Array.from({ length: allowedLength + excess }, (_, index) => index + 1);
    const logits = new Float32Array(256);
    processor(logits, [...repeat, 0, ...repeat], { promptLength: 0 });
    return -logits[0];
  }
  expect(penaltyAt(figure)).toBeGreaterThan(penaltyAt(figure - 1));
  expect(penaltyAt(figure + 1)).toBe(penaltyAt(figure));
});

test('a trace keeps as many records as it says, and drops the rest', async () => {
  const [figure] = stated('Records').figures;
  const trace = createTrace();
  await generate(model, { prompt: 'a', maxTokens: 1, telemetry: createTelemetry({ observers: [trace] }) });
  const [{ generation, slices, tokens }] = trace.generations;
  const keptRecords = () =>
    trace.generations.reduce((sum, each) => sum + 1 + each.slices.length + each.tokens.length, 0);

  // Generating this many records would take long, so one is reported again and again.
  for (let records = 1 + slices.length + tokens.length; records < figure; records++)
    trace.onPhase?.(slices[0], generation);
  expect([keptRecords(), trace.dropped]).toEqual([figure, 0]);
  trace.onPhase?.(slices[0], generation);
  expect([keptRecords(), trace.dropped]).toEqual([figure, 1]);
});
