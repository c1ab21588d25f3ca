import {
  attention,
  chosenExperts,
  countedHeadLayers,
  feedForward,
  mamba,
  router,
  sigmoidRouting,
  slidingWindow,
  Transformer,
  type Architecture,
  type Layer,
  type Operations,
} from '../kit';

const TENSORS = {
  tokenTable: { gguf: 'token_embd', folder: 'backbone.embeddings' },
  finalNorm: { gguf: 'output_norm', folder: 'backbone.norm_f' },
  layer: { gguf: 'blk.{n}.', folder: 'backbone.layers.{n}.' },
  norm: { gguf: 'attn_norm', folder: 'norm' },

  query: { gguf: 'attn_q', folder: 'mixer.q_proj' },
  key: { gguf: 'attn_k', folder: 'mixer.k_proj' },
  value: { gguf: 'attn_v', folder: 'mixer.v_proj' },
  attentionOutput: { gguf: 'attn_output', folder: 'mixer.o_proj' },

  mambaInput: { gguf: 'ssm_in', folder: 'mixer.in_proj' },
  mambaConvolution: { gguf: 'ssm_conv1d', folder: 'mixer.conv1d' },
  mambaRate: { gguf: 'ssm_a', folder: 'mixer.A_log' },
  mambaBias: { gguf: 'ssm_dt.bias', folder: 'mixer.dt_bias' },
  mambaSkip: { gguf: 'ssm_d', folder: 'mixer.D' },
  mambaNorm: { gguf: 'ssm_norm.weight', folder: 'mixer.norm.weight' },
  mambaOutput: { gguf: 'ssm_out', folder: 'mixer.out_proj' },

  up: { gguf: 'ffn_up', folder: 'mixer.up_proj' },
  down: { gguf: 'ffn_down', folder: 'mixer.down_proj' },
  router: { gguf: 'ffn_gate_inp', folder: 'mixer.gate' },
  routerBias: { gguf: 'exp_probs_b.bias', folder: 'mixer.gate.e_score_correction_bias' },
  oneExpertUp: { gguf: '', folder: 'mixer.experts.{n}.up_proj' },
  oneExpertDown: { gguf: '', folder: 'mixer.experts.{n}.down_proj' },
  sharedExpertUp: { gguf: 'ffn_up_shexp', folder: 'mixer.shared_experts.up_proj' },
  sharedExpertDown: { gguf: 'ffn_down_shexp', folder: 'mixer.shared_experts.down_proj' },
  // In the larger models, the experts work on a narrower row.
  beforeExperts: { gguf: 'ffn_latent_down', folder: 'mixer.fc1_latent_proj' },
  afterExperts: { gguf: 'ffn_latent_up', folder: 'mixer.fc2_latent_proj' },
};
type NemotronLayer = Layer<keyof typeof TENSORS>;

const SETTINGS = {
  epsilon: { gguf: 'attention.layer_norm_rms_epsilon', folder: 'layer_norm_epsilon' },
  mambaHeads: { gguf: 'ssm.time_step_rank', folder: 'mamba_num_heads' },
  mambaGroups: { gguf: 'ssm.group_count', folder: 'n_groups' },
  mambaKeySize: { gguf: 'ssm.state_size', folder: 'ssm_state_size' },
};

const UNGATED = { activation: 'reluSquared', gated: false } as const;

/** Nemotron-H and Nemotron 3: each layer is one part alone, which is mostly Mamba-2. Its attention has no rope. */
export const nemotronH: Architecture = (checkpoint) => {
  const { settings } = checkpoint;
  settings.allowOnly('mlp_hidden_act', 'relu2');
  const kinds = settings.get('layers_block_type');
  const headLayers = countedHeadLayers(checkpoint);
  const model = new Transformer(checkpoint, {
    tensors: TENSORS,
    settings: SETTINGS,
    defaults: {
      layers: Array.isArray(kinds) ? kinds.length : undefined,
      headSize: settings.count('attention_head_dim', 128),
      // Newer GGUF files have it under the key of a layer norm.
      epsilon: settings.positive(`${checkpoint.architecture}.attention.layer_norm_epsilon`, 1e-5),
    },
    hasExperts: true,
    headLayers,
  });
  if (slidingWindow(model) !== undefined) model.settings.allowOnly('window');
  // The prediction head stays on disk.
  checkpoint.ignore(/^mtp\./);
  if (headLayers > 0) model.layer(model.shape.layers).ignore();
  return model.blueprint((layer) => [layer.norm('norm'), ...mixer(layer)], { ropeTables: [] });
};

function mixer(layer: NemotronLayer): Operations {
  if (layer.has('mambaRate')) return mamba(layer);
  if (layer.has('query')) return attention(layer, { rope: false });
  if (!layer.has('router')) return feedForward(layer, { ...UNGATED, width: layer.rowsOf('up') });
  return [
    ...router(layer, sigmoidRouting(layer)),
    ...routed(layer),
    ...feedForward(layer, { ...UNGATED, shared: true }),
  ];
}

function routed(layer: NemotronLayer): Operations {
  if (!layer.has('beforeExperts')) return chosenExperts(layer, UNGATED);
  const width = layer.rowsOf('beforeExperts');
  return [
    { op: 'matmul', input: 'normed', products: [layer.linear('beforeExperts', width, layer.shape.hidden, 'narrow')] },
    ...chosenExperts(layer, { ...UNGATED, input: { buffer: 'narrow', width }, output: 'narrow' }),
    layer.merge('afterExperts', 'narrow', width),
  ];
}
