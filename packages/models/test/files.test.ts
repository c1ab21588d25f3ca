import { readFileSync, rmSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { openModel } from '@tokenstep/models';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { encodeGguf, tinyGguf, type Gguf } from '../../../test/support/gguf';
import { editedFolder, scratchFile, scratchFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';

const openBytes = (bytes: Uint8Array | string) => openModel(scratchFile('model.gguf', bytes));
const original = readFileSync(fixture('tiny/llama.gguf'));

async function openEdited(edit: (gguf: Gguf) => unknown, version?: number) {
  const gguf = await tinyGguf('llama');
  edit(gguf);
  return openBytes(encodeGguf(gguf, version));
}

describe('GGUF', () => {
  test('versions 2 and 3 open, and others are named', async () => {
    expect((await openEdited(() => undefined, 2)).info).toEqual((await openBytes(original)).info);
    await expectError(
      openEdited(() => undefined, 1),
      'UNSUPPORTED_MODEL',
      'GGUF version 1',
    );
    await expectError(
      openEdited(() => undefined, 3 << 24),
      'UNSUPPORTED_MODEL',
      'big-endian',
    );
  });

  test('a header longer than the first read opens', async () => {
    const { info } = await openEdited(({ metadata }) => (metadata['general.description'] = 'x'.repeat(17 << 20)));
    expect(info.vocabSize).toBe(368);
  });

  test.each([4, 10, 24, 3000, 12_000, original.length - 1])(
    'cut to %i bytes, it is called truncated',
    async (length) => {
      await expectError(openBytes(original.subarray(0, length)), 'INVALID_MODEL', 'truncated');
    },
  );

  test.each([8, 16, 24])('a huge count at byte %i is refused before anything is allocated', async (offset) => {
    const bytes = Buffer.from(original);
    bytes.writeBigUInt64LE(1n << 40n, offset);
    await expectError(openBytes(bytes), 'INVALID_MODEL', 'runs past');
  });

  test.each([
    ['general.architecture', 'mamba', "architecture 'mamba'"],
    ['tokenizer.ggml.model', 'llama', 'SentencePiece'],
    ['tokenizer.ggml.pre', 'whitespace', "'whitespace'"],
    ['llama.rope.scaling.type', 'longrope', 'longrope'],
    ['llama.expert_count', 8, 'expert_count'],
    ['llama.block_count', 1, 'blk.1.'],
    ['split.count', 2, 'split.count'],
  ])('%s = %s is refused by name', async (key, value, message) => {
    await expectError(
      openEdited(({ metadata }) => (metadata[key] = value)),
      'UNSUPPORTED_MODEL',
      message,
    );
  });

  test('an unsupported type is named, with its tensor and the supported types', async () => {
    const opened = openEdited(({ tensors }) =>
      tensors.filter(({ name }) => name === 'blk.1.ffn_up.weight').map((tensor) => (tensor.type = 'q8_k')),
    );
    await expectError(opened, 'UNSUPPORTED_MODEL', /Q8_K for blk\.1\.ffn_up\.weight.*Q8_0/);
  });

  test('what is not a model says so', async () => {
    await expectError(openBytes(''), 'INVALID_MODEL', 'is empty');
    await expectError(openBytes('Some text'), 'INVALID_MODEL', 'not a GGUF file');
    await expectError(openModel(join(scratchFolder(), 'absent.gguf')), 'MODEL_NOT_FOUND', 'absent.gguf does not exist');
    await expectError(openModel(''), 'INVALID_ARGUMENT');
  });
});

describe('a Hugging Face folder', () => {
  test.each(['config.json', 'tokenizer.json', 'model-00002-of-00002.safetensors'])(
    'without %s says so',
    async (name) => {
      const folder = editedFolder('llama');
      rmSync(join(folder, name));
      await expectError(openModel(folder), 'MODEL_NOT_FOUND', `has no ${name}`);
    },
  );

  test.each([0, 100, 100_000])('with weights cut to %i bytes is called truncated', async (length) => {
    const folder = editedFolder('qwen2');
    truncateSync(join(folder, 'model.safetensors'), length);
    await expectError(openModel(folder), 'INVALID_MODEL', 'truncated');
  });

  test('cannot name a shard outside itself', async () => {
    const folder = editedFolder('llama', {
      'model.safetensors.index.json': { weight_map: { a: '../other.safetensors' } },
    });
    await expectError(openModel(folder), 'INVALID_MODEL', '../other.safetensors');
  });

  test.each([
    [{ model_type: 't5' }, 'UNSUPPORTED_MODEL', /'t5'.*llama/],
    [{ hidden_act: 'relu' }, 'UNSUPPORTED_MODEL', /hidden_act/],
    [{ use_sliding_window: true }, 'UNSUPPORTED_MODEL', /use_sliding_window/],
    [{ rope_scaling: { type: 'dynamic', factor: 4 } }, 'UNSUPPORTED_MODEL', /dynamic/],
    [{ quantization_config: { bits: 4 } }, 'UNSUPPORTED_MODEL', /quantization_config/],
    [{ intermediate_size: 95 }, 'INVALID_MODEL', /shape \[96, 64\].*\[95, 64\]/],
    [{ num_hidden_layers: 1e9 }, 'INVALID_MODEL', /no tensor model\.layers\.2/],
    [{ hidden_size: '64' }, 'INVALID_MODEL', /hidden_size/],
    [{ tie_word_embeddings: false }, 'INVALID_MODEL', /lm_head/],
  ] as const)('with %j is refused', async (edit, code, message) => {
    await expectError(openModel(editedFolder('qwen2', { 'config.json': edit })), code, message);
  });

  test('gives the same rope from the config of transformers 4 as from that of 5', async () => {
    const { rope_theta, ...rope_scaling } = JSON.parse(
      readFileSync(fixture('tiny/llama/config.json'), 'utf8'),
    ).rope_parameters;
    const older = editedFolder('llama', { 'config.json': { rope_parameters: undefined, rope_theta, rope_scaling } });
    expect((await openModel(older)).plan.ropeTables).toEqual((await openModel(fixture('tiny/llama'))).plan.ropeTables);
  });
});

test('load options are checked', async () => {
  const source = fixture('tiny/llama');
  expect((await openModel(source, { contextLength: 100 })).info.contextLength).toBe(100);
  await expectError(openModel(source, { contextLength: 513 }), 'INVALID_ARGUMENT', /from 1 to 512.*513/);
  await expectError(openModel(source, { quantize: 'q5_0' as 'q8_0' }), 'INVALID_ARGUMENT', /'q8_0', 'q4_0'.*'q5_0'/);
});

test('quantize keeps eight bits for the vocabulary, and never makes a matrix larger', async () => {
  const formats = async (name: string, quantize: 'q8_0' | 'q4_0') => {
    const { weights } = (await openModel(fixture(`tiny/${name}`), { quantize })).plan;
    return [...new Set(weights.map(({ loadAs, format }) => loadAs ?? format))];
  };
  expect(await formats('llama', 'q4_0')).toEqual(['q8_0', 'bf16', 'q4_0']);
  expect(await formats('qwen2-q4_0.gguf', 'q8_0')).toEqual(['q8_0', 'f32', 'q4_0']);
});
