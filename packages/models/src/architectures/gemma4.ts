import {
  chosenExperts,
  expertCount,
  feedForward,
  globalAndLocalRopes,
  invalidModel,
  isSlidingLayer,
  router,
  slidingWindow,
  Transformer,
  type Architecture,
  type Checkpoint,
  type Layer,
  type Operations,
} from '../kit';

const TENSORS = {
  afterAttentionNorm: { gguf: 'post_attention_norm', folder: 'post_attention_layernorm' },
  feedForwardNorm: { gguf: 'ffn_norm', folder: 'pre_feedforward_layernorm' },
  afterFeedForwardNorm: { gguf: 'post_ffw_norm', folder: 'post_feedforward_layernorm' },
  layerScale: { gguf: 'layer_output_scale.weight', folder: 'layer_scalar' },

  afterDenseNorm: { gguf: 'post_ffw_norm_1', folder: 'post_feedforward_layernorm_1' },
  expertsNorm: { gguf: 'pre_ffw_norm_2', folder: 'pre_feedforward_layernorm_2' },
  afterExpertsNorm: { gguf: 'post_ffw_norm_2', folder: 'post_feedforward_layernorm_2' },
  router: { gguf: 'ffn_gate_inp', folder: 'router.proj' },
  routerNorm: { gguf: 'ffn_gate_inp.scale', folder: 'router.scale' },
  expertScales: { gguf: 'ffn_down_exps.scale', folder: 'router.per_expert_scale' },
  expertsGateUp: { gguf: 'ffn_gate_up_exps.weight', folder: 'experts.gate_up_proj' },
  expertsDown: { gguf: 'ffn_down_exps.weight', folder: 'experts.down_proj' },

  // The first three give each layer's own embedding of a token, and the others add it in that layer.
  layerTable: { gguf: 'per_layer_token_embd', folder: 'model.embed_tokens_per_layer' },
  layerProjection: { gguf: 'per_layer_model_proj', folder: 'model.per_layer_model_projection' },
  layerProjectionNorm: { gguf: 'per_layer_proj_norm', folder: 'model.per_layer_projection_norm' },
  embeddingGate: { gguf: 'inp_gate', folder: 'per_layer_input_gate' },
  embeddingOutput: { gguf: 'proj', folder: 'per_layer_projection' },
  afterEmbeddingNorm: { gguf: 'post_norm', folder: 'post_per_layer_input_norm' },
};
type GemmaLayer = Layer<keyof typeof TENSORS>;

const SETTINGS = { chosenExperts: { gguf: 'expert_used_count', folder: 'top_k_experts' } };

const ADD_TO_HIDDEN = { input: 'update', output: 'hidden', add: true };

/** Gemma 4's text model: Gemma 3's layers, with embeddings of their own, shared KV caches, and sometimes experts. */
export const gemma4: Architecture = async (checkpoint) => {
  refuseVariants(checkpoint);
  const model = new Transformer(checkpoint, { tensors: TENSORS, settings: SETTINGS, hasExperts: true });
  const { layers: count, hidden } = model.shape;
  const window = slidingWindow(model, 512);
  const layers = model.layers();
  // The last layer sees every position, whatever the settings say.
  const isLocal = (layer: GemmaLayer): boolean => layer.index < count - 1 && isSlidingLayer(layer, 6);

  // The last layers have no keys and values of their own, and read those of the last earlier layer of their kind.
  const keeping = layers.slice(0, count - checkpoint.index('attention.shared_kv_layers', 'num_kv_shared_layers', 0));
  function cacheOwner(layer: GemmaLayer): GemmaLayer {
    const owner = keeping.findLast((other) => other.index <= layer.index && isLocal(other) === isLocal(layer));
    if (!owner) throw invalidModel(checkpoint.path, `has no keys for layer ${layer.index} to share`);
    return owner;
  }

  const hasLayerEmbeddings = model.outside.has('layerTable');
  const block = (layer: GemmaLayer): Operations => [
    layer.norm('attentionNorm'),
    ...sharedAttention(layer, cacheOwner(layer).index, isLocal(layer) ? { table: 1, window } : { table: 0 }),
    layer.norm('afterAttentionNorm', ADD_TO_HIDDEN),
    layer.norm('feedForwardNorm'),
    ...feedForward(layer, { activation: 'gelu', width: layer.rowsOf('up'), output: 'update' }),
    ...(layer.has('router') ? addExperts(layer) : []),
    layer.norm('afterFeedForwardNorm', ADD_TO_HIDDEN),
    ...(hasLayerEmbeddings ? addLayerEmbedding(layer) : []),
    ...(layer.has('layerScale') ? [layer.scale({ weight: layer.vector('layerScale', 1) })] : []),
  ];

  const [global, local] = [layers[count - 1], layers.find(isLocal) ?? layers[0]];
  const ropes = await globalAndLocalRopes(checkpoint, {
    global: { headSize: global.rowsOf('queryNorm'), base: 1e6, turningShare: 0.25 },
    local: { headSize: local.rowsOf('queryNorm'), base: 1e4 },
  });
  const capKey = checkpoint.key('final_logit_softcapping', 'final_logit_softcapping');
  return model.blueprint(block, {
    ropeTables: ropes,
    embedScale: Math.sqrt(hidden),
    afterEmbedding: hasLayerEmbeddings ? layerEmbeddings(model.outside) : [],
    logits: checkpoint.settings.get(capKey) ? { cap: checkpoint.settings.positive(capKey) } : undefined,
  });
};

