// The shapes of the models that make-shapes.ts fills with random weights.
import type { WeightFormat } from '@tokenstep/models';
import { seededRandom } from '../packages/core/src/testing/random';

/** By name, without a `.weight`. A vector is all ones, and a matrix is random. */
export type Shapes = Record<string, number[]>;

export interface Design {
  /** The tiny model whose settings it starts from. */
  readonly tiny: string;
  readonly vocabulary: number;
  readonly hidden: number;
  readonly layers: number;
  readonly settings: Record<string, number | number[]>;
  /** The tensors outside the layers, besides the token table. Default: the last norm. */
  readonly outside?: Shapes;
  /** Its matrices' format, if not Q4_K. */
  formatOf?(name: string): WeightFormat;
  /** The values of a float32 tensor, where the usual ones would not do. They repeat to fill it. */
  valuesOf?(name: string): Float32Array | undefined;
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

const norms = (width: number, ...names: string[]): Shapes => Object.fromEntries(names.map((name) => [name, [width]]));

/** @param suffix - `_shexp` for a shared expert, or `_exps` with their number. */
const feedForward = (hidden: number, width: number, suffix = '', ...experts: number[]): Shapes => ({
  [`ffn_gate${suffix}`]: [...experts, width, hidden],
  [`ffn_up${suffix}`]: [...experts, width, hidden],
  [`ffn_down${suffix}`]: [...experts, hidden, width],
});

const routed = (hidden: number, width: number, experts: number): Shapes => ({
  ffn_gate_inp: [experts, hidden],
  ...feedForward(hidden, width, '_exps', experts),
});

const mamba = (hidden: number, heads: number, groups: number): Shapes => ({
  ssm_in: [129 * heads + 256 * groups, hidden],
  ssm_conv1d: [64 * heads + 256 * groups, 4],
  'ssm_conv1d.bias': [64 * heads + 256 * groups],
  'ssm_dt.bias': [heads],
  ssm_a: [heads, 1],
  ssm_d: [heads, 1],
  ssm_norm: [groups, (64 * heads) / groups],
  ssm_out: [hidden, 64 * heads],
});

const mambaSettings = (heads: number, groups: number): Record<string, number> => ({
  'ssm.state_size': 128,
  'ssm.group_count': groups,
  'ssm.inner_size': 64 * heads,
  'ssm.time_step_rank': heads,
});

const expertSettings = (chosen: number, experts: number, width: number): Record<string, number> => ({
  expert_used_count: chosen,
  expert_count: experts,
  expert_feed_forward_length: width,
});

const without = (name: string, shapes: Shapes): Shapes =>
  Object.fromEntries(Object.entries(shapes).filter(([key]) => !key.startsWith(name)));

/** Three DeltaNet layers to one of attention, as in a small Qwen3.5. */
export const HYBRID: Design = {
  tiny: 'qwen35',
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
    ...norms(1024, 'attn_norm', 'post_attention_norm'),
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
  'ssm_dt.bias': [16],
  ssm_norm: [128],
  ssm_out: [1024, 2048],
};

/** Four layers that each choose 8 of 128 experts, as those of Qwen3-30B-A3B do. */
export const EXPERTS: Design = {
  tiny: 'qwen3moe',
  vocabulary: 12_800,
  hidden: 2048,
  layers: 4,
  settings: { ...headSettings(32, 4, 128), ...expertSettings(8, 128, 768) },
  layer: () => ({
    ...attention(2048, 4096, 512),
    attn_q_norm: [128],
    attn_k_norm: [128],
    ...norms(2048, 'attn_norm', 'ffn_norm'),
    ...routed(2048, 768, 128),
  }),
};

/**
 * The same in 21 layers, with routers that favour some experts. The layers add little to a token's own row, which
 * random weights would otherwise drown, so that each token chooses its own experts.
 */
export const SKEWED_EXPERTS: Design = {
  ...EXPERTS,
  layers: 21,
  formatOf: (name) => (name === 'token_embd' ? 'f16' : 'q4_k'),
  valuesOf(name) {
    if (name === 'attn_norm' || name === 'ffn_norm') return Float32Array.of(0.002);
    if (name !== 'ffn_gate_inp') return undefined;
    const random = seededRandom(1);
    // An expert with a longer row is among the best more often.
    return Float32Array.from({ length: 128 * 2048 }, (_, at) => (random(2001) / 1000 - 1) / (1 + (at >> 11) / 48));
  },
};

/** Four layers like Llama 3.2 1B's. */
export const DENSE: Design = {
  tiny: 'llama',
  vocabulary: 32_000,
  hidden: 2048,
  layers: 4,
  settings: { ...headSettings(32, 8, 64), feed_forward_length: 8192, 'rope.dimension_count': 64 },
  layer: () => ({ ...attention(2048, 2048, 512), ...norms(2048, 'attn_norm', 'ffn_norm'), ...feedForward(2048, 8192) }),
};

/** A whole model of the Llama family, with an output matrix of its own. */
export interface LlamaSizes {
  readonly vocabulary: number;
  readonly layers: number;
  readonly hidden: number;
  readonly width: number;
  readonly heads: number;
  readonly keyHeads: number;
}

export function wholeLlama({ vocabulary, layers, hidden, width, heads, keyHeads }: LlamaSizes): Design {
  const size = hidden / heads;
  return {
    tiny: 'llama',
    vocabulary,
    hidden,
    layers,
    settings: { ...headSettings(heads, keyHeads, size), feed_forward_length: width, 'rope.dimension_count': size },
    outside: { output_norm: [hidden], output: [vocabulary, hidden] },
    layer: () => ({
      ...attention(hidden, hidden, keyHeads * size),
      ...norms(hidden, 'attn_norm', 'ffn_norm'),
      ...feedForward(hidden, width),
    }),
  };
}

const GEMMA_NORMS = ['attn_norm', 'post_attention_norm', 'ffn_norm', 'post_ffw_norm'];
const GEMMA_SETTINGS = {
  'attention.key_length_swa': 256,
  'attention.value_length_swa': 256,
  'rope.dimension_count': 512,
  'rope.dimension_count_swa': 256,
};

/** A few layers of a published model of each family, in its proportions, with a vocabulary that is cut down as much. */
export const FAMILIES: Record<string, Design> = {
  'Gemma-4-E2B': {
    tiny: 'gemma4',
    vocabulary: 75_008,
    hidden: 1536,
    layers: 10,
    settings: {
      ...headSettings(8, 1, 512),
      ...GEMMA_SETTINGS,
      feed_forward_length: [6144, 6144, 6144, 6144, 6144, 12_288, 12_288, 12_288, 12_288, 12_288],
      embedding_length_per_layer_input: 256,
      'attention.sliding_window': 512,
      'attention.sliding_window_pattern': [1, 1, 1, 1, 0, 1, 1, 1, 1, 0],
      'attention.shared_kv_layers': 5,
    },
    outside: {
      output_norm: [1536],
      rope_freqs: [256],
      per_layer_token_embd: [75_008, 2560],
      per_layer_model_proj: [2560, 1536],
      per_layer_proj_norm: [256],
    },
    layer(index) {
      const size = index % 5 === 4 ? 512 : 256;
      return {
        ...norms(1536, ...GEMMA_NORMS, 'post_norm'),
        ...attention(1536, 8 * size, size),
        ...norms(size, 'attn_q_norm', 'attn_k_norm'),
        ...feedForward(1536, index < 5 ? 6144 : 12_288),
        inp_gate: [256, 1536],
        proj: [1536, 256],
        layer_output_scale: [1],
      };
    },
  },
  'Gemma-4-26B-A4B': {
    tiny: 'gemma4moe',
    vocabulary: 26_240,
    hidden: 2816,
    layers: 3,
    settings: {
      ...headSettings(16, 8, 512),
      ...GEMMA_SETTINGS,
      ...expertSettings(8, 128, 704),
      feed_forward_length: 2112,
      'attention.head_count_kv': [8, 8, 2],
      'attention.sliding_window': 1024,
      'attention.sliding_window_pattern': [1, 1, 0],
    },
    outside: { output_norm: [2816], rope_freqs: [256] },
    layer: (index) => ({
      ...norms(2816, ...GEMMA_NORMS, 'post_ffw_norm_1', 'post_ffw_norm_2', 'pre_ffw_norm_2', 'ffn_gate_inp.scale'),
      ...(index < 2 ? attention(2816, 4096, 2048) : without('attn_v', attention(2816, 8192, 1024))),
      ...norms(index < 2 ? 256 : 512, 'attn_q_norm', 'attn_k_norm'),
      ...feedForward(2816, 2112),
      ffn_gate_inp: [128, 2816],
      ffn_gate_up_exps: [128, 1408, 2816],
      ffn_down_exps: [128, 2816, 704],
      'ffn_down_exps.scale': [128],
      layer_output_scale: [1],
    }),
  },
  'gpt-oss-20b': {
    tiny: 'gptoss',
    vocabulary: 16_768,
    hidden: 2880,
    layers: 2,
    settings: {
      ...headSettings(64, 8, 64),
      ...expertSettings(4, 32, 2880),
      feed_forward_length: 2880,
      'attention.sliding_window': 128,
    },
    outside: { output_norm: [2880], output: [16_768, 2880] },
    formatOf: (name) => (name.endsWith('_exps') ? 'mxfp4' : 'q8_0'),
    layer: () => ({
      ...norms(2880, 'attn_norm', 'post_attention_norm', 'attn_output.bias'),
      ...attention(2880, 4096, 512),
      ...norms(512, 'attn_k.bias', 'attn_v.bias'),
      'attn_q.bias': [4096],
      attn_sinks: [64],
      ...routed(2880, 2880, 32),
      'ffn_gate_inp.bias': [32],
      ...Object.fromEntries(['gate', 'up', 'down'].map((matrix) => [`ffn_${matrix}_exps.bias`, [32, 2880]])),
    }),
  },
  'Ministral-3-3B': {
    tiny: 'ministral3',
    vocabulary: 15_104,
    hidden: 3072,
    layers: 3,
    settings: { ...headSettings(32, 8, 128), feed_forward_length: 9216, 'rope.dimension_count': 128 },
    layer: () => ({
      ...norms(3072, 'attn_norm', 'ffn_norm'),
      ...attention(3072, 4096, 1024),
      ...feedForward(3072, 9216),
    }),
  },
  'OLMo-3-7B': {
    tiny: 'olmo3',
    vocabulary: 6272,
    hidden: 4096,
    layers: 2,
    settings: { ...headSettings(32, 32, 128), feed_forward_length: 11_008, 'attention.sliding_window': 4096 },
    outside: { output_norm: [4096], output: [6272, 4096] },
    layer: () => ({
      ...norms(4096, 'attn_q_norm', 'attn_k_norm', 'post_attention_norm', 'post_ffw_norm'),
      ...attention(4096, 4096, 4096),
      ...feedForward(4096, 11_008),
    }),
  },
  'Granite-4-Micro': {
    tiny: 'granite',
    vocabulary: 10_048,
    hidden: 2560,
    layers: 4,
    settings: { ...headSettings(40, 8, 64), feed_forward_length: 8192, 'rope.dimension_count': 64 },
    layer: () => ({
      ...norms(2560, 'attn_norm', 'ffn_norm'),
      ...attention(2560, 2560, 512),
      ...feedForward(2560, 8192),
    }),
  },
  'Granite-4-H-Tiny': {
    tiny: 'granitehybrid',
    vocabulary: 25_088,
    hidden: 1536,
    layers: 10,
    settings: {
      ...headSettings(12, 4, 128),
      ...mambaSettings(48, 1),
      ...expertSettings(6, 64, 512),
      feed_forward_length: 512,
      expert_shared_feed_forward_length: 1024,
      'attention.head_count_kv': [0, 0, 0, 0, 0, 4, 0, 0, 0, 0],
      'rope.dimension_count': 128,
    },
    layer: (index) => ({
      ...norms(1536, 'attn_norm', 'ffn_norm'),
      ...(index === 5 ? attention(1536, 1536, 512) : mamba(1536, 48, 1)),
      ...routed(1536, 512, 64),
      ...feedForward(1536, 1024, '_shexp'),
    }),
  },
  'LFM2-1.2B': {
    tiny: 'lfm2',
    vocabulary: 24_576,
    hidden: 2048,
    layers: 6,
    settings: { ...headSettings(32, 8, 64), feed_forward_length: 8192, 'attention.head_count_kv': [0, 0, 8, 0, 0, 8] },
    outside: { token_embd_norm: [2048] },
    layer: (index) => ({
      ...norms(2048, 'attn_norm', 'ffn_norm'),
      ...(index % 3 === 2
        ? { ...attention(2048, 2048, 512), ...norms(64, 'attn_q_norm', 'attn_k_norm') }
        : { 'shortconv.conv': [2048, 3], 'shortconv.in_proj': [6144, 2048], 'shortconv.out_proj': [2048, 2048] }),
      ...feedForward(2048, 8192),
    }),
  },
  'GLM-4.7-Flash': {
    tiny: 'deepseek3',
    vocabulary: 13_184,
    hidden: 2048,
    layers: 4,
    settings: {
      ...headSettings(20, 1, 576),
      ...expertSettings(4, 64, 1536),
      feed_forward_length: 10_240,
      expert_group_count: 1,
      expert_group_used_count: 1,
      expert_gating_func: 2,
      'attention.value_length': 512,
      'attention.key_length_mla': 256,
      'attention.value_length_mla': 256,
      'attention.q_lora_rank': 768,
      'attention.kv_lora_rank': 512,
      'rope.dimension_count': 64,
    },
    layer: (index) => ({
      ...norms(2048, 'attn_norm', 'ffn_norm'),
      attn_q_a: [768, 2048],
      attn_q_a_norm: [768],
      attn_q_b: [5120, 768],
      attn_kv_a_mqa: [576, 2048],
      attn_kv_a_norm: [512],
      attn_k_b: [20, 512, 192],
      attn_v_b: [20, 256, 512],
      attn_output: [2048, 5120],
      ...(index === 0
        ? feedForward(2048, 10_240)
        : { ...routed(2048, 1536, 64), 'exp_probs_b.bias': [64], ...feedForward(2048, 1536, '_shexp') }),
    }),
  },
  'Nemotron-3-Nano': {
    tiny: 'nemotronhmoe',
    vocabulary: 17_664,
    hidden: 2688,
    layers: 7,
    settings: {
      ...headSettings(32, 2, 128),
      ...mambaSettings(64, 8),
      ...expertSettings(6, 128, 1856),
      feed_forward_length: [0, 1856, 0, 1856, 0, 0, 1856],
      expert_shared_feed_forward_length: 3712,
      moe_latent_size: 0,
      'attention.head_count_kv': [0, 0, 0, 0, 0, 2, 0],
      'rope.dimension_count': 128,
    },
    layer(index) {
      const experts = { ...routed(2688, 1856, 128), 'exp_probs_b.bias': [128], ...feedForward(2688, 3712, '_shexp') };
      const ungated = without('ffn_gate_exps', without('ffn_gate_shexp', experts));
      const byLetter: Record<string, Shapes> = { M: mamba(2688, 64, 8), E: ungated, '*': attention(2688, 4096, 256) };
      return { attn_norm: [2688], ...byLetter['MEMEM*E'[index]] };
    },
  },
  'Qwen3-Next': {
    tiny: 'qwen3next',
    vocabulary: 12_672,
    hidden: 2048,
    layers: 4,
    settings: {
      ...headSettings(16, 2, 256),
      ...expertSettings(10, 512, 512),
      expert_shared_feed_forward_length: 512,
      full_attention_interval: 4,
      'attention.recurrent_layers': [1, 1, 1, 0],
      'rope.dimension_count': 64,
      'ssm.state_size': 128,
      'ssm.group_count': 16,
      'ssm.time_step_rank': 32,
      'ssm.inner_size': 4096,
    },
    layer: (index) => ({
      ...norms(2048, 'attn_norm', 'post_attention_norm'),
      ...(index === 3
        ? { ...attention(2048, 4096, 512), attn_q: [8192, 2048], ...norms(256, 'attn_q_norm', 'attn_k_norm') }
        : NEXT_DELTA_NET),
      ...routed(2048, 512, 512),
      ...feedForward(2048, 512, '_shexp'),
      ffn_gate_inp_shexp: [2048],
    }),
  },
};

const NEXT_DELTA_NET: Shapes = {
  attn_qkv: [8192, 2048],
  attn_gate: [4096, 2048],
  ssm_ba: [64, 2048],
  ssm_conv1d: [8192, 4],
  ssm_a: [32],
  'ssm_dt.bias': [32],
  ssm_norm: [128],
  ssm_out: [2048, 4096],
};
