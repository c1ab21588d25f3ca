// npx tsx bench/make-shapes.ts [format...]
// Writes GGUF files of random weights into bench/models, for timing only: a hybrid and a mixture of experts in Q4_K,
// and a dense model in each format (default: q2_k). Unlike those of random-weights.ts, llama.cpp loads them.
import { mkdir, writeFile } from 'node:fs/promises';
import { Readable } from 'node:stream';
import type { WeightFormat } from '@tokenstep/models';
import { readGguf } from '../packages/models/src/files/gguf';
import { isIndex, isText } from '../packages/models/src/files/settings';
import { byteSize, elementCount } from '../packages/models/src/files/tensor';
import { ggufChunks, typed, type OutputTensor } from '../packages/models/src/quantize/gguf-writer';
import { TOKEN_TYPES } from '../packages/models/src/tokenizer/from-gguf';
import { randomMatrix } from '../test/support/random-model';
import { fixture } from '../test/support/sources';

const [TOKENS, TYPES] = ['tokenizer.ggml.tokens', 'tokenizer.ggml.token_type'];

/** By name. A vector is all ones, and a matrix is random. */
type Shapes = Record<string, number[]>;

interface Design {
  readonly architecture: string;
  readonly vocabulary: number;
  readonly hidden: number;
  readonly layers: number;
  readonly settings: Record<string, number | number[]>;
  layer(index: number): Shapes;
}

const headSettings = (heads: number, keyHeads: number, size: number): Record<string, number> => ({
  'attention.head_count': heads,
  'attention.head_count_kv': keyHeads,
  'attention.key_length': size,
  'attention.value_length': size,
});

const attention = (hidden: number, queries: number, keys: number): Shapes => ({
  attn_q: [queries, hidden],
  attn_k: [keys, hidden],
  attn_v: [keys, hidden],
  attn_output: [hidden, queries],
});

const feedForward = (hidden: number, width: number): Shapes => ({
  ffn_gate: [width, hidden],
  ffn_up: [width, hidden],
  ffn_down: [hidden, width],
});

/** Three DeltaNet layers to one of attention, as in a small Qwen3.5. */
const HYBRID: Design = {
  architecture: 'qwen35',
  vocabulary: 65_536,
  hidden: 1024,
  layers: 12,
  settings: {
    ...headSettings(8, 2, 256),
    feed_forward_length: 3584,
    full_attention_interval: 4,
    nextn_predict_layers: 0,
    'rope.dimension_count': 64,
    'rope.dimension_sections': [11, 11, 10, 0],
    'ssm.state_size': 128,
    'ssm.group_count': 16,
    'ssm.time_step_rank': 16,
    'ssm.inner_size': 2048,
  },
  layer: (index) => ({
    post_attention_norm: [1024],
    ...feedForward(1024, 3584),
    ...(index % 4 === 3
      ? { ...attention(1024, 2048, 512), attn_q: [4096, 1024], attn_q_norm: [256], attn_k_norm: [256] }
      : DELTA_NET),
  }),
};

const DELTA_NET: Shapes = {
  attn_qkv: [6144, 1024],
  attn_gate: [2048, 1024],
  ssm_alpha: [16, 1024],
  ssm_beta: [16, 1024],
  ssm_conv1d: [6144, 4],
  ssm_a: [16],
  ssm_dt: [16],
  ssm_norm: [128],
  ssm_out: [1024, 2048],
};

/** Four layers that each choose 8 of 128 experts, as those of Qwen3-30B-A3B do. */
const EXPERTS: Design = {
  architecture: 'qwen3moe',
  vocabulary: 12_800,
  hidden: 2048,
  layers: 4,
  settings: { ...headSettings(32, 4, 128), expert_count: 128, expert_used_count: 8, expert_feed_forward_length: 768 },
  layer: () => ({
    ...attention(2048, 4096, 512),
    attn_q_norm: [128],
    attn_k_norm: [128],
    ffn_norm: [2048],
    ffn_gate_inp: [128, 2048],
    ffn_gate_exps: [128, 768, 2048],
    ffn_up_exps: [128, 768, 2048],
    ffn_down_exps: [128, 2048, 768],
  }),
};

/** Four layers like Llama 3.2 1B's. */
const DENSE: Design = {
  architecture: 'llama',
  vocabulary: 32_000,
  hidden: 2048,
  layers: 4,
  settings: { ...headSettings(32, 8, 64), feed_forward_length: 8192, 'rope.dimension_count': 64 },
  layer: () => ({ ...attention(2048, 2048, 512), ffn_norm: [2048], ...feedForward(2048, 8192) }),
};

async function write(label: string, design: Design, format: WeightFormat): Promise<void> {
  const { architecture, vocabulary, hidden, layers } = design;
  // A prime number of pieces, so that the rows of a matrix differ.
  const [quantized, floats] = [format, 'f32' as const].map((type) => randomMatrix(type, 256 * 8191, 1));
  function tensor(prefix: string, [stem, shape]: [string, number[]]): OutputTensor {
    const name = prefix + stem + ({ ssm_a: '', ssm_dt: '.bias' }[stem] ?? '.weight');
    const type = shape.length === 1 || stem === 'ssm_conv1d' || stem === 'ffn_gate_inp' ? 'f32' : format;
    // The rate of a decay is negative.
    const constant = Buffer.from(Float32Array.of(stem === 'ssm_a' ? -0.1 : 1).buffer);
    const fill = shape.length === 1 ? constant : type === 'f32' ? floats : quantized;
    return {
      name,
      format: type,
      shape,
      chunks: () => Readable.from(Buffer.alloc(byteSize(type, elementCount(shape)), fill)),
    };
  }
  const tensors = Object.entries({ token_embd: [vocabulary, hidden], output_norm: [hidden] }).map((entry) =>
    tensor('', entry),
  );
  for (let index = 0; index < layers; index++)
    tensors.push(
      ...Object.entries({ attn_norm: [hidden], ...design.layer(index) }).map((entry) => tensor(`blk.${index}.`, entry)),
    );

  const tiny = await readGguf(fixture(`tiny/${architecture}.gguf`));
  const metadata = new Map(tiny.encoded);
  const settings = {
    ...design.settings,
    block_count: layers,
    embedding_length: hidden,
    context_length: 32_768,
    vocab_size: vocabulary,
  };
  for (const [key, value] of Object.entries(settings))
    metadata.set(`${architecture}.${key}`, Array.isArray(value) ? typed.integers(value) : typed.count(value));
  const [tokens, types] = [tiny.metadata.list(TOKENS, isText), tiny.metadata.list(TYPES, isIndex)];
  while (tokens.length < vocabulary) types[tokens.push(`<${tokens.length}>`) - 1] = TOKEN_TYPES.normal;
  metadata.set(TOKENS, typed.texts(tokens)).set(TYPES, typed.integers(types));

  const folder = new URL('models/', import.meta.url);
  await mkdir(folder, { recursive: true });
  await writeFile(new URL(`random-${label}-${format.toUpperCase()}.gguf`, folder), ggufChunks(metadata, tensors));
}

await write('hybrid', HYBRID, 'q4_k');
await write('experts', EXPERTS, 'q4_k');
const formats = process.argv.length > 2 ? process.argv.slice(2) : ['q2_k'];
for (const format of formats) await write('dense', DENSE, format as WeightFormat);
