// A Hugging Face folder under llama.cpp's names. Sizes come from the folder's plan, which has the defaults applied.
import { plainFrequencies, ropeSection, ropeTypeKey } from '../architectures/parts/rope';
import { unsupportedModel } from '../errors';
import { FOLDER, readFolderTensors, requireJson } from '../files/folder';
import type { Settings } from '../files/settings';
import type { StoredTensor } from '../files/tensor';
import type { OpenedModel } from '../open-model';
import type { Operation } from '../plan/operations';
import type { Plan } from '../plan/plan';
import { samplingMetadata } from '../sampling';
import { tokenizerFromFolder } from '../tokenizer/from-folder';
import { typed, type Metadata } from './gguf-writer';
import type { InputTensor, Source } from './source';
import { USE_CONVERTER, vocabularyMetadata } from './vocabulary';

/** GGUF's name for each `model_type` that can be converted. */
const ARCHITECTURES = new Map(
  Object.entries({ llama: 'llama', mistral: 'llama', qwen2: 'qwen2', qwen3: 'qwen3', gpt2: 'gpt2' }),
);

/** GGUF's name for each module, of Llama's kind and then of GPT-2's. */
// prettier-ignore
const MODULES = new Map(Object.entries({
  embed_tokens: 'token_embd', norm: 'output_norm', lm_head: 'output', input_layernorm: 'attn_norm',
  'self_attn.q_proj': 'attn_q', 'self_attn.k_proj': 'attn_k', 'self_attn.v_proj': 'attn_v',
  'self_attn.q_norm': 'attn_q_norm', 'self_attn.k_norm': 'attn_k_norm', 'self_attn.o_proj': 'attn_output',
  post_attention_layernorm: 'ffn_norm', 'mlp.gate_proj': 'ffn_gate', 'mlp.up_proj': 'ffn_up', 'mlp.down_proj': 'ffn_down',
  wte: 'token_embd', wpe: 'position_embd', ln_f: 'output_norm', ln_1: 'attn_norm', 'attn.c_attn': 'attn_qkv',
  'attn.c_proj': 'attn_output', ln_2: 'ffn_norm', 'mlp.c_fc': 'ffn_up', 'mlp.c_proj': 'ffn_down',
}));

export async function sourceFromFolder(folder: string, { plan, info }: OpenedModel): Promise<Source> {
  const config = await requireJson(folder, FOLDER.config);
  const architecture = ARCHITECTURES.get(config.text('model_type'));
  if (!architecture) {
    const feature = `the architecture '${config.text('model_type')}' in a folder to be quantised`;
    throw unsupportedModel(folder, feature, `${USE_CONVERTER}, or use one of ${[...ARCHITECTURES.keys()].join(', ')}`);
  }
  const layers = operationsOf(plan, 'attention');
  if (layers.some(({ window = Infinity }) => window < info.contextLength))
    throw unsupportedModel(
      folder,
      `a sliding_window in a model to be stored as ${architecture}`,
      'load the folder as it is',
    );

  const [{ headSize, query, key }] = layers;
  const [{ kind, epsilon, input }] = operationsOf(plan, 'norm');
  const widened = operationsOf(plan, 'matmul').flatMap(({ products }) =>
    products.filter(({ activation }) => activation),
  );
  const rope = ropeOf(config, plan, architecture);
  const settings = {
    block_count: typed.count(layers.length),
    context_length: typed.count(info.contextLength),
    embedding_length: typed.count(plan.buffers[input]),
    feed_forward_length: typed.count(plan.buffers[widened[0].output]),
    'attention.head_count': typed.count(plan.buffers[query] / headSize),
    'attention.head_count_kv': typed.count(plan.buffers[key] / headSize),
    'attention.key_length': typed.count(headSize),
    'attention.value_length': typed.count(headSize),
    [`attention.layer_norm${kind === 'rms' ? '_rms' : ''}_epsilon`]: typed.float(epsilon),
    ...rope.settings,
  };
  const metadata: Metadata = new Map([
    ['general.architecture', typed.text(architecture)],
    ...samplingMetadata(info.sampling),
    ...Object.entries(settings).map(([name, value]) => [`${architecture}.${name}`, value] as const),
    ...vocabularyMetadata(await tokenizerFromFolder(folder, config), info.vocabSize),
  ]);

  const used = new Map(plan.weights.map((weight) => [weight.name, weight]));
  const tensors = (await readFolderTensors(folder))
    .filter(({ name }) => used.has(name))
    .map((stored): InputTensor => {
      const name = ggufName(stored);
      if (used.get(stored.name)?.columnStride) return { name, stored, ...transposed(stored) };
      const isRotated = architecture === 'llama' && /\.attn_[qk]\./.test(name);
      return { name, stored, shape: stored.shape, ...(isRotated && pairedUp(stored, headSize)) };
    });
  return { metadata, tensors: [...rope.tensors, ...tensors] };
}

function operationsOf<Name extends Operation['op']>(plan: Plan, name: Name): Extract<Operation, { op: Name }>[] {
  return plan.entries.main.operations.filter((step): step is Extract<Operation, { op: Name }> => step.op === name);
}

function ggufName({ name, path }: StoredTensor): string {
  const [, layer = '', module = '', part = ''] =
    /^(?:model\.|transformer\.)?(?:(?:layers|h)\.(\d+)\.)?(.+)\.(weight|bias)$/.exec(name) ?? [];
  const known = MODULES.get(module);
  if (!known) throw unsupportedModel(path, `the tensor ${name}`, USE_CONVERTER);
  return `${layer && `blk.${layer}.`}${known}.${part}`;
}

/** Llama 3's scaling is stored as one divisor for each pair. */
function ropeOf(
  config: Settings,
  { ropeTables }: Plan,
  architecture: string,
): { settings: Record<string, Buffer>; tensors: InputTensor[] } {
  if (ropeTables.length === 0) return { settings: {}, tensors: [] };
  const rope = ropeSection(config);
  if (architecture !== 'llama') rope.allowOnly(ropeTypeKey(rope), 'default', 'linear');
  const type = rope.text(ropeTypeKey(rope), 'default');
  const base = rope.positive('rope_theta', config.positive('rope_theta', 10_000));
  const [angles] = ropeTables;
  const settings = {
    'rope.freq_base': typed.float(base),
    'rope.dimension_count': typed.count(2 * angles.length),
    ...(type === 'linear' && {
      'rope.scaling.type': typed.text(type),
      'rope.scaling.factor': typed.float(rope.positive('factor')),
    }),
  };
  const divisors = plainFrequencies(base, 2 * angles.length).map((angle, pair) => Math.fround(angle) / angles[pair]);
  const tensor = { name: 'rope_freqs.weight', shape: [angles.length], stored: Float32Array.from(divisors) };
  return { settings, tensors: type === 'llama3' ? [tensor] : [] };
}

function transposed({ shape: [rows, columns] }: StoredTensor): Pick<InputTensor, 'shape' | 'reorder'> {
  const from = (index: number): number => (index % rows) * columns + Math.floor(index / rows);
  return { shape: [columns, rows], reorder: { span: rows * columns, from } };
}

/** GGUF's llama rotates neighbouring elements of a head, where transformers rotates its two halves. */
function pairedUp({ shape }: StoredTensor, headSize: number): Pick<InputTensor, 'reorder'> {
  const columns = shape.at(1) ?? 1;
  const from = (index: number): number => {
    const row = Math.floor(index / columns);
    return ((row >> 1) + ((row % 2) * headSize) / 2) * columns + (index % columns);
  };
  return { reorder: { span: headSize * columns, from } };
}
