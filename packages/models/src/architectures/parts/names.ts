// What Llama and its relatives call their tensors and settings. The mathematics asks for each by its role.

/** What each kind of file calls one tensor or setting. */
export interface Names {
  /** Its name in a GGUF file. For a setting, leave out the architecture that GGUF puts in front. */
  readonly gguf: string;
  /** Its name in a Hugging Face folder: in the safetensors files, or in config.json. */
  readonly folder: string;
}

/** The names of each role. */
export type NameTable<Role extends string = string> = Readonly<Record<Role, Names>>;

const TENSORS = {
  tokenTable: { gguf: 'token_embd', folder: 'model.embed_tokens' },
  finalNorm: { gguf: 'output_norm', folder: 'model.norm' },
  output: { gguf: 'output', folder: 'lm_head' },
  // The names of a layer's tensors begin with this, and go on with one of those below.
  layer: { gguf: 'blk.{n}.', folder: 'model.layers.{n}.' },

  attentionNorm: { gguf: 'attn_norm', folder: 'input_layernorm' },
  query: { gguf: 'attn_q', folder: 'self_attn.q_proj' },
  key: { gguf: 'attn_k', folder: 'self_attn.k_proj' },
  value: { gguf: 'attn_v', folder: 'self_attn.v_proj' },
  queryKeyValue: { gguf: 'attn_qkv', folder: 'self_attn.qkv_proj' },
  queryNorm: { gguf: 'attn_q_norm', folder: 'self_attn.q_norm' },
  keyNorm: { gguf: 'attn_k_norm', folder: 'self_attn.k_norm' },
  attentionOutput: { gguf: 'attn_output', folder: 'self_attn.o_proj' },
  sinks: { gguf: 'attn_sinks.weight', folder: 'self_attn.sinks' },

  queryDown: { gguf: 'attn_q_a', folder: 'self_attn.q_a_proj' },
  queryDownNorm: { gguf: 'attn_q_a_norm', folder: 'self_attn.q_a_layernorm' },
  queryUp: { gguf: 'attn_q_b', folder: 'self_attn.q_b_proj' },
  latentDown: { gguf: 'attn_kv_a_mqa', folder: 'self_attn.kv_a_proj_with_mqa' },
  latentNorm: { gguf: 'attn_kv_a_norm', folder: 'self_attn.kv_a_layernorm' },
  latentUp: { gguf: 'attn_kv_b', folder: 'self_attn.kv_b_proj' },
  // llama.cpp's converter cuts that one in two.
  latentKeys: { gguf: 'attn_k_b', folder: '' },
  latentValues: { gguf: 'attn_v_b', folder: '' },

  indexQuery: { gguf: 'indexer.q_proj', folder: '' },
  indexKey: { gguf: 'indexer.k_proj', folder: '' },
  indexQueryKey: { gguf: '', folder: 'self_attn.indexer.index_qk_proj' },
  indexQueryNorm: { gguf: 'indexer.q_norm', folder: 'self_attn.indexer.q_layernorm' },
  indexKeyNorm: { gguf: 'indexer.k_norm', folder: 'self_attn.indexer.k_layernorm' },

  feedForwardNorm: { gguf: 'ffn_norm', folder: 'post_attention_layernorm' },
  gate: { gguf: 'ffn_gate', folder: 'mlp.gate_proj' },
  up: { gguf: 'ffn_up', folder: 'mlp.up_proj' },
  gateUp: { gguf: 'ffn_up', folder: 'mlp.gate_up_proj' },
  down: { gguf: 'ffn_down', folder: 'mlp.down_proj' },

  router: { gguf: 'ffn_gate_inp', folder: 'mlp.gate' },
  routerBias: { gguf: 'exp_probs_b.bias', folder: 'mlp.gate.e_score_correction_bias' },
  // Each of these has the matrices of all the experts. In a folder their names have no `.weight`.
  expertsGate: { gguf: 'ffn_gate_exps.weight', folder: 'mlp.experts.gate_proj' },
  expertsUp: { gguf: 'ffn_up_exps.weight', folder: 'mlp.experts.up_proj' },
  expertsGateUp: { gguf: 'ffn_gate_up_exps.weight', folder: 'mlp.experts.gate_up_proj' },
  expertsDown: { gguf: 'ffn_down_exps.weight', folder: 'mlp.experts.down_proj' },
  // Only a folder may have a matrix for each expert instead.
  oneExpertGate: { gguf: '', folder: 'mlp.experts.{n}.gate_proj' },
  oneExpertUp: { gguf: '', folder: 'mlp.experts.{n}.up_proj' },
  oneExpertDown: { gguf: '', folder: 'mlp.experts.{n}.down_proj' },

  sharedExpertGate: { gguf: 'ffn_gate_shexp', folder: 'mlp.shared_expert.gate_proj' },
  sharedExpertUp: { gguf: 'ffn_up_shexp', folder: 'mlp.shared_expert.up_proj' },
  sharedExpertGateUp: { gguf: 'ffn_gate_up_shexp', folder: 'mlp.shared_expert.gate_up_proj' },
  sharedExpertDown: { gguf: 'ffn_down_shexp', folder: 'mlp.shared_expert.down_proj' },
  sharedExpertScore: { gguf: 'ffn_gate_inp_shexp', folder: 'mlp.shared_expert_gate' },

  deltaQueryKeyValue: { gguf: 'attn_qkv', folder: 'linear_attn.in_proj_qkv' },
  deltaGate: { gguf: 'attn_gate', folder: 'linear_attn.in_proj_z' },
  deltaAlpha: { gguf: 'ssm_alpha', folder: 'linear_attn.in_proj_a' },
  deltaBeta: { gguf: 'ssm_beta', folder: 'linear_attn.in_proj_b' },
  deltaQueryKeyValueGate: { gguf: 'ssm_in', folder: 'linear_attn.in_proj_qkvz' },
  deltaBetaAlpha: { gguf: 'ssm_ba', folder: 'linear_attn.in_proj_ba' },
  // llama.cpp's converter may put two of the first four matrices one below the other.
  deltaStackedInputs: { gguf: 'attn_qkv_gate', folder: '' },
  deltaStackedGates: { gguf: 'ssm_beta_alpha', folder: '' },
  deltaConvolution: { gguf: 'ssm_conv1d', folder: 'linear_attn.conv1d' },
  deltaRate: { gguf: 'ssm_a', folder: 'linear_attn.A_log' },
  deltaBias: { gguf: 'ssm_dt.bias', folder: 'linear_attn.dt_bias' },
  deltaNorm: { gguf: 'ssm_norm', folder: 'linear_attn.norm' },
  deltaOutput: { gguf: 'ssm_out', folder: 'linear_attn.out_proj' },

  mambaInput: { gguf: 'ssm_in', folder: 'mamba.in_proj' },
  mambaConvolution: { gguf: 'ssm_conv1d', folder: 'mamba.conv1d' },
  mambaRate: { gguf: 'ssm_a', folder: 'mamba.A_log' },
  mambaBias: { gguf: 'ssm_dt.bias', folder: 'mamba.dt_bias' },
  mambaSkip: { gguf: 'ssm_d', folder: 'mamba.D' },
  mambaNorm: { gguf: 'ssm_norm.weight', folder: 'mamba.norm.weight' },
  mambaOutput: { gguf: 'ssm_out', folder: 'mamba.out_proj' },
};

