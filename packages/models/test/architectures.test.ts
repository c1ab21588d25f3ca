import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { TokenstepError, type LoadOptions } from '@tokenstep/core';
import { openModel, registerArchitecture, type Architecture } from '@tokenstep/models';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { encodeGguf, tinyGguf, type Gguf } from '../../../test/support/gguf';
import { editedFolder, scratchFile } from '../../../test/support/scratch';
import { fixture, readFixture } from '../../../test/support/sources';

const openTiny = (name: string, options?: LoadOptions) => openModel(fixture(`tiny/${name}`), options);

async function openGguf(name: string, edit: (gguf: Gguf) => unknown, options?: LoadOptions) {
  const gguf = await tinyGguf(name);
  // The encoder has no signed integers.
  const signs = gguf.metadata['prism.hadamard.sign_values'];
  if (Array.isArray(signs)) gguf.metadata['prism.hadamard.sign_values'] = Float32Array.from(signs);
  edit(gguf);
  return openModel(scratchFile('model.gguf', encodeGguf(gguf)), options);
}

/** Opens a tiny folder or GGUF file with some of its settings replaced. */
function openEdited(name: string, edit: object, options?: LoadOptions) {
  return name.endsWith('.gguf')
    ? openGguf(name.slice(0, -5), ({ metadata }) => Object.assign(metadata, edit), options)
    : openModel(editedFolder(name, { 'config.json': edit }), options);
}

test('a fingerprint stays the same from one release to the next, and so do the former ones', async () => {
  const opened = await Promise.all(
    ['llama', 'qwen2', 'qwen3', 'gpt2'].flatMap((name) => [openTiny(name), openTiny(`${name}.gguf`)]),
  );
  const inShort = (fingerprints: string[]) => fingerprints.map((fingerprint) => fingerprint.slice(0, 8)).join(' ');
  expect(inShort(opened.map((model) => model.fingerprint([])))).toBe(
    '775939c4 f92ce547 e72f1567 cece742c 5e78653a b05fbfd5 89827cb4 d364ab7b',
  );
  expect(inShort(opened.flatMap((model) => model.formerFingerprints([])))).toBe(
    '4333fc63 f05eb892 cdccbf4c eaa39f01 462cc989 9daead5f 5700d796 4fe01156',
  );
});

const ROTATED = 'qwen35-rotated.gguf';

test.each([
  ['mistral', { layer_types: ['sliding_attention', 'full_attention'] }, 'layer_types'],
  ['smollm3', { layer_types: ['sliding_attention', 'full_attention'] }, 'layer_types'],
  ['mistral', { partial_rotary_factor: 0.5 }, 'partial_rotary_factor'],
  ['mistral', { rope_scaling: { type: 'longrope' } }, 'longrope'],
  ['mistral.gguf', { 'llama.rope.dimension_count': 8 }, 'dimension_count'],
  ['phi3', { rope_scaling: { type: 'yarn', factor: 4 } }, 'yarn'],
  ['phi3', { rope_scaling: { type: 'su', long_mscale: 1.2 } }, 'long_mscale'],
  ['phi3.gguf', { 'phi3.rope.scaling.type': 'yarn' }, 'yarn'],
  ['gemma3', { final_logit_softcapping: 30 }, 'final_logit_softcapping'],
  ['gemma3', { attn_logit_softcapping: 50 }, 'attn_logit_softcapping'],
  ['gemma3', { use_bidirectional_attention: true }, 'use_bidirectional_attention'],
  ['gemma3', { hidden_activation: 'gelu' }, 'hidden_activation'],
  ['gemma3', { rope_scaling: { rope_type: 'dynamic' } }, 'dynamic'],
  ['gemma3.gguf', { 'gemma3.final_logit_softcapping': 30 }, 'final_logit_softcapping'],
  ['gemma3.gguf', { 'gemma3.attention.causal': false }, 'attention.causal'],
  ['gemma3-vision', { text_config: { model_type: 'gemma2' } }, "'gemma2' inside 'gemma3'"],
  ['qwen3moe', { decoder_sparse_step: 2 }, 'decoder_sparse_step'],
  ['qwen3moe', { mlp_only_layers: [0] }, 'mlp_only_layers'],
  ['qwen3moe.gguf', { 'qwen3moe.expert_gating_func': 2 }, 'expert_gating_func'],
  ['qwen3moe.gguf', { 'qwen3moe.expert_weights_scale': 2.5 }, 'expert_weights_scale'],
  ['qwen35', { attn_output_gate: false }, 'attn_output_gate'],
  ['qwen35', { output_gate_type: 'sigmoid' }, 'output_gate_type'],
  ['qwen35.gguf', { 'qwen35.nextn_predict_layers': 2 }, 'nextn_predict_layers'],
  ['bdh', { position_encoding: 'alibi' }, 'position_encoding'],
  ['bdh', { decay_slopes: [1, 1, 1, 1] }, 'decay_slopes'],
  [ROTATED, { 'prism.hadamard.version': 2 }, 'prism.hadamard.version'],
  [ROTATED, { 'prism.hadamard.sign_mode': 'seeded' }, 'sign_mode'],
  [ROTATED, { 'prism.hadamard.block_size': 24 }, 'block_size'],
  [ROTATED, { 'prism.hadamard.permutation': 'random' }, 'prism.hadamard.permutation'],
  [ROTATED, { 'prism.hadamard.weight_names': ['output_norm.weight'] }, 'rotation of output_norm.weight'],
  [ROTATED, { 'prism.hadamard.weight_names': ['blk.0.ffn_up.weight'] }, 'only one of blk.0.ffn_up.weight'],
])('%s with %j is refused by name', async (name, edit, message) => {
  await expectError(openEdited(name, edit), 'UNSUPPORTED_MODEL', message);
});

