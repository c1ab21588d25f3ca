import type { Checkpoint, Tensor } from '../files/checkpoint';
import { byteSize } from '../files/tensor';
import type { Operation, Product } from '../plan/operations';
import type { Blueprint } from './blueprint';
import { outputHead } from './parts/transformer';
import { transposed } from './parts/views';

type Linear = Required<Pick<Product<Tensor>, 'weight' | 'bias'>>;

/** GPT-2: learned positions, layer norms, and one matrix for queries, keys and values. */
export function gpt2(checkpoint: Checkpoint): Blueprint {
  const { settings } = checkpoint;
  settings.allowOnly('activation_function', 'gelu_new', 'gelu_pytorch_tanh');
  settings.allowOnly('scale_attn_weights', true);
  settings.allowOnly('scale_attn_by_inverse_layer_idx', false);
  checkpoint.ignore(/\.attn\.(masked_)?bias$/);

  const hidden = checkpoint.count('embedding_length', 'n_embd');
  const feedForward = checkpoint.count('feed_forward_length', 'n_inner', 4 * hidden);
  const headSize = Math.ceil(hidden / checkpoint.count('attention.head_count', 'n_head'));
  const epsilon = settings.positive(checkpoint.key('attention.layer_norm_epsilon', 'layer_norm_epsilon'), 1e-5);
  const scale = 1 / Math.sqrt(headSize);

  const root = checkpoint.has('transformer.wte.weight') ? 'transformer.' : '';
  const name = (gguf: string, folder: string): string => checkpoint.pick(gguf, root + folder);
  const norm = (prefix: string): Operation<Tensor> => {
    const [weight, bias] = ['weight', 'bias'].map((part) => checkpoint.tensor(`${prefix}.${part}`, hidden));
    return { op: 'norm', kind: 'layer', input: 'hidden', output: 'normed', weight, bias, epsilon };
  };

  const table = checkpoint.tensor(name('token_embd.weight', 'wte.weight'), undefined, hidden);
  const positions = checkpoint.tensor(name('position_embd.weight', 'wpe.weight'), undefined, hidden);
  const operations: Operation<Tensor>[] = [
    { op: 'embed', table, by: 'token', output: 'hidden' },
    { op: 'embed', table: positions, by: 'position', output: 'hidden', add: true },
  ];
  for (let index = 0; index < checkpoint.count('block_count', 'n_layer'); index++) {
    const part = (gguf: string, folder: string): string => name(`blk.${index}.${gguf}`, `h.${index}.${folder}`);
    const all = linear(checkpoint, part('attn_qkv', 'attn.c_attn'), 3 * hidden, hidden);
    const products = ['query', 'key', 'value'].map((output, third) => ({
      ...outputs(all, third * hidden, hidden),
      output,
    }));
    const merge = linear(checkpoint, part('attn_output', 'attn.c_proj'), hidden, hidden);
    const up = linear(checkpoint, part('ffn_up', 'mlp.c_fc'), feedForward, hidden);
    const down = linear(checkpoint, part('ffn_down', 'mlp.c_proj'), hidden, feedForward);
    operations.push(
      norm(part('attn_norm', 'ln_1')),
      { op: 'matmul', input: 'normed', products },
      { op: 'attention', query: 'query', key: 'key', value: 'value', output: 'attended', headSize, scale },
      { op: 'matmul', input: 'attended', products: [{ ...merge, output: 'hidden', add: true }] },
      norm(part('ffn_norm', 'ln_2')),
      { op: 'matmul', input: 'normed', products: [{ ...up, activation: 'gelu', output: 'expanded' }] },
      { op: 'matmul', input: 'expanded', products: [{ ...down, output: 'hidden', add: true }] },
    );
  }
  const head = { weight: outputHead(checkpoint, table), output: 'logits' };
  operations.push(norm(name('output_norm', 'ln_f')), { op: 'matmul', input: 'normed', products: [head] });
  return { operations, contextLength: positions.rows };
}

/** transformers stores these matrices column by column, and llama.cpp's converter turns them round. */
function linear(checkpoint: Checkpoint, prefix: string, rows: number, columns: number): Linear {
  const weight =
    checkpoint.kind === 'gguf'
      ? checkpoint.tensor(`${prefix}.weight`, rows, columns)
      : transposed(checkpoint.tensor(`${prefix}.weight`, columns, rows));
  return { weight, bias: checkpoint.tensor(`${prefix}.bias`, rows) };
}

/** The part of a layer that gives `count` of its outputs. */
function outputs({ weight, bias }: Linear, first: number, count: number): Linear {
  const skipped = weight.columnStride ? first : first * weight.columns;
  return {
    weight: { ...weight, rows: count, offset: weight.offset + byteSize(weight.format, skipped) },
    bias: { ...bias, columns: count, offset: bias.offset + byteSize(bias.format, first) },
  };
}
