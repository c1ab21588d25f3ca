import { cpSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cpu, supportedIsas } from '@tokenstep/backend-cpu';
import { createSession, generate, restoreSession, score, type AdaptOptions, type Model } from '@tokenstep/core';
import { mtpDrafter } from '@tokenstep/speculative';
import { expect, test } from 'vitest';
import { llamaModules, writeAdapter } from '../../../test/support/adapters';
import { expectError } from '../../../test/support/errors';
import { allLogits, bitsOf, distance } from '../../../test/support/logits';
import { scratchFolder } from '../../../test/support/scratch';
import { fixture, readFixture } from '../../../test/support/sources';
import { folderFiles, useHub } from '../../models/test/mock-hub';

const { tokens, rowStep, ...expected } = readFixture('variants/expected.json');
const adapter = (name: string) => fixture(`variants/${name}`);
const load = (name: string, options = {}) => cpu().load(fixture(`tiny/${name}`), options);
const errorOf = async (model: Model, rows: never) => distance(await allLogits(model, tokens), rows, rowStep).worst;
const bitsOn = async (model: Model, input: number[] = tokens) => (await allLogits(model, input)).map(bitsOf).join();
const LLAMA = llamaModules(2, { hidden: 64, queries: 64, keys: 32, feedForward: 96 });

function editedAdapter(edit: object) {
  const folder = scratchFolder();
  cpSync(adapter('llama'), folder, { recursive: true });
  const file = join(folder, 'adapter_config.json');
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, 'utf8')), ...edit }));
  return folder;
}

test.each([
  ...['llama', 'llama.gguf', 'llama-patterns', 'phi3', 'phi3.gguf', 'gpt2', 'qwen35'].flatMap((name) => {
    const { base } = expected[name.replace('.gguf', '')];
    return [base, `${base}.gguf`].map((model) => [name, model]);
  }),
  ['qwen35', 'qwen35-rotated.gguf'],
])('the adapter %s on the model %s gives what PEFT does', async (name, source) => {
  await using model = await load(source);
  const { rows } = expected[name.replace('.gguf', '')];
  expect(await errorOf(await model.adapt({ lora: adapter(name) }), rows as never)).toBeLessThan(0.01);
  expect(await errorOf(model, rows as never)).toBeGreaterThan(0.2);
});

test('an adapter works over quantised weights', async () => {
  await using model = await load('llama', { quantize: 'q8_0' });
  expect(await errorOf(await model.adapt({ lora: adapter('llama') }), expected.llama.rows as never)).toBeLessThan(0.1);
});

test('several adapters, each with a scale, give what PEFT does, at once or one after the other', async () => {
  await using model = await load('llama');
  const lora = [
    { source: adapter('llama.gguf'), scale: 0.5 },
    { source: adapter('llama-patterns'), scale: -1.5 },
  ];
  const both = await model.adapt({ lora });
  expect(await errorOf(both, expected.both as never)).toBeLessThan(0.01);
  const stacked = await (await model.adapt({ lora: lora[0] })).adapt({ lora: lora[1] });
  expect([stacked.info, await bitsOn(stacked)]).toEqual([both.info, await bitsOn(both)]);
});

test("a control vector gives llama.cpp's perplexity", async () => {
  const { text, context } = readFixture('perplexity.json');
  const { scale, perplexity } = expected.controlVector;
  await using model = await load('smollm3.gguf');
  const source = adapter('control-vector.gguf');
  // llama-perplexity scores the second half of each whole chunk.
  async function perplexityOf(options: AdaptOptions) {
    const [variant, all] = [await model.adapt(options), model.tokenizer.encode(text)];
    const logprobs = [];
    for (let first = 0; first + context <= all.length; first += context) {
      const chunk = [
        ...model.tokenizer.encode(''),
        ...all.slice(first, first + context).slice(model.tokenizer.encode('').length),
      ];
      logprobs.push(...(await score(variant, chunk)).logprobs.slice(context / 2).map(({ logprob }) => logprob));
    }
    return Math.exp(-logprobs.reduce((a, b) => a + b) / logprobs.length);
  }
  expect((await perplexityOf({ steer: [{ source, scale }] })) / perplexity).toBeCloseTo(1, 3);
  expect((await perplexityOf({ steer: [{ source, scale, layers: [2] }] })) / perplexity).not.toBeCloseTo(1, 2);
});

