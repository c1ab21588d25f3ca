import {
  attention,
  feedForward,
  globalAndLocalRopes,
  isSlidingLayer,
  slidingWindow,
  Transformer,
  type Architecture,
  type Layer,
  type Operations,
} from '../kit';

const TENSORS = {
  afterAttentionNorm: { gguf: 'post_attention_norm', folder: 'post_attention_layernorm' },
  afterFeedForwardNorm: { gguf: 'post_ffw_norm', folder: 'post_feedforward_layernorm' },
};

/** OLMo 3: a norm after each part of a layer and none before, a window in most layers, and YaRN only in the others. */
export const olmo3: Architecture = async (checkpoint) => {
  const model = new Transformer(checkpoint, { tensors: TENSORS, defaults: { epsilon: 1e-5 } });
  const { hidden, heads, keyHeads, headSize } = model.shape;
  // OLMo 2 is the same model without a window, and GGUF files give both its name.
  const isOlmo2 = checkpoint.architecture === 'olmo2';
  const localWindow = slidingWindow(model, isOlmo2 ? undefined : 4096);
  const usualBase = isOlmo2 ? 10_000 : 500_000;
  const addToHidden = { input: 'update', output: 'hidden', add: true };

  function block(layer: Layer<keyof typeof TENSORS>): Operations {
    const isLocal = localWindow !== undefined && isSlidingLayer(layer, 4);
    const mixTokens = attention(layer, {
      input: { buffer: 'hidden', width: hidden },
      // Each of these norms spans all the heads.
      afterProjections: [
        layer.norm('queryNorm', { input: 'query', output: 'query', size: heads * headSize }),
        layer.norm('keyNorm', { input: 'key', output: 'key', size: keyHeads * headSize }),
      ],
      rope: { table: isLocal ? 1 : 0, pairs: 'halves' },
      window: isLocal ? localWindow : undefined,
      output: 'update',
    });
    return [
      ...mixTokens,
      layer.norm('afterAttentionNorm', addToHidden),
      ...feedForward(layer, { input: 'hidden', output: 'update' }),
      layer.norm('afterFeedForwardNorm', addToHidden),
    ];
  }
  const ropeTables = await globalAndLocalRopes(checkpoint, { global: { headSize, base: usualBase } });
  return model.blueprint(block, { ropeTables });
};
