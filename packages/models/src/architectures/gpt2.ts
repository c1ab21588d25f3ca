import {
  asLayer,
  outputMatrix,
  SettingsByRole,
  someOutputs,
  TensorsByRole,
  transposed,
  type Architecture,
  type Checkpoint,
  type Linear,
  type Norm,
  type Operations,
  type WeightSource,
} from '../kit';

export const GPT2_TENSORS = {
  tokenTable: { gguf: 'token_embd', folder: 'wte' },
  positionTable: { gguf: 'position_embd', folder: 'wpe' },
  finalNorm: { gguf: 'output_norm', folder: 'ln_f' },
  output: { gguf: 'output', folder: 'lm_head' },
  layer: { gguf: 'blk.{n}.', folder: 'h.{n}.' },
  attentionNorm: { gguf: 'attn_norm', folder: 'ln_1' },
  queryKeyValue: { gguf: 'attn_qkv', folder: 'attn.c_attn' },
  attentionOutput: { gguf: 'attn_output', folder: 'attn.c_proj' },
  feedForwardNorm: { gguf: 'ffn_norm', folder: 'ln_2' },
  up: { gguf: 'ffn_up', folder: 'mlp.c_fc' },
  down: { gguf: 'ffn_down', folder: 'mlp.c_proj' },
};
type Role = keyof typeof GPT2_TENSORS;

/** Some folders have this in front of every name but the output matrix's. */
export const GPT2_WRAPPER = 'transformer.';

const SETTINGS = {
  layers: { gguf: 'block_count', folder: 'n_layer' },
  hidden: { gguf: 'embedding_length', folder: 'n_embd' },
  heads: { gguf: 'attention.head_count', folder: 'n_head' },
  feedForwardSize: { gguf: 'feed_forward_length', folder: 'n_inner' },
  epsilon: { gguf: 'attention.layer_norm_epsilon', folder: 'layer_norm_epsilon' },
};

/** GPT-2: learned positions, layer norms, and one matrix for queries, keys and values. */
export const gpt2: Architecture = (checkpoint) => {
  keepPlainModel(checkpoint);
  const settings = new SettingsByRole(checkpoint, SETTINGS);
  const hidden = settings.count('hidden');
  const feedForwardSize = settings.count('feedForwardSize', 4 * hidden);
  const headSize = Math.ceil(hidden / settings.count('heads'));
  const epsilon = settings.positive('epsilon', 1e-5);
  const scale = 1 / Math.sqrt(headSize);

  function norm(tensors: TensorsByRole<Role>, role: Role): Norm<WeightSource> {
    const weight = tensors.weight(role, hidden);
    const bias = tensors.bias(role, hidden);
    return { op: 'norm', kind: 'layer', input: 'hidden', output: 'normed', weight, bias, epsilon };
  }

  function block(layer: TensorsByRole<Role>): Operations {
    const fused = linear(layer, 'queryKeyValue', 3 * hidden, hidden);
    const projections = [
      { ...someOutputs(fused, 0, hidden), output: 'query' },
      { ...someOutputs(fused, hidden, hidden), output: 'key' },
      { ...someOutputs(fused, 2 * hidden, hidden), output: 'value' },
    ];
    const merge = linear(layer, 'attentionOutput', hidden, hidden);
    const up = linear(layer, 'up', feedForwardSize, hidden);
    const down = linear(layer, 'down', hidden, feedForwardSize);
    return [
      norm(layer, 'attentionNorm'),
      { op: 'matmul', input: 'normed', products: projections },
      { op: 'attention', query: 'query', key: 'key', value: 'value', output: 'attended', headSize, scale },
      { op: 'matmul', input: 'attended', products: [{ ...merge, output: 'hidden', add: true }] },
      norm(layer, 'feedForwardNorm'),
      { op: 'matmul', input: 'normed', products: [{ ...up, activation: 'gelu', output: 'expanded' }] },
      { op: 'matmul', input: 'expanded', products: [{ ...down, output: 'hidden', add: true }] },
    ];
  }

  const tensors = new TensorsByRole(checkpoint, GPT2_TENSORS);
  const body = tensors.unwrap(GPT2_WRAPPER, 'tokenTable');
  const tokens = body.weight('tokenTable', undefined, hidden);
  const positions = body.weight('positionTable', undefined, hidden);
  const operations = asLayer([
    { op: 'embed', table: tokens, by: 'token', output: 'hidden' },
    { op: 'embed', table: positions, by: 'position', output: 'hidden', add: true },
  ]);
  for (let index = 0; index < settings.count('layers'); index++)
    operations.push(...asLayer(block(body.within('layer', index))));
  const logits = { weight: outputMatrix(tensors, tokens), output: 'logits' };
  operations.push(norm(body, 'finalNorm'), { op: 'matmul', input: 'normed', products: [logits] });
  return { operations, contextLength: positions.rows };
};

/** transformers stores these matrices column by column, and llama.cpp's converter turns them round. */
function linear(layer: TensorsByRole<Role>, role: Role, rows: number, columns: number): Linear {
  const isByColumn = layer.checkpoint.kind === 'folder';
  const weight = isByColumn ? transposed(layer.weight(role, columns, rows)) : layer.weight(role, rows, columns);
  return { weight, bias: layer.bias(role, rows) };
}

/** Leaves out the causal masks that some folders store, and refuses other activations and scales. */
function keepPlainModel(checkpoint: Checkpoint): void {
  const { settings } = checkpoint;
  checkpoint.ignore(/\.attn\.(masked_)?bias$/);
  settings.allowOnly('activation_function', 'gelu_new', 'gelu_pytorch_tanh');
  settings.allowOnly('scale_attn_weights', true);
  settings.allowOnly('scale_attn_by_inverse_layer_idx', false);
}
