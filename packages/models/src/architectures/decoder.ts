// The decoder that Llama made usual: RMS norms, rotary attention with grouped queries, and a gated feed-forward layer.
import type { Checkpoint, Tensor } from '../files/checkpoint';
import type { Operation, Product, Rope } from '../plan/plan';
import { outputHead, type Blueprint } from './blueprint';
import { ropeFrequencies } from './rope';

/** How one family departs from the others. */
export interface DecoderVariant {
  readonly ropePairs: Rope['pairs'];
  /** Whether each head of the queries and keys is normalised before it is rotated. */
  readonly headNorms?: boolean;
  /** The head size when the settings give none. Default: the hidden size over the heads. */
  readonly headSize?: number;
}

interface Shape {
  readonly hidden: number;
  readonly feedForward: number;
  readonly heads: number;
  readonly keyHeads: number;
  readonly headSize: number;
  readonly epsilon: number;
}

export async function decoder(checkpoint: Checkpoint, variant: DecoderVariant): Promise<Blueprint> {
  const { settings } = checkpoint;
  settings.allowOnly('hidden_act', 'silu', 'swish');
  settings.allowOnly('mlp_bias', false);
  settings.allowOnly('use_sliding_window', false);
  settings.allowOnly(`${checkpoint.architecture}.expert_count`, 0);
  checkpoint.ignore(/\.rotary_emb\.inv_freq$/);

  const shape = readShape(checkpoint, variant);
  const table = checkpoint.tensor(
    checkpoint.pick('token_embd.weight', 'model.embed_tokens.weight'),
    undefined,
    shape.hidden,
  );
  const operations: Operation<Tensor>[] = [{ op: 'embed', table, by: 'token', output: 'hidden' }];
  const layers = settings.count(checkpoint.key('block_count', 'num_hidden_layers'));
  for (let index = 0; index < layers; index++) operations.push(...layer(checkpoint, shape, variant, index));

  const weight = checkpoint.tensor(checkpoint.pick('output_norm.weight', 'model.norm.weight'), shape.hidden);
  operations.push(
    { op: 'norm', kind: 'rms', input: 'hidden', output: 'normed', weight, epsilon: shape.epsilon },
    { op: 'matmul', input: 'normed', products: [{ weight: outputHead(checkpoint, table), output: 'logits' }] },
  );
  return {
    operations,
    ropeTables: [await ropeFrequencies(checkpoint, shape.headSize)],
    contextLength: settings.count(checkpoint.key('context_length', 'max_position_embeddings')),
  };
}

function readShape(checkpoint: Checkpoint, variant: DecoderVariant): Shape {
  const count = (gguf: string, folder: string, fallback?: number): number =>
    checkpoint.settings.count(checkpoint.key(gguf, folder), fallback);
  const hidden = count('embedding_length', 'hidden_size');
  const heads = count('attention.head_count', 'num_attention_heads');
  return {
    hidden,
    heads,
    feedForward: count('feed_forward_length', 'intermediate_size'),
    keyHeads: count('attention.head_count_kv', 'num_key_value_heads', heads),
    headSize: count('attention.key_length', 'head_dim', variant.headSize ?? Math.floor(hidden / heads)),
    epsilon: checkpoint.settings.positive(checkpoint.key('attention.layer_norm_rms_epsilon', 'rms_norm_eps'), 1e-6),
  };
}

function layer(checkpoint: Checkpoint, shape: Shape, variant: DecoderVariant, index: number): Operation<Tensor>[] {
  const { hidden, feedForward, heads, keyHeads, headSize, epsilon } = shape;
  const name = (gguf: string, folder: string): string =>
    checkpoint.pick(`blk.${index}.${gguf}`, `model.layers.${index}.${folder}`);
  const matrix = (prefix: string, rows: number, columns: number): Tensor =>
    checkpoint.tensor(`${prefix}.weight`, rows, columns);
  const linear = (prefix: string, rows: number, columns: number, output: string): Product<Tensor> => ({
    weight: matrix(prefix, rows, columns),
    bias: checkpoint.optional(`${prefix}.bias`, rows),
    output,
  });
  const norm = (prefix: string, size: number, input: string, output: string): Operation<Tensor> => {
    return { op: 'norm', kind: 'rms', input, output, weight: checkpoint.tensor(`${prefix}.weight`, size), epsilon };
  };
  const headNorms = (): Operation<Tensor>[] => [
    norm(name('attn_q_norm', 'self_attn.q_norm'), headSize, 'query', 'query'),
    norm(name('attn_k_norm', 'self_attn.k_norm'), headSize, 'key', 'key'),
  ];

  const query = linear(name('attn_q', 'self_attn.q_proj'), heads * headSize, hidden, 'query');
  const key = linear(name('attn_k', 'self_attn.k_proj'), keyHeads * headSize, hidden, 'key');
  const value = linear(name('attn_v', 'self_attn.v_proj'), keyHeads * headSize, hidden, 'value');
  const merge = linear(name('attn_output', 'self_attn.o_proj'), hidden, heads * headSize, 'hidden');
  const gate = matrix(name('ffn_gate', 'mlp.gate_proj'), feedForward, hidden);
  const up = linear(name('ffn_up', 'mlp.up_proj'), feedForward, hidden, 'expanded');
  const down = linear(name('ffn_down', 'mlp.down_proj'), hidden, feedForward, 'hidden');
  const scale = 1 / Math.sqrt(headSize);

  return [
    norm(name('attn_norm', 'input_layernorm'), hidden, 'hidden', 'normed'),
    { op: 'matmul', input: 'normed', products: [query, key, value] },
    ...(variant.headNorms ? headNorms() : []),
    { op: 'rope', buffer: 'query', table: 0, headSize, pairs: variant.ropePairs },
    { op: 'rope', buffer: 'key', table: 0, headSize, pairs: variant.ropePairs },
    { op: 'attention', query: 'query', key: 'key', value: 'value', output: 'attended', headSize, scale },
    { op: 'matmul', input: 'attended', products: [{ ...merge, add: true }] },
    norm(name('ffn_norm', 'post_attention_layernorm'), hidden, 'hidden', 'normed'),
    { op: 'matmul', input: 'normed', products: [{ ...up, gate, activation: 'silu' }] },
    { op: 'matmul', input: 'expanded', products: [{ ...down, add: true }] },
  ];
}