test('a steering vector is added to its hidden state, and to no earlier one', async () => {
  await using model = await load('llama');
  const vector = Float32Array.from({ length: 64 }, (_, index) => index / 16);
  const steered = await model.adapt({ steer: [{ layer: 1, vector, scale: -2 }] });
  const added = vector.map((value) => -2 * value);
  vector.fill(0);
  const [before, after] = [model.createSequence(), steered.createSequence()];
  await Promise.all([before, after].map((sequence) => sequence.step(tokens, { hidden: { layers: [0, 1] } })));
  expect(after.hidden(0)).toEqual(before.hidden(0));
  expect(after.hidden(1)).toEqual(before.hidden(1).map((value, index) => value + added[index]));
  expect(model.counters().batchSizes.reduce((a, b) => a + b)).toBe(1);
});

test('neither company, the split into steps, the threads nor the instruction set changes a bit', async () => {
  // A rank of more than one piece, and more rows than a tile.
  const sources = [3, 16, 70, 261].map((rank) => writeAdapter(scratchFolder(), LLAMA, rank, rank));
  const long = Array.from({ length: 110 }, (_, index) => (index * 7) % 300);
  const results = new Set<string>();
  for (const [index, isa] of [...supportedIsas(), 'scalar' as const].entries()) {
    await using model = await cpu({ isa, threads: 1 + (index % 3) }).load(fixture('tiny/llama'), {
      quantize: 'q8_0',
      scheduler: { batchRows: [256, 7, 100][index % 3] },
    });
    const models = [model, ...(await Promise.all(sources.map((lora) => model.adapt({ lora }))))];
    const bits = [];
    if (index === 0) for (const each of models) bits.push(await bitsOn(each, long));
    else bits.push(...(await Promise.all(models.map((each) => bitsOn(each, long)))));
    expect(new Set(bits).size).toBe(models.length);
    results.add(bits.join());
  }
  expect(results.size).toBe(1);
});

test('a variant drafts with the prediction head, and has sessions of its own', async () => {
  await using model = await load('qwen35', { mtp: true });
  const tuned = await model.adapt({ lora: adapter('qwen35') });
  const request = { prompt: tokens, maxTokens: 12 };
  using session = createSession(tuned);
  const plain = await generate(session, request);
  expect((await generate(tuned, { ...request, drafter: mtpDrafter(), draftLength: 3 })).tokens).toEqual(plain.tokens);
  expect((await generate(model, request)).tokens).not.toEqual(plain.tokens);
  await expectError(() => restoreSession(model, session.save()), 'MODEL_MISMATCH');
  const again = await model.adapt({ lora: join(adapter('qwen35'), 'adapter_model.safetensors') });
  expect(restoreSession(again, session.save()).tokens).toEqual(session.tokens);
});

test("a variant's disposal waits for its steps and frees its cache, and its base's ends it", async () => {
  const model = await load('llama');
  const [first, second] = await Promise.all([1, 2].map(() => model.adapt({ lora: adapter('llama') })));
  const step = first.createSequence().step(tokens);
  await first.dispose();
  await step;
  expect(model.cacheUsage().pages).toBe(0);
  expect(second.info.weightBytes - model.info.weightBytes).toBe(2 * 3 * 2 * (128 + 96 + 96 + 128 + 3 * 160));
  await model.dispose();
  await expectError(() => second.createSequence(), 'DISPOSED');
  await second.dispose();
});

test('an adapter is downloaded from the hub once', async () => {
  await using model = await load('llama');
  const files = Object.fromEntries(
    ['adapter_config.json', 'adapter_model.safetensors'].map((name) => [
      name,
      readFileSync(join(adapter('llama'), name)),
    ]),
  );
  const hub = await useHub({ ...files, 'lora.gguf': readFileSync(adapter('llama.gguf')) });
  const local = await model.adapt({ lora: adapter('llama') });
  for (const lora of ['hf:owner/repo', 'hf:owner/repo/lora.gguf']) {
    expect(await bitsOn(await model.adapt({ lora }))).toBe(await bitsOn(local));
    const { length } = hub.requests;
    await model.adapt({ lora });
    expect(hub.requests.length).toBe(length);
  }
  await useHub(folderFiles('llama'));
  await expectError(model.adapt({ lora: 'hf:owner/repo' }), 'MODEL_NOT_FOUND', 'adapter_config.json');
});

