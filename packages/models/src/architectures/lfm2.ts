import {
  attention,
  chosenExperts,
  feedForward,
  router,
  sigmoidRouting,
  slidingWindow,
  someRows,
  Transformer,
  type Architecture,
  type Layer,
  type Operations,
} from '../kit';

const TENSORS = {
  finalNorm: { gguf: 'token_embd_norm', folder: 'model.embedding_norm' },
  attentionNorm: { gguf: 'attn_norm', folder: 'operator_norm' },
  queryNorm: { gguf: 'attn_q_norm', folder: 'self_attn.q_layernorm' },
  keyNorm: { gguf: 'attn_k_norm', folder: 'self_attn.k_layernorm' },
  attentionOutput: { gguf: 'attn_output', folder: 'self_attn.out_proj' },

  convolutionInput: { gguf: 'shortconv.in_proj', folder: 'conv.in_proj' },
  convolution: { gguf: 'shortconv.conv', folder: 'conv.conv' },
  convolutionOutput: { gguf: 'shortconv.out_proj', folder: 'conv.out_proj' },

  feedForwardNorm: { gguf: 'ffn_norm', folder: 'ffn_norm' },
  gate: { gguf: 'ffn_gate', folder: 'feed_forward.w1' },
  up: { gguf: 'ffn_up', folder: 'feed_forward.w3' },
  down: { gguf: 'ffn_down', folder: 'feed_forward.w2' },
  router: { gguf: 'ffn_gate_inp', folder: 'feed_forward.gate' },
  routerBias: { gguf: 'exp_probs_b.bias', folder: 'feed_forward.expert_bias' },
  oneExpertGate: { gguf: '', folder: 'feed_forward.experts.{n}.w1' },
  oneExpertUp: { gguf: '', folder: 'feed_forward.experts.{n}.w3' },
  oneExpertDown: { gguf: '', folder: 'feed_forward.experts.{n}.w2' },
};
type LfmLayer = Layer<keyof typeof TENSORS>;

const SETTINGS = { epsilon: { gguf: 'attention.layer_norm_rms_epsilon', folder: 'norm_eps' } };

/** LFM2 and LFM2.5: short gated convolutions among a few attention layers. Some have experts. */
export const lfm2: Architecture = (checkpoint) => {
  checkpoint.settings.allowOnly('conv_bias', false);
  const model = new Transformer(checkpoint, {
    tensors: TENSORS,
    settings: SETTINGS,
    defaults: { keyHeads: 8, epsilon: 1e-5 },
    hasExperts: true,
  });
  if (slidingWindow(model) !== undefined) model.settings.allowOnly('window');

  function block(layer: LfmLayer): Operations {
    const mixTokens = layer.has('convolution') ? shortConvolution(layer) : attention(layer, { headNorms: true });
    const mixChannels = layer.has('router')
      ? [...router(layer, sigmoidRouting(layer, { normalises: true })), ...chosenExperts(layer)]
      : feedForward(layer, { width: layer.rowsOf('up') });
    return layer.preNorm(mixTokens, mixChannels);
  }
  return model.blueprint(block, { rope: { base: 1e6 } });
};

/** `output(C * convolve(B * x))`, where one matrix gives `B`, `C` and `x`. */
function shortConvolution(layer: LfmLayer): Operations {
  const { hidden } = layer.shape;
  const all = layer.weight('convolutionInput', 3 * hidden, hidden);
  const [before, after, x] = [0, 1, 2].map((part) => someRows(all, part * hidden, hidden));
  const taps = layer.weight('convolution', ...layer.checkpoint.pick([hidden, undefined], [hidden, 1, undefined]));
  const products = [
    { weight: x, gate: before, output: 'mixed' },
    { weight: after, output: 'convolvedGate' },
  ];
  return [
    { op: 'matmul', input: 'normed', products },
    { op: 'convolve', input: 'mixed', taps, output: 'convolved' },
    { op: 'gate', input: 'convolved', gate: 'convolvedGate', output: 'convolved' },
    layer.merge('convolutionOutput', 'convolved', hidden),
  ];
}
