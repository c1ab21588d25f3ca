// Mistakes that could pass unnoticed either work, or are errors that name the remedy.
import { truncateSync } from 'node:fs';
import { createTokenstep } from '@tokenstep/ai-sdk';
import { cpu } from '@tokenstep/backend-cpu';
import { probeCuda } from '@tokenstep/backend-cuda';
import { chat } from '@tokenstep/chat';
import * as core from '@tokenstep/core';
import { scriptedBackend } from '@tokenstep/core/testing';
import { compileReplyGrammar } from '@tokenstep/grammar';
import { openModel, quantizeModel, resolveModel } from '@tokenstep/models';
import * as sampling from '@tokenstep/sampler';
import { createHandler, listen } from '@tokenstep/server';
import { createCorpus, lookupDrafter, modelDrafter, mtpDrafter } from '@tokenstep/speculative';
import { createTelemetry, createTrace, onDrift, onUncertainStart } from '@tokenstep/telemetry';
import { createOpenTelemetryObserver } from '@tokenstep/telemetry/opentelemetry';
import { describe, expect, test } from 'vitest';
import { expectError } from './support/errors';
import { encodeGguf, tinyGguf } from './support/gguf';
import { scratchFile } from './support/scratch';
import { fixture } from './support/sources';

const { generate } = core;
const { createSampler } = sampling;
const TINY = fixture('tiny/llama.gguf');
const model = await scriptedBackend().load('any');
const { tokenizer } = await openModel(TINY);
const messages = [{ role: 'user', content: 'a' }];
const short = { prompt: 'a', maxTokens: 2 };
const act = () => undefined;

describe('an unknown option is refused, with the nearest name', () => {
  const cases: [string, string, (options: never) => unknown][] = [
    ['nCtx', 'contextLength', (options) => cpu().load(TINY, options)],
    ['contextSize', 'contextLength', (options) => scriptedBackend().load('any', options)],
    ['cacheByte', 'cacheBytes', (scheduler) => cpu().load(TINY, { scheduler })],
    ['nThreads', 'threads', cpu],
    ['devices', 'device', probeCuda],
    ['abortSignal', 'signal', (options) => resolveModel(TINY, options)],
    ['types', 'type', (options) => quantizeModel(TINY, 'never.gguf', options)],
    ['stopSequences', 'stop', (options: object) => generate(model, { ...short, ...options })],
    ['max_tokens', 'maxTokens', (options: object) => core.generateMany(model, { ...short, n: 2, ...options })],
    ['maxOutputTokens', 'maxTokens', (options: object) => chat(model, { messages, ...options })],
    ['keeps', 'keep', (window) => generate(model, { ...short, window })],
    ['windows', 'window', (signals) => generate(model, { ...short, signals })],
    ['reserved', 'reserve', (dropTurns) => generate(model, { messages, dropTurns })],
    ['Stop', 'stop', (action) => generate(model, { ...short, hooks: [{ onToken: () => action }] })],
    ['logProbs', 'logprobs', (options) => core.score(model, 'ab', options)],
    ['cache_key', 'cacheKey', (options) => model.createSequence(options)],
    ['cache_key', 'cacheKey', (options) => core.createSession(model, options)],
    ['logit', 'logits', (options) => model.createSequence().step([1], options)],
    ['top_k', 'topK', (reductions) => model.createSequence().step([1], { reductions })],
    ['top_k', 'topK', (options) => core.reduce(Float32Array.of(1), options)],
    ['samplers', 'sampler', (options) => core.createDecoder(model, model.createSequence(), options)],
    ['parse_special', 'parseSpecial', (options) => tokenizer.encode('a', options)],
    ['add_generation_prompt', 'addGenerationPrompt', (options) => tokenizer.encodeChat(messages, options)],
    ['skip_special', 'skipSpecial', (options) => tokenizer.decode([1], options)],
    ['repetitionPenalty', 'repeatPenalty', createSampler],
    ['allowed_length', 'allowedLength', (dry) => createSampler({ dry })],
    ['treshold', 'threshold', (xtc) => createSampler({ xtc })],
    ['Tau', 'tau', (mirostat) => createSampler({ mirostat })],
    ['last_n', 'lastN', sampling.penalties],
    ['seeds', 'seed', (options) => sampling.composeSampler([], options)],
    ['tool_choice', 'toolChoice', (options) => compileReplyGrammar(model, options)],
    ['predictions', 'prediction', lookupDrafter],
    ['max_tokens', 'maxTokens', createCorpus],
    ['depths', 'depth', mtpDrafter],
    ['min_probability', 'minProbability', (options) => modelDrafter(model, options)],
    ['observer', 'observers', createTelemetry],
    ['maxRecord', 'maxRecords', createTrace],
    ['tokenSpan', 'tokenSpans', createOpenTelemetryObserver],
    ['repeat', 'repeats', (options) => onDrift(act, options)],
    ['entropy_above', 'entropyAbove', (options) => onUncertainStart(act, options)],
    ['api_key', 'apiKey', createHandler],
    ['allowedHost', 'allowedHosts', (options) => listen(createHandler({ models: {} }), options)],
    ['setting', 'settings', createTokenstep],
    ['think_ing', 'thinking', (settings) => createTokenstep({ models: { model } })('model', settings)],
  ];
  test.each(cases)('%s, for %s', (given, meant, call) =>
    expectError(() => call({ [given]: 1 } as never), 'INVALID_ARGUMENT', `has no option ${given}: use ${meant}.`),
  );
});

