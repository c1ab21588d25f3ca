import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { openModel, resolveModel } from '@tokenstep/models';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { encodeGguf, splitGguf, tinyGguf, type Gguf } from '../../../test/support/gguf';
import { editedFolder, scratchFile } from '../../../test/support/scratch';
import { etagOf, folderFiles, useHub } from './mock-hub';

/** A file with a type, a setting, a tensor and a pre-tokenizer that are all unknown. */
async function hopeless(): Promise<Gguf> {
  const { metadata, tensors } = await tinyGguf('llama');
  const retyped = tensors.map((tensor) =>
    tensor.name.includes('ffn_up') ? { ...tensor, type: 'q8_k' as const } : tensor,
  );
  const extra = [0, 1].map((layer) => ({ ...tensors[0], name: `blk.${layer}.novelty.weight` }));
  return {
    metadata: { ...metadata, 'llama.rope.scaling.type': 'novel', 'tokenizer.ggml.pre': 'unheard-of' },
    tensors: [...retyped, ...extra],
  };
}

const EVERYTHING =
  /4 things.*Q8_K for blk.0.ffn_up.*scaling.type = "novel".*tensor blk.0.novelty.*pre-tokenizer 'unheard-of'/;

test('one error lists all that a GGUF file needs', async () => {
  await expectError(openModel(scratchFile('a.gguf', encodeGguf(await hopeless()))), 'UNSUPPORTED_MODEL', EVERYTHING);
});

test('an unknown architecture is listed with its types and its tokenizer', async () => {
  const { metadata, tensors } = await hopeless();
  const file = encodeGguf({ metadata: { ...metadata, 'general.architecture': 'rwkv9' }, tensors });
  await expectError(
    openModel(scratchFile('a.gguf', file)),
    'UNSUPPORTED_MODEL',
    /3 things.*'rwkv9'.*Q8_K.*'unheard-of'/,
  );
});

test.each([
  ['gemma4moe', { attn_logit_softcapping: 50 }, 'attn_logit_softcapping = 50'],
  ['gemma4moe', { use_bidirectional_attention: 'all' }, 'use_bidirectional_attention = "all"'],
  ['gemma4moe', { per_layer_config: { 1: { sliding_window: 4 } } }, 'sliding_window = 4'],
  ['gptoss', { swiglu_alpha: 1 }, 'swiglu_alpha = 1'],
  ['olmo3', { rope_scaling: { rope_type: 'dynamic' } }, 'rope_type = "dynamic"'],
  ['granitehybrid', { position_embedding_type: 'alibi' }, 'position_embedding_type = "alibi"'],
  ['granitehybrid', { time_step_limit: [0.01, 9] }, 'time_step_limit = [0.01,9]'],
  ['lfm2', { conv_bias: true }, 'conv_bias = true'],
  ['deepseek3', { scoring_func: 'softmax' }, 'scoring_func = "softmax"'],
  ['deepseek3', { topk_method: 'greedy' }, 'topk_method = "greedy"'],
  ['deepseek3', { quantization_config: { quant_method: 'awq' } }, 'quant_method = "awq"'],
  ['nemotronhmoe', { mlp_hidden_act: 'gelu' }, 'mlp_hidden_act = "gelu"'],
  ['nemotronhmoe', { sliding_window: 16 }, 'sliding_window = 16'],
  ['qwen4moe', { indexer_kv_heads: 2 }, 'indexer_kv_heads = 2'],
  ['qwen4moe', { output_gate_type: 'tanh' }, 'output_gate_type = "tanh"'],
  ['ministral3', { text_config: { model_type: 'mistral4' } }, "'mistral4' inside 'mistral3'"],
])('%s with %j is refused by name', async (name, config, message) => {
  await expectError(openModel(editedFolder(name, { 'config.json': config })), 'UNSUPPORTED_MODEL', message);
});

/** Large enough that its header is worth reading first. */
const padded = (bytes: Buffer) => Buffer.concat([bytes], 40 << 20);

describe.each([{ redirects: true }, { ignoresRanges: true }])('on a hub with %o', (behaviour) => {
  const hasBlob = (repo: string, name: string, bytes: Buffer) =>
    existsSync(join(repo, 'blobs')) &&
    readdirSync(join(repo, 'blobs')).some((blob) => blob.startsWith(etagOf(name, bytes)));

  test('a GGUF file is refused from its header, though it can still be downloaded for another use', async () => {
    const bytes = padded(encodeGguf(await hopeless()));
    const { repo } = await useHub({ 'a.gguf': bytes }, behaviour);
    await expectError(openModel('hf:owner/repo/a.gguf'), 'UNSUPPORTED_MODEL', EVERYTHING);
    expect(hasBlob(repo, 'a.gguf', bytes)).toBe(false);
    await resolveModel('hf:owner/repo/a.gguf');
    expect(hasBlob(repo, 'a.gguf', bytes)).toBe(true);
  });

  test('a split file is refused for what its last part holds', async () => {
    const parts = Object.entries(splitGguf(await hopeless(), 'a', 2)).map(
      ([name, bytes]) => [name, padded(bytes)] as const,
    );
    const { repo } = await useHub(Object.fromEntries(parts), behaviour);
    await expectError(openModel(`hf:owner/repo/${parts[0][0]}`), 'UNSUPPORTED_MODEL', EVERYTHING);
    expect(parts.some(([name, bytes]) => hasBlob(repo, name, bytes))).toBe(false);
  });

  test('a folder is refused from its config, and a sound one loads', async () => {
    const files = folderFiles('gptoss');
    const weights = (files['model.safetensors'] = padded(files['model.safetensors']));
    const config = { ...JSON.parse(files['config.json'].toString()), swiglu_alpha: 1, hidden_act: 'gelu' };
    const { repo } = await useHub({ ...files, 'config.json': Buffer.from(JSON.stringify(config)) }, behaviour);
    await expectError(
      openModel('hf:owner/repo'),
      'UNSUPPORTED_MODEL',
      /^hf:owner\/repo uses 2.*swiglu_alpha.*hidden_act/,
    );
    expect(hasBlob(repo, 'model.safetensors', weights)).toBe(false);

    await useHub(files, behaviour);
    expect((await openModel('hf:owner/repo')).info.architecture).toBe('gpt_oss');
  });
});