const SETTINGS = {
  layers: { gguf: 'block_count', folder: 'num_hidden_layers' },
  hidden: { gguf: 'embedding_length', folder: 'hidden_size' },
  contextLength: { gguf: 'context_length', folder: 'max_position_embeddings' },
  epsilon: { gguf: 'attention.layer_norm_rms_epsilon', folder: 'rms_norm_eps' },

  heads: { gguf: 'attention.head_count', folder: 'num_attention_heads' },
  keyHeads: { gguf: 'attention.head_count_kv', folder: 'num_key_value_heads' },
  headSize: { gguf: 'attention.key_length', folder: 'head_dim' },
  isCausal: { gguf: 'attention.causal', folder: 'is_causal' },
  window: { gguf: 'attention.sliding_window', folder: 'sliding_window' },
  windowPeriod: { gguf: 'attention.sliding_window_pattern', folder: 'sliding_window_pattern' },
  layerKinds: { gguf: 'attention.sliding_window_pattern', folder: 'layer_types' },

  feedForwardSize: { gguf: 'feed_forward_length', folder: 'intermediate_size' },
  experts: { gguf: 'expert_count', folder: 'num_experts' },
  // Some configs give the number of experts under one of these names instead.
  localExperts: { gguf: 'expert_count', folder: 'num_local_experts' },
  routedExperts: { gguf: 'expert_count', folder: 'n_routed_experts' },
  chosenExperts: { gguf: 'expert_used_count', folder: 'num_experts_per_tok' },
  expertSize: { gguf: 'expert_feed_forward_length', folder: 'moe_intermediate_size' },
  sharedExpertSize: { gguf: 'expert_shared_feed_forward_length', folder: 'shared_expert_intermediate_size' },
  routerKind: { gguf: 'expert_gating_func', folder: 'scoring_func' },
  normalisesShares: { gguf: 'expert_weights_norm', folder: 'norm_topk_prob' },
  sharesScale: { gguf: 'expert_weights_scale', folder: 'routed_scaling_factor' },
  expertGroups: { gguf: 'expert_group_count', folder: 'n_group' },
  chosenGroups: { gguf: 'expert_group_used_count', folder: 'topk_group' },

  latentSize: { gguf: 'attention.kv_lora_rank', folder: 'kv_lora_rank' },

  indexHeads: { gguf: 'attention.indexer.head_count', folder: 'indexer_n_heads' },
  indexHeadSize: { gguf: 'attention.indexer.key_length', folder: 'indexer_head_dim' },
  indexBudget: { gguf: 'attention.indexer.top_k', folder: 'indexer_budget' },
  indexBlockSize: { gguf: 'attention.compress_ratios', folder: 'indexer_compress_ratio' },

  streams: { gguf: 'hyper_connection.count', folder: 'hc_count' },
  streamRank: { gguf: 'hyper_connection.low_rank', folder: 'hc_lowrank' },

  mambaHeads: { gguf: 'ssm.time_step_rank', folder: 'mamba_n_heads' },
  mambaGroups: { gguf: 'ssm.group_count', folder: 'mamba_n_groups' },
  mambaKeySize: { gguf: 'ssm.state_size', folder: 'mamba_d_state' },

  deltaKeyHeads: { gguf: 'ssm.group_count', folder: 'linear_num_key_heads' },
  deltaKeySize: { gguf: 'ssm.state_size', folder: 'linear_key_head_dim' },
  deltaValueHeads: { gguf: 'ssm.time_step_rank', folder: 'linear_num_value_heads' },
  // GGUF gives the width of all the value heads together.
  deltaValueSize: { gguf: 'ssm.inner_size', folder: 'linear_value_head_dim' },
  deltaTaps: { gguf: 'ssm.conv_kernel', folder: 'linear_conv_kernel_dim' },
};

/**
 * The usual names of tensors. A name leaves out the `.weight` or `.bias` that ends it in both kinds of file, and `{n}`
 * stands for the number of a layer or an expert.
 */
export const USUAL_TENSORS: NameTable<keyof typeof TENSORS> = TENSORS;

/** The usual names of settings. */
export const USUAL_SETTINGS: NameTable<keyof typeof SETTINGS> = SETTINGS;

/** The role of a tensor that the kit's parts ask for. */
export type TensorRole = keyof typeof USUAL_TENSORS;

/** The role of a setting that the kit's parts ask for. */
export type SettingRole = keyof typeof USUAL_SETTINGS;

/** A name with a number in place of its `{n}`. */
export function numbered(name: string, index: number): string {
  return name.replace('{n}', String(index));
}
