import {
  attention,
  expertCount,
  isSlidingLayer,
  router,
  slidingWindow,
  Transformer,
  transposed,
  type Architecture,
  type Layer,
  type Operations,
  type Product,
  type WeightSource,
} from '../kit';

const TENSORS = {
  feedForwardNorm: { gguf: 'post_attention_norm', folder: 'post_attention_layernorm' },
  router: { gguf: 'ffn_gate_inp', folder: 'mlp.router' },
};

const CHOSEN = { op: 'matmul', choices: 'choices' } as const;

/** gpt-oss: attention with sinks and a window in every other layer, and experts with biases and a clamped gate. */
export const gptOss: Architecture = (checkpoint) => {
  checkpoint.settings.allowOnly('swiglu_alpha', 1.702);
  const model = new Transformer(checkpoint, {
    tensors: TENSORS,
    defaults: { headSize: 64, keyHeads: 8, epsilon: 1e-5 },
    hasExperts: true,
  });
  const localWindow = slidingWindow(model, 128);
  function block(layer: Layer): Operations {
    const window = isSlidingLayer(layer, 2) ? localWindow : undefined;
    return layer.preNorm(attention(layer, { sinks: true, window }), clampedExperts(layer));
  }
  return model.blueprint(block, { rope: { base: 150_000 } });
};

function clampedExperts(layer: Layer): Operations {
  const slabs = expertCount(layer);
  const width = layer.settings.count('feedForwardSize');
  const limit = layer.checkpoint.settings.positive('swiglu_limit', 7);
  const down = expertProduct(layer, 'expertsDown', layer.shape.hidden, width, 'expertsOutput');
  return [
    ...router(layer, { over: 'chosen' }),
    ...expand(layer, slabs, width),
    { op: 'gate', input: 'up', gate: 'gate', activation: 'quickGelu', limit, output: 'up' },
    { ...CHOSEN, slabs, input: 'up', products: [down] },
    { op: 'mix', input: 'expertsOutput', weights: 'shares', output: 'hidden', add: true },
  ];
}

/** Writes the buffers `gate` and `up`. In a folder, their outputs take turns in one matrix. */
function expand(layer: Layer, slabs: number, width: number): Operations {
  const { hidden } = layer.shape;
  if (layer.checkpoint.kind === 'gguf') {
    const gate = expertProduct(layer, 'expertsGate', width, hidden, 'gate');
    const up = expertProduct(layer, 'expertsUp', width, hidden, 'up');
    return [{ ...CHOSEN, slabs, input: 'normed', products: [gate, up] }];
  }
  const everyOther = { op: 'narrow', input: 'gateUp', count: 1, headSize: 2 } as const;
  return [
    {
      ...CHOSEN,
      slabs,
      input: 'normed',
      products: [expertProduct(layer, 'expertsGateUp', 2 * width, hidden, 'gateUp')],
    },
    { ...everyOther, first: 0, output: 'gate' },
    { ...everyOther, first: 1, output: 'up' },
  ];
}

/** A folder has each expert's matrix column by column, unless it is in MXFP4. */
function expertProduct(
  layer: Layer,
  role: 'expertsGate' | 'expertsUp' | 'expertsGateUp' | 'expertsDown',
  rows: number,
  columns: number,
  output: string,
): Product<WeightSource> {
  const { checkpoint } = layer;
  const slabs = expertCount(layer);
  const name = layer.name(role);
  const isByColumn = checkpoint.kind === 'folder' && checkpoint.typeOf(name) !== 'e2m1';
  const weight = isByColumn
    ? transposed(layer.tensor(role, slabs, columns, rows), slabs)
    : layer.tensor(role, slabs, rows, columns);
  const bias = checkpoint.tensor(checkpoint.pick(name.replace(/weight$/, 'bias'), `${name}_bias`), slabs, rows);
  return { weight, bias, output };
}
