// A Hugging Face folder under llama.cpp's names. Sizes come from the folder's plan, which has the defaults applied.
import { GPT2_TENSORS, GPT2_WRAPPER } from '../architectures/gpt2';
import { numbered, USUAL_TENSORS, type NameTable } from '../architectures/parts/names';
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

export async function sourceFromFolder(folder: string, { plan, info }: OpenedModel): Promise<Source> {
  const config = await requireJson(folder, FOLDER.config);
  const architecture = ARCHITECTURES.get(config.text('model_type'));
  if (!architecture) {
    const feature = `the architecture '${config.text('model_type')}' in a folder to be quantised`;
    throw unsupportedModel(folder, feature, `${USE_CONVERTER}, or use one of ${[...ARCHITECTURES.keys()].join(', ')}`);
  }
  if (info.generates === false)
    throw unsupportedModel(folder, 'an embedding model in a folder to be quantised', USE_CONVERTER);
  const layers = operationsOf(plan, 'attention');
  if (layers.some(({ window = Infinity }) => window < info.contextLength))
    throw unsupportedModel(
      folder,
      `a sliding_window in a model to be stored as ${architecture}`,
      'load the folder as it is',
    );

  const [{ headSize, query, key = query }] = layers;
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

  const names = ggufNames(architecture, layers.length);
  const used = new Map(plan.weights.map((weight) => [weight.name, weight]));
  const tensors = (await readFolderTensors(folder))
    .filter(({ name }) => used.has(name))
    .map((stored): InputTensor => {
      const name = names.get(stored.name);
      if (!name) throw unsupportedModel(stored.path, `the tensor ${stored.name}`, USE_CONVERTER);
      if (used.get(stored.name)?.columnStride) return { name, stored, ...transposed(stored) };
      const isRotated = architecture === 'llama' && /\.attn_[qk]\./.test(name);
      return { name, stored, shape: stored.shape, ...(isRotated && pairedUp(stored, headSize)) };
    });
  return { metadata, tensors: [...rope.tensors, ...tensors] };
}

function operationsOf<Name extends Operation['op']>(plan: Plan, name: Name): Extract<Operation, { op: Name }>[] {
  return plan.entries.main.operations.filter((step): step is Extract<Operation, { op: Name }> => step.op === name);
}

/** GGUF's name for each name that a tensor may have in a folder. */
function ggufNames(architecture: string, layerCount: number): Map<string, string> {
  const isGpt2 = architecture === 'gpt2';
  const { layer, ...modules }: NameTable = isGpt2 ? GPT2_TENSORS : USUAL_TENSORS;
  const prefixes = [{ gguf: '', folder: '' }];
  for (let index = 0; index < layerCount; index++)
    prefixes.push({ gguf: numbered(layer.gguf, index), folder: numbered(layer.folder, index) });

  const names = new Map<string, string>();
  for (const prefix of prefixes) {
    for (const { gguf, folder } of Object.values(modules)) {
      for (const ending of ['.weight', '.bias']) {
        const [from, to] = [prefix.folder + folder + ending, prefix.gguf + gguf + ending];
        names.set(from, to);
        if (isGpt2) names.set(GPT2_WRAPPER + from, to);
      }
    }
  }
  return names;
}

/** Llama 3's scaling is stored as one divisor for each pair. */
function ropeOf(
  config: Settings,
  { ropeTables }: Plan,
  architecture: string,
): { settings: Record<string, Buffer>; tensors: InputTensor[] } {
  if (ropeTables.length === 0) return { settings: {}, tensors: [] };
  const rope = ropeSection(config);
  rope.allowOnly(ropeTypeKey(rope), 'default', 'linear', ...(architecture === 'llama' ? ['llama3'] : []));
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