test.each([
  ['phi3', { rope_scaling: { type: 'su', short_factor: [1], long_factor: [1] } }, 'short and long LongRoPE factors'],
  ['gemma3', { layer_types: ['full_attention'] }, 'layer 1'],
  ['qwen3moe', { num_experts_per_tok: 7 }, '7 experts of 6'],
  ['qwen35', { linear_num_key_heads: 4 }, '6 value heads for 4'],
  ['bdh', { n_layer: 1e9 }, 'more than 256 layers'],
  ['bdh-decay', { decay_slopes: [1] }, '1 decay_slopes for 4 heads'],
  [ROTATED, { 'prism.hadamard.version': undefined }, 'no prism.hadamard.version'],
  [ROTATED, { 'prism.hadamard.block_size': 64 }, 'whole blocks'],
  [ROTATED, { 'prism.hadamard.sign_widths': [32] }, 'sign_values'],
  [ROTATED, { 'prism.hadamard.weight_names': ['absent'] }, 'rotates absent'],
])('%s with %j is called invalid', async (name, edit, message) => {
  await expectError(openEdited(name, edit), 'INVALID_MODEL', message);
});

test.each(['phi3', 'gemma3', 'qwen3moe', 'qwen35moe', 'bdh-decay'])(
  'with any one setting spoiled, %s opens or gives a typed error',
  async (name) => {
    const folder = editedFolder(name);
    const config = readFixture(`tiny/${name}/config.json`);
    for (const key of Object.keys(config.text_config ?? config)) {
      for (const value of [0, 1, 2 ** 40, 'x', [1]]) {
        writeFileSync(join(folder, 'config.json'), JSON.stringify({ ...config, [key]: value }));
        await openModel(folder, { mtp: name === 'qwen35moe' }).catch((error) =>
          expect(error).toBeInstanceOf(TokenstepError),
        );
      }
    }
  },
);

test.each(['phi3', 'phi3.gguf'])('the context length chooses the LongRoPE factors of %s', async (name) => {
  const [usual, short, long] = await Promise.all(
    [undefined, 512, 513].map((contextLength) => openTiny(name, { contextLength })),
  );
  expect([usual, short, long].map(({ info }) => info.contextLength)).toEqual([512, 512, 513]);
  expect(short.fingerprint([])).toBe(usual.fingerprint([]));
  expect(long.fingerprint([])).not.toBe(usual.fingerprint([]));
  await expectError(openTiny(name, { contextLength: 2049 }), 'INVALID_ARGUMENT', /from 1 to 2048/);
});

test('a Mistral config that does not mention its window has that of transformers', async () => {
  const { plan } = await openEdited('mistral', { sliding_window: undefined });
  expect(plan.entries.main.operations.find(({ op }) => op === 'attention')).toMatchObject({ window: 4096 });
});

test('a GGUF file of Gemma 3 with the depth of the 27B model has its scale', async () => {
  const { plan } = await openGguf('gemma3', ({ metadata, tensors }) => {
    metadata['gemma3.block_count'] = 62;
    const first = tensors.filter(({ name }) => name.startsWith('blk.0.'));
    for (let layer = 7; layer < 62; layer++)
      tensors.push(...first.map((tensor) => ({ ...tensor, name: tensor.name.replace('0', String(layer)) })));
  });
  expect(plan.entries.main.operations.find(({ op }) => op === 'attention')).toMatchObject({
    scale: 1 / Math.sqrt(32 / 4),
  });
});

