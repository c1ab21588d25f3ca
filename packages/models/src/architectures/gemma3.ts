import { invalidModel } from '../errors';
import type { Checkpoint } from '../files/checkpoint';
import { Settings } from '../files/settings';
import type { Architecture, Operations } from './blueprint';
import { attention, slidingWindow } from './parts/attention';
import { feedForward } from './parts/feed-forward';
import type { Layer, Shape } from './parts/layer';
import { configFrequencies, plainFrequencies, ropeFrequencies, rotatedSize } from './parts/rope';
import { Transformer } from './parts/transformer';

/** transformers' defaults, which the configs of the larger models rely on. */
const DEFAULTS = { hidden: 2304, layers: 26, heads: 8, keyHeads: 4, headSize: 256, contextLength: 131_072 };

/** Gemma 3's text model: a norm after each part of a layer as well as before, and a window in most layers. */
export const gemma3: Architecture = async (checkpoint) => {
  const { settings } = checkpoint;
  settings.allowOnly('hidden_activation', 'gelu_pytorch_tanh');
  settings.allowOnly('use_bidirectional_attention', false);
  for (const key of ['attn_logit_softcapping', 'final_logit_softcapping'])
    settings.allowOnly(checkpoint.key(key, key), 0);
  checkpoint.ignore(/^(model\.)?(vision_tower|multi_modal_projector)\./);

  const activations = ['gelu_pytorch_tanh'];
  const model = new Transformer(checkpoint, { defaults: DEFAULTS, centredNorms: true, activations });
  const { hidden, headSize } = model.shape;
  const scale = 1 / Math.sqrt(scoreDivisor(checkpoint, model.shape));
  const window = slidingWindow(checkpoint, checkpoint.pick(undefined, 4096));
  const after = { input: 'update', output: 'hidden', add: true };

  function block(layer: Layer): Operations {
    const isLocal = window !== undefined && slides(layer);
    const rope = { table: isLocal ? 1 : 0, pairs: 'halves' } as const;
    return [
      layer.norm('attn_norm', 'input_layernorm'),
      ...attention(layer, { headNorms: true, rope, scale, window: isLocal ? window : undefined, output: 'update' }),
      layer.norm('post_attention_norm', 'post_attention_layernorm', after),
      layer.norm('ffn_norm', 'pre_feedforward_layernorm'),
      ...feedForward(layer, { activation: 'gelu', output: 'update' }),
      layer.norm('post_ffw_norm', 'post_feedforward_layernorm', after),
    ];
  }
  return model.blueprint(block, {
    ropeTables: await ropes(checkpoint, rotatedSize(checkpoint, headSize)),
    embedScale: Math.sqrt(hidden),
  });
};

/** A GGUF file lacks the setting. It is the head size, except in the 27B model, which llama.cpp too knows by its depth. */
function scoreDivisor(checkpoint: Checkpoint, { layers, hidden, heads, headSize }: Shape): number {
  const assumed = checkpoint.pick(layers === 62 ? hidden / heads : headSize, 256);
  return checkpoint.settings.positive('query_pre_attn_scalar', assumed);
}

/** The settings list the kind of each layer, or give the period of those that see everything. */
function slides({ checkpoint, index }: Layer): boolean {
  const { settings } = checkpoint;
  const period = checkpoint.key('attention.sliding_window_pattern', 'sliding_window_pattern');
  const kinds = settings.get(checkpoint.pick(period, 'layer_types'));
  if (!Array.isArray(kinds)) return (index + 1) % settings.count(period, 6) !== 0;
  const choice = checkpoint
    .pick<unknown[]>([false, true], ['full_attention', 'sliding_attention'])
    .indexOf(kinds[index]);
  if (choice < 0) throw invalidModel(checkpoint.path, `does not say whether layer ${index} has a sliding window`);
  return choice === 1;
}

/** The table of the layers that see everything, and that of the others. */
async function ropes(checkpoint: Checkpoint, headSize: number): Promise<number[][]> {
  const { settings } = checkpoint;
  const localBase = settings.positive(checkpoint.key('rope.freq_base_swa', 'rope_local_base_freq'), 1e4);
  if (checkpoint.kind === 'gguf')
    return [
      await ropeFrequencies(checkpoint, headSize, { base: 1e6 }),
      plainFrequencies(localBase, headSize).map(Math.fround),
    ];
  const kinds = settings.section('rope_parameters');
  kinds.allowOnly('rope_type');
  for (const kind of ['full_attention', 'sliding_attention']) kinds.section(kind).allowOnly('partial_rotary_factor', 1);
  const global = { ...kinds.section('full_attention').values, ...settings.section('rope_scaling').values };
  return [
    configFrequencies(new Settings(settings.path, global), settings.positive('rope_theta', 1e6), headSize),
    configFrequencies(kinds.section('sliding_attention'), localBase, headSize),
  ];
}