describe('samplers', () => {
  const row = new Float32Array(1000);

  test('cannot be replaced by their settings', async () => {
    const sampler = { temperature: 0.7 } as never;
    await expectError(generate(model, { ...short, sampler }), 'INVALID_ARGUMENT', 'createSampler');
    await expectError(chat(model, { messages, sampler }), 'INVALID_ARGUMENT', 'createSampler');
  });

  test.each([
    ['is async', () => Promise.resolve()],
    ['returns new logits', (logits: Float32Array) => logits.slice()],
  ])('refuse a processor that %s', (_, processor) =>
    expectError(
      () => createSampler({ processors: [processor as never] }).sample(row, []),
      'INVALID_ARGUMENT',
      /make it synchronous|in place/,
    ),
  );

  test('draw independently with no seed, and alike with one', () => {
    const distinct = (draw: () => number) => new Set(Array.from({ length: 50 }, draw)).size;
    const [unseeded, seeded] = [createSampler(), createSampler({ seed: 1 })];
    expect(distinct(() => unseeded.sample(row, [1]))).toBeGreaterThan(25);
    expect(distinct(() => unseeded.sample(row, [1], { seed: 1 }))).toBe(1);
    expect(distinct(() => seeded.sample(row, [1]))).toBe(1);
  });

  test('throw if they lack the context that they need', async () => {
    const sparing = createSampler({ repeatPenalty: 2, penalizePrompt: false });
    await expectError(() => sparing.sample(row, [1]), 'INVALID_ARGUMENT', 'context.promptLength');
    await expectError(() => createSampler({ mirostat: {} }).sample(row, [1]), 'INVALID_ARGUMENT', 'context.state');
  });
});

test('a stop string may spell a special token, alone or among text', async () => {
  const said = [97, 256, 98, 256, 99, 100];
  const talker = await scriptedBackend({ script: (history) => said[history.length - 1] }).load('any');
  const until = (stop: string) => generate(talker, { prompt: '>', maxTokens: 6, ignoreEos: true, stop });
  expect(await until('<stop>')).toMatchObject({ text: 'a', stoppedBy: '<stop>' });
  expect(await until('<stop>c')).toMatchObject({ text: 'ab', stoppedBy: '<stop>c' });
  expect(await until('<stop>x')).toMatchObject({ text: 'abcd', finishReason: 'length' });
});

describe('a llama GGUF file gets the window that the converter dropped', () => {
  async function open(path: string) {
    const opened = await openModel(path);
    const windows = opened.plan.entries.main.operations.flatMap((each) =>
      each.op === 'attention' ? [each.window] : [],
    );
    return {
      windows: [...new Set(windows)],
      fingerprint: opened.fingerprint([]),
      former: opened.formerFingerprints([]),
    };
  }

  /** The header of a model with Mistral 7B's sizes, in front of a hole. */
  async function sevenB(changes: object) {
    const { metadata, tensors } = await tinyGguf('llama');
    const layer = {
      ...{ attn_norm: [4096], attn_q: [4096, 4096], attn_k: [1024, 4096], attn_v: [1024, 4096] },
      ...{ attn_output: [4096, 4096], ffn_norm: [4096] },
      ...{ ffn_gate: [14_336, 4096], ffn_up: [14_336, 4096], ffn_down: [4096, 14_336] },
    };
    const shapes = Array.from({ length: 32 }, (_, index) =>
      Object.entries(layer).map(([name, shape]) => [`blk.${index}.${name}`, shape] as const),
    ).flat();
    const vocabSize = tensors.find(({ name }) => name === 'token_embd.weight')?.shape[0] ?? 0;
    shapes.push(['token_embd' as never, [vocabSize, 4096]], ['output_norm' as never, [4096]]);
    const sizes = {
      ...{ block_count: 32, embedding_length: 4096, feed_forward_length: 14_336, context_length: 32_768 },
      ...{
        'attention.head_count': 32,
        'attention.head_count_kv': 8,
        'rope.dimension_count': 128,
        'rope.freq_base': 1e4,
      },
    };
    const header = encodeGguf({
      metadata: {
        ...Object.fromEntries(
          Object.entries(metadata).filter(([key]) => !key.startsWith('llama.') || /epsilon/.test(key)),
        ),
        ...Object.fromEntries(Object.entries(sizes).map(([key, value]) => [`llama.${key}`, value])),
        'general.name': 'zephyr-7b-beta',
        ...changes,
      },
      tensors: shapes.map(([name, shape]) => ({
        name: `${name}.weight`,
        type: shape.length > 1 ? 'q2_k' : 'f32',
        shape,
        bytes: Buffer.alloc(0),
      })),
    });
    const path = scratchFile('model.gguf', header);
    truncateSync(path, 2.4e9);
    return open(path);
  }

  test('if it has the sizes and the rope of Mistral 7B v0.1, and its sessions stay valid', async () => {
    const [converted, ours] = [await sevenB({}), await sevenB({ 'general.name': undefined })];
    expect([converted.windows, ours.windows]).toEqual([[4096], [undefined]]);
    expect(converted.fingerprint).toBe(ours.fingerprint);
    expect(converted.former).toContain(ours.former[0]);
  });

  test.each([
    ['Mistral 7B v0.2', { 'llama.rope.freq_base': 1e6 }],
    ['Llama 3 8B', { 'llama.rope.freq_base': 5e5 }],
    ['a tune with a stretched rope', { 'llama.rope.scaling.type': 'linear', 'llama.rope.scaling.factor': 4 }],
  ])('but not if it is %s', async (_, changes) => {
    expect((await sevenB(changes)).windows).toEqual([undefined]);
  });
});
