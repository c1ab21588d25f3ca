import {
  attention,
  chosenExperts,
  countedHeadLayers,
  feedForward,
  latentAttention,
  readRope,
  router,
  sigmoidRouting,
  Transformer,
  unsupportedModel,
  type Architecture,
  type Checkpoint,
  type Family,
  type Layer,
  type Operations,
  type RoutingDefaults,
} from '../kit';

const TENSORS = {
  sharedExpertGate: { gguf: 'ffn_gate_shexp', folder: 'mlp.shared_experts.gate_proj' },
  sharedExpertUp: { gguf: 'ffn_up_shexp', folder: 'mlp.shared_experts.up_proj' },
  sharedExpertDown: { gguf: 'ffn_down_shexp', folder: 'mlp.shared_experts.down_proj' },
};

/** transformers' defaults, by `model_type`. */
const ROUTING = new Map<string, RoutingDefaults>([
  ['deepseek_v3', { groups: 8, chosenGroups: 4, scale: 2.5 }],
  ['glm4_moe_lite', { scale: 1.8 }],
]);

/** DeepSeek V3 and R1, Kimi K2 and GLM-4.7-Flash: latent attention, and experts in all but the first layers. */
export const deepseek3: Architecture = async (checkpoint) => {
  const model = withoutPredictionHead(checkpoint, { tensors: TENSORS });
  const rope = await readRope(checkpoint, checkpoint.count('rope.dimension_count', 'qk_rope_head_dim'));
  checkpoint.settings.allowOnly(`${checkpoint.architecture}.attention.temperature_scale`, 0);
  return model.blueprint((layer) => layer.preNorm(latentAttention(layer, rope), mixChannels(layer)), {
    ropeTables: [rope],
  });
};

/** GLM-4.5, GLM-4.6 and GLM-4.7: the same experts, with the usual attention and half of each head rotated. */
export const glm4moe: Architecture = (checkpoint) => {
  const feedForwardNorm = { gguf: 'post_attention_norm', folder: 'post_attention_layernorm' };
  const model = withoutPredictionHead(checkpoint, {
    tensors: { ...TENSORS, feedForwardNorm },
    defaults: { keyHeads: 8, epsilon: 1e-5 },
  });
  return model.blueprint(
    (layer) => layer.preNorm(attention(layer, { headNorms: layer.has('queryNorm') }), mixChannels(layer)),
    { rope: { share: 0.5 } },
  );
};

function mixChannels(layer: Layer): Operations {
  const { path, architecture } = layer.checkpoint;
  if (!layer.has('router')) return feedForward(layer);
  // DeepSeek V2 has the same name in GGUF, and a softmax, which its older files do not mention.
  if (!layer.has('routerBias'))
    throw unsupportedModel(path, "DeepSeek V2's router", 'use DeepSeek V3 or a later model');
  return [
    ...router(layer, sigmoidRouting(layer, ROUTING.get(architecture))),
    ...chosenExperts(layer),
    ...(layer.has('sharedExpertDown') ? feedForward(layer, { shared: true }) : []),
  ];
}

/** The layers of the prediction head come after the model's own, and stay on disk. */
function withoutPredictionHead(checkpoint: Checkpoint, family: Family): Transformer {
  const model = new Transformer(checkpoint, { ...family, hasExperts: true, headLayers: countedHeadLayers(checkpoint) });
  if (checkpoint.kind === 'folder' || countedHeadLayers(checkpoint) > 0) model.layer(model.shape.layers).ignore();
  return model;
}