/** The two kinds of layer differ in the size and number of their heads, so each has buffers of its own. */
function sharedAttention(
  layer: GemmaLayer,
  owner: number,
  { table, window }: { table: number; window?: number },
): Operations {
  const { heads, hidden, epsilon } = layer.shape;
  const headSize = layer.rowsOf('queryNorm');
  const [query, key, value, attended] = ['query', 'key', 'value', 'attended'].map((name) => `${name}${table}`);
  const normAndRotate = (role: 'queryNorm' | 'keyNorm', buffer: string): Operations => [
    layer.norm(role, { input: buffer, output: buffer, size: headSize }),
    { op: 'rope', buffer, table, headSize, pairs: 'halves' },
  ];
  const queries = layer.linear('query', heads * headSize, hidden, query);
  const attend = {
    op: 'attention',
    query,
    output: attended,
    headSize,
    scale: 1,
    window,
    cache: `layer${owner}`,
  } as const;
  const merge = layer.merge('attentionOutput', attended, heads * headSize, 'update');

  if (owner !== layer.index) {
    // Some files keep the matrices that such a layer was made with.
    for (const role of ['key', 'value', 'keyNorm'] as const) layer.ignore(role);
    return [
      { op: 'matmul', input: 'normed', products: [queries] },
      ...normAndRotate('queryNorm', query),
      attend,
      merge,
    ];
  }
  const width = layer.rowsOf('key');
  const values = layer.has('value') ? [layer.linear('value', width, hidden, value)] : [];
  return [
    { op: 'matmul', input: 'normed', products: [queries, layer.linear('key', width, hidden, key), ...values] },
    // Without a matrix of their own, the values are the keys as they are before their norm.
    { op: 'norm', kind: 'rms', input: values.length > 0 ? value : key, output: value, size: headSize, epsilon },
    ...normAndRotate('queryNorm', query),
    ...normAndRotate('keyNorm', key),
    { ...attend, key, value },
    merge,
  ];
}

/** The experts run beside the dense part, whose result is in `update`, and each has norms of its own. */
function addExperts(layer: GemmaLayer): Operations {
  const { hidden, epsilon } = layer.shape;
  const scales = layer.vector('expertScales', expertCount(layer));
  return [
    layer.norm('afterDenseNorm', { input: 'update', output: 'update' }),
    { op: 'norm', kind: 'rms', input: 'hidden', output: 'normed', weight: layer.vector('routerNorm', hidden), epsilon },
    { op: 'scale', input: 'normed', output: 'normed', factor: 1 / Math.sqrt(hidden) },
    ...router(layer, { over: 'chosen' }),
    layer.norm('expertsNorm'),
    ...chosenExperts(layer, { activation: 'gelu', scales, output: 'fromExperts' }),
    layer.norm('afterExpertsNorm', { input: 'fromExperts', output: 'update', add: true }),
  ];
}

/** Writes every layer's embedding, end to end: a projection of the token's embedding, and its row of a second table. */
function layerEmbeddings(outside: GemmaLayer): Operations {
  const { layers, hidden } = outside.shape;
  const size = outside.rowsOf('layerProjectionNorm');
  const table = outside.weight('layerTable', undefined, layers * size);
  const all = { input: 'layerEmbeddings', output: 'layerEmbeddings' };
  return [
    { op: 'matmul', input: 'hidden', products: [outside.linear('layerProjection', layers * size, hidden, all.output)] },
    { op: 'scale', ...all, factor: 1 / Math.sqrt(hidden) },
    outside.norm('layerProjectionNorm', { ...all, size }),
    { op: 'embed', table, by: 'token', scale: Math.sqrt(size), output: all.output, add: true },
    { op: 'scale', ...all, factor: Math.SQRT1_2 },
  ];
}

function addLayerEmbedding(layer: GemmaLayer): Operations {
  const size = layer.rowsOf('embeddingGate');
  const gate = layer.linear('embeddingGate', size, layer.shape.hidden, 'embeddingGate');
  return [
    { op: 'matmul', input: 'hidden', products: [gate] },
    { op: 'narrow', input: 'layerEmbeddings', first: layer.index * size, count: size, output: 'layerEmbedding' },
    { op: 'gate', input: 'layerEmbedding', gate: 'embeddingGate', activation: 'gelu', output: 'layerEmbedding' },
    layer.merge('embeddingOutput', 'layerEmbedding', size, 'update'),
    layer.norm('afterEmbeddingNorm', ADD_TO_HIDDEN),
  ];
}

function refuseVariants(checkpoint: Checkpoint): void {
  const { settings } = checkpoint;
  settings.allowOnly('hidden_activation', 'gelu_pytorch_tanh');
  // Only the tokens of an image see later ones.
  settings.allowOnly('use_bidirectional_attention', 'vision', false);
  settings.allowOnly(checkpoint.key('attn_logit_softcapping', 'attn_logit_softcapping'), 0);
  // A layer's sizes come from its tensors, and any other setting of its own would be missed.
  const byLayer = settings.section('per_layer_config');
  for (const index of Object.keys(byLayer.values)) {
    const own = byLayer.section(index);
    for (const key of Object.keys(own.values))
      if (!['head_dim', 'num_key_value_heads'].includes(key)) own.allowOnly(key);
  }
}