test.each<object>([
  { use_dora: true },
  { peft_type: 'IA3' },
  { bias: 'all' },
  { modules_to_save: ['lm_head'] },
  { init_lora_weights: 'pissa_niter_4' },
  { alora_invocation_tokens: [1] },
  { layer_replication: [[0, 2]] },
])('an adapter with %j is refused by name', async (edit) => {
  await using model = await load('llama');
  await expectError(model.adapt({ lora: editedAdapter(edit) }), 'UNSUPPORTED_MODEL', Object.keys(edit)[0]);
});

test('other bad input is refused, and the model goes on', async () => {
  await using model = await load('llama');
  const before = await bitsOn(model);
  const made = (modules: Record<string, [number, number]>, rank = 2) => writeAdapter(scratchFolder(), modules, rank);
  const pickled = editedAdapter({});
  renameSync(join(pickled, 'adapter_model.safetensors'), join(pickled, 'adapter_model.bin'));
  const vector = new Float32Array(64);
  const cases: [unknown, Parameters<typeof expectError>[1], string][] = [
    [{ lora: adapter('phi3') }, 'MODEL_MISMATCH', 'model that it was made for'],
    [{ lora: adapter('phi3.gguf') }, 'MODEL_MISMATCH', 'is for phi3'],
    [{ lora: made({ 'model.layers.0.mlp.up_proj': [97, 64] }) }, 'MODEL_MISMATCH', '97 x 64'],
    [{ lora: made({ 'model.layers.2.mlp.up_proj': [96, 64] }) }, 'MODEL_MISMATCH', 'layers.2'],
    [{ lora: made({ 'model.layers.0.mlp.experts.3.up_proj': [96, 64] }) }, 'UNSUPPORTED_MODEL', 'routed experts'],
    [{ lora: made({ 'model.layers.0.mlp.up_proj': [96, 64] }, 1025) }, 'UNSUPPORTED_MODEL', '1024'],
    [{ lora: editedAdapter({ alpha_pattern: { '(': 1 } }) }, 'INVALID_MODEL', 'alpha_pattern'],
    [{ lora: pickled }, 'UNSUPPORTED_MODEL', 'adapter_model.bin'],
    [{ lora: fixture('tiny/llama.gguf') }, 'UNSUPPORTED_MODEL', 'not a LoRA adapter'],
    [{ lora: fixture('tiny/llama') }, 'MODEL_NOT_FOUND', 'adapter_config.json'],
    [{ lora: adapter('nothing') }, 'MODEL_NOT_FOUND', 'PEFT folder'],
    [{ lora: { source: adapter('llama'), scale: 1e300 } }, 'INVALID_ARGUMENT', 'scale'],
    [{ lora: { path: adapter('llama') } }, 'INVALID_ARGUMENT', 'path'],
    [{ steer: [{ source: adapter('control-vector.gguf') }] }, 'MODEL_MISMATCH', '32 elements'],
    [{ steer: [{ source: adapter('llama.gguf') }] }, 'UNSUPPORTED_MODEL', 'direction.N'],
    [{ steer: [{ layer: 3, vector }] }, 'INVALID_ARGUMENT', 'layer'],
    [{ steer: [{ layer: 1, vector: vector.with(3, NaN) }] }, 'INVALID_ARGUMENT', '64 finite numbers'],
    [{ steer: { layer: 1, vector } }, 'INVALID_ARGUMENT', 'an array'],
  ];
  for (const [options, code, message] of cases) await expectError(model.adapt(options as AdaptOptions), code, message);
  await expect(model.adapt({ lora: adapter('llama'), signal: AbortSignal.abort('enough') })).rejects.toBe('enough');
  await model.adapt({ lora: made({ 'model.layers.0.mlp.up_proj': [96, 64] }, 1024) });
  expect(await bitsOn(model)).toBe(before);
});
