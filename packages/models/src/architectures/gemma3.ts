import {
  attention,
  feedForward,
  globalAndLocalRopes,
  isSlidingLayer,
  slidingWindow,
  Transformer,
  type Architecture,
  type Checkpoint,
  type Layer,
  type Operations,
  type Shape,
} from '../kit';

const TENSORS = {
  afterAttentionNorm: { gguf: 'post_attention_norm', folder: 'post_attention_layernorm' },
  feedForwardNorm: { gguf: 'ffn_norm', folder: 'pre_feedforward_layernorm' },
  afterFeedForwardNorm: { gguf: 'post_ffw_norm', folder: 'post_feedforward_layernorm' },
};

/** These are transformers' defaults, which the configs of the larger models rely on. */
const DEFAULTS = { hidden: 2304, layers: 26, heads: 8, keyHeads: 4, headSize: 256, contextLength: 131_072 };

/** Gemma 3's text model: a norm after each part of a layer as well as before, and a window in most layers. */
export const gemma3: Architecture = async (checkpoint) => {
  refuseVariants(checkpoint);
  const model = new Transformer(checkpoint, {
    tensors: TENSORS,
    defaults: DEFAULTS,
    centredNorms: true,
    activations: ['gelu_pytorch_tanh'],
  });
  const { hidden, headSize } = model.shape;
  const scale = 1 / Math.sqrt(scoreDivisor(checkpoint, model.shape));
  const localWindow = slidingWindow(model, checkpoint.pick(undefined, 4096));
  const addToHidden = { input: 'update', output: 'hidden', add: true };

  function block(layer: Layer<keyof typeof TENSORS>): Operations {
    const isLocal = localWindow !== undefined && isSlidingLayer(layer, 6);
    const window = isLocal ? localWindow : undefined;
    const rope = { table: isLocal ? 1 : 0, pairs: 'halves' } as const;
    return [
      layer.norm('attentionNorm'),
      ...attention(layer, { headNorms: true, rope, scale, window, output: 'update' }),
      layer.norm('afterAttentionNorm', addToHidden),
      layer.norm('feedForwardNorm'),
      ...feedForward(layer, { activation: 'gelu', output: 'update' }),
      layer.norm('afterFeedForwardNorm', addToHidden),
    ];
  }
  const ropeTables = await globalAndLocalRopes(checkpoint, {
    global: { headSize, base: 1e6 },
    local: { headSize, base: 1e4 },
  });
  return model.blueprint(block, { ropeTables, embedScale: Math.sqrt(hidden) });
};

/** Refuses the settings of the other Gemmas. */
function refuseVariants(checkpoint: Checkpoint): void {
  const { settings } = checkpoint;
  settings.allowOnly('hidden_activation', 'gelu_pytorch_tanh');
  settings.allowOnly('use_bidirectional_attention', false);
  for (const key of ['attn_logit_softcapping', 'final_logit_softcapping'])
    settings.allowOnly(checkpoint.key(key, key), 0);
}

/**
 * Attention scores are divided by the root of this number, which a GGUF file lacks. It is the head size, except in the
 * 27B model. Like llama.cpp, we know that model by its 62 layers.
 */
function scoreDivisor(checkpoint: Checkpoint, { layers, hidden, heads, headSize }: Shape): number {
  const assumedForGguf = layers === 62 ? hidden / heads : headSize;
  return checkpoint.settings.positive('query_pre_attn_scalar', checkpoint.pick(assumedForGguf, 256));
}
