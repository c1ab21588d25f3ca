// Keeps true what docs/limits.md says of the sizes of a model's operations. Each test writes a GGUF file whose size is at
// the limit, which must run, and one whose size is just past it, which must be refused.
import { cpu } from '@tokenstep/backend-cpu';
import { expect, test } from 'vitest';
import { expectError } from './support/errors';
import { encodeGguf, tinyGguf, type Gguf, type GgufTensor } from './support/gguf';
import { scratchFile } from './support/scratch';
import { stated } from './support/stated-limits';

type Shapes = Record<string, readonly number[]>;

function filledTensor(name: string, shape: readonly number[]): GgufTensor {
  const values = new Float32Array(shape.reduce((a, b) => a * b)).fill(0.01);
  return { name, type: 'f32', shape, bytes: Buffer.from(values.buffer) };
}

/**
 * A tiny model with other settings, and with other shapes for the tensors that those settings size.
 *
 * @param settings - By their names after the architecture's.
 * @param shapes - By the tensors' names within a layer, given the width of the model.
 */
async function resized(architecture: string, settings: Record<string, number>, shapes: (hidden: number) => Shapes) {
  const { metadata, tensors } = await tinyGguf(architecture);
  for (const [key, value] of Object.entries(settings)) metadata[`${architecture}.${key}`] = value;
  const newShapes = shapes(Number(metadata[`${architecture}.embedding_length`]));
  const resize = (tensor: GgufTensor) => {
    const shape = newShapes[tensor.name.replace(/^blk\.\d+\.|\.weight$/g, '')];
    return shape ? filledTensor(tensor.name, shape) : tensor;
  };
  return { metadata, tensors: tensors.map(resize) };
}

/** GPT-2 rotates nothing, and with one head that head is as wide as the model. */
async function withHeadSize(size: number) {
  const { metadata, tensors } = await tinyGguf('gpt2');
  const hidden = Number(metadata['gpt2.embedding_length']);
  // Queries, keys and values share a matrix, which is three times as tall.
  const widened = new Map([
    [hidden, size],
    [3 * hidden, 3 * size],
  ]);
  return {
    metadata: { ...metadata, 'gpt2.embedding_length': size, 'gpt2.attention.head_count': 1 },
    tensors: tensors.map(({ name, shape }) =>
      filledTensor(
        name,
        shape.map((length) => widened.get(length) ?? length),
      ),
    ),
  };
}

async function withDeltaNet({ keySize = 16, taps = 4 }) {
  const { metadata } = await tinyGguf('qwen35');
  const width = 2 * Number(metadata['qwen35.ssm.group_count']) * keySize + Number(metadata['qwen35.ssm.inner_size']);
  return resized('qwen35', { 'ssm.state_size': keySize, 'ssm.conv_kernel': taps }, (hidden) => ({
    attn_qkv: [width, hidden],
    ssm_conv1d: [width, taps],
  }));
}

function withChosenExperts(count: number) {
  const [experts, width] = [count + 1, 32];
  const settings = { expert_count: experts, expert_used_count: count, expert_feed_forward_length: width };
  return resized('qwen3moe', settings, (hidden) => ({
    ffn_gate_inp: [experts, hidden],
    ffn_gate_exps: [experts, width, hidden],
    ffn_up_exps: [experts, width, hidden],
    ffn_down_exps: [experts, hidden, width],
  }));
}

/** The input of one feed-forward matrix is a single rotated block. */
async function withHadamardBlock(size: number) {
  const { metadata, tensors } = await resized('llama', { feed_forward_length: size }, (hidden) => ({
    ffn_gate: [size, hidden],
    ffn_up: [size, hidden],
    ffn_down: [hidden, size],
  }));
  const rotation = {
    'prism.hadamard.version': 1,
    'prism.hadamard.sign_mode': 'explicit',
    'prism.hadamard.block_size': size,
    'prism.hadamard.sign_widths': [size],
    'prism.hadamard.sign_values': Array(size).fill(1),
    'prism.hadamard.weight_names': ['blk.0.ffn_down.weight'],
  };
  return { metadata: { ...metadata, ...rotation }, tensors };
}

const load = (gguf: Gguf) => cpu({ threads: 1 }).load(scratchFile('model.gguf', encodeGguf(gguf)));

async function expectToRun(gguf: Gguf) {
  await using model = await load(gguf);
  using sequence = model.createSequence();
  await sequence.step([1, 2, 3]);
  expect(sequence.logits().every(Number.isFinite)).toBe(true);
}

test.each<[string, (size: number) => Promise<Gguf>, (limit: number) => number]>([
  ['The size of an attention head', withHeadSize, (limit) => limit + 1],
  ['Taps in a convolution', (taps) => withDeltaNet({ taps }), (limit) => limit + 1],
  ['The size of a DeltaNet key', (keySize) => withDeltaNet({ keySize }), (limit) => limit + 1],
  ['Experts chosen', withChosenExperts, (limit) => limit + 1],
  // A block is a power of two.
  ['The size of a Hadamard block', withHadamardBlock, (limit) => 2 * limit],
])('%s may be the figure, and no more', async (label, modelWith, nextSize) => {
  const { figures, code } = stated(label);
  await expectToRun(await modelWith(figures[0]));
  await expectError(load(await modelWith(nextSize(figures[0]))), code);
});