test("Qwen3.5's experts open in each of the layouts that llama.cpp writes", async () => {
  const { info } = await openGguf('qwen35moe', (gguf) => {
    gguf.tensors = gguf.tensors.flatMap((tensor) => {
      const { name, shape, bytes } = tensor;
      if (name.includes('gate_inp_shexp')) return { ...tensor, shape: shape.slice(-1) };
      if (!name.includes('gate_exps')) return name.includes('up_exps') ? [] : tensor;
      const fused = [shape[0], 2 * shape[1], shape[2]];
      return { ...tensor, name: name.replace('gate', 'gate_up'), shape: fused, bytes: Buffer.concat([bytes, bytes]) };
    });
  });
  expect(info).toEqual((await openTiny('qwen35moe.gguf')).info);
});

describe('a prediction head', () => {
  test.each(['qwen35', 'qwen35moe.gguf', ROTATED])(
    'of %s loads only when asked for, and keeps the fingerprint',
    async (name) => {
      const [without, withHead] = [await openTiny(name), await openTiny(name, { mtp: true })];
      expect([without, withHead].map(({ plan }) => Object.keys(plan.entries))).toEqual([
        ['main', 'lens'],
        ['main', 'mtp', 'lens'],
      ]);
      expect(withHead.plan.weights.slice(0, without.plan.weights.length)).toEqual(without.plan.weights);
      expect(withHead.fingerprint([])).toBe(without.fingerprint([]));
    },
  );

  test('that is missing is named', async () => {
    const behead = (gguf: Gguf) => (gguf.tensors = gguf.tensors.filter(({ name }) => !name.startsWith('blk.4.')));
    expect((await openGguf('qwen35', behead)).info).toEqual((await openTiny('qwen35.gguf')).info);
    await expectError(openGguf('qwen35', behead, { mtp: true }), 'UNSUPPORTED_MODEL', 'no multi-token prediction head');
    await expectError(openTiny('llama', { mtp: true }), 'UNSUPPORTED_MODEL', 'no multi-token prediction head');
  });

  test('uses a table and an output matrix of its own where it has them', async () => {
    const own = ['embed_tokens', 'shared_head_head'].map((name) => `blk.4.nextn.${name}.weight`);
    const add = ({ tensors }: Gguf) => {
      const table = tensors.filter(({ name }) => name === 'token_embd.weight')[0];
      tensors.push(...own.map((name) => ({ ...table, name })));
    };
    const { plan } = await openGguf('qwen35', add, { mtp: true });
    const [table, output] = own.map((name) => plan.weights.findIndex((weight) => weight.name === name));
    expect(plan.entries.mtp.operations.find(({ op }) => op === 'embed')).toMatchObject({ table });
    expect(plan.entries.mtp.operations.at(-1)).toMatchObject({ products: [{ weight: output }] });
  });
});

test('BDH takes a tokenizer.json in place of bytes', async () => {
  const folder = editedFolder('bdh');
  writeFileSync(join(folder, 'tokenizer.json'), readFileSync(fixture('tiny/qwen2/tokenizer.json')));
  const text = 'The same seed';
  expect((await openModel(folder)).tokenizer.encode(text)).toEqual((await openTiny('qwen2')).tokenizer.encode(text));
});

test('a registered architecture is checked', async () => {
  expect(() => registerArchitecture('', () => ({ operations: [], contextLength: 1 }))).toThrow(/name/);
  expect(() => registerArchitecture('mine', {} as Architecture)).toThrow(/a function/);
  registerArchitecture('mine', () => ({ operations: [], contextLength: 1 }));
  await expectError(openEdited('bdh', { model_type: 'mine' }), 'UNSUPPORTED_MODEL', 'the tensor decoder');
  registerArchitecture('mine', (checkpoint) => {
    checkpoint.ignore(/./);
    return { operations: [], contextLength: 1 };
  });
  await expectError(openEdited('bdh', { model_type: 'mine' }), 'INVALID_ARGUMENT', "'logits'");
});

describe('OLMo', () => {
  const planOf = async (edit: object) => (await openEdited('olmo3', edit)).plan;

  test('a single section of rope settings is the global rope, and gives the local one its base', async () => {
    const { rope_parameters } = readFixture('tiny/olmo3/config.json');
    expect((await planOf({ rope_parameters: rope_parameters.full_attention })).ropeTables).toEqual(
      (await planOf({})).ropeTables,
    );
  });

  test('a folder of OLMo 2 has no window', async () => {
    const { cacheGroups } = await planOf({ model_type: 'olmo2', sliding_window: undefined, layer_types: undefined });
    expect(cacheGroups.map(({ kind }) => kind)).toEqual(['full']);
  });
});
