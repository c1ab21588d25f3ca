import {
  asLayer,
  attention,
  countedHeadLayers,
  deltaNet,
  experts,
  feedForward,
  indexer,
  LayerStack,
  ngramEmbedding,
  outputMatrix,
  readRope,
  sharedExpert,
  Streams,
  type Architecture,
  type Layer,
  type Operations,
  type ScaledRope,
  type WeightSource,
} from '../kit';

const TENSORS = {
  // The names of the prediction head's layer begin with the first of these, and its other names with the second.
  headLayer: { gguf: 'blk.{n}.', folder: 'mtp.layers.0.' },
  head: { gguf: 'blk.{n}.', folder: 'mtp.' },
  headTokenNorm: { gguf: 'nextn.enorm', folder: 'pre_fc_norm_embedding' },
  // A folder has the two halves of this matrix apart.
  headJoin: { gguf: 'nextn.eh_proj', folder: 'fc_hidden' },
  headTokenJoin: { gguf: '', folder: 'fc_embedding' },
};
const HEAD_STREAMS_NORM = { gguf: 'nextn.hnorm', folder: 'pre_fc_norm_hidden' };

/** What the names of each mixer of the streams begin with. */
const MIXERS = {
  attention: { gguf: 'hc_attn_', folder: 'attn_hyper_connection.' },
  feedForward: { gguf: 'hc_ffn_', folder: 'mlp_hyper_connection.' },
  final: { gguf: 'output_hc_', folder: 'model.hyper_connection_mixer.' },
  head: { gguf: 'nextn.hc_head_', folder: 'hyper_connection_mixer.' },
};

/** Qwen4's text model: Qwen3.5's layers on several residual streams, with sparse attention and a table of n-grams. */
export const qwen4: Architecture = async (checkpoint, { mtp }) => {
  const headLayers = countedHeadLayers(checkpoint);
  const family = { tensors: TENSORS, defaults: { headSize: 256 }, centredNorms: true, hasExperts: true, headLayers };
  const model = new LayerStack(checkpoint, family);
  const { outside, shape } = model;
  const streams = new Streams(outside);
  const table = outside.weight('tokenTable', undefined, shape.hidden);
  // The three axes of its rope have the same position for text, which leaves a plain rope.
  const rope = await readRope(checkpoint, shape.headSize, { share: 1 });

  const embed = { op: 'embed', table, by: 'token', output: 'result' } as const;
  const keepStreams: Operations = [{ op: 'concat', inputs: ['hidden'], output: 'final' }];
  const products = [{ weight: outputMatrix(outside, table), output: 'logits' }];
  const toLogits = { op: 'matmul', input: 'normed', products } as const;

  const operations = asLayer([embed, ...streams.repeat('result', 'hidden')]);
  for (let index = 0; index < shape.layers; index++) {
    const layer = model.layer(index);
    operations.push(...asLayer([...(await ngramEmbedding(layer)), ...block(layer, rope)]));
  }
  operations.push(...keepStreams, ...streams.mix(MIXERS.final, 'final'), toLogits);
  const blueprint = { operations, ropeTables: [rope.frequencies], contextLength: shape.contextLength };

  const head = model.layer(shape.layers, 'head');
  if (!mtp || !head.has('headJoin')) {
    if (checkpoint.kind === 'folder' || headLayers > 0) head.ignore();
    return blueprint;
  }
  for (const key of ['mtp_num_hidden_layers', 'num_mtp_layers']) checkpoint.settings.allowOnly(key, 1);
  const drafting = [
    embed,
    ...joinTokenAndStreams(head),
    ...block(model.layer(shape.layers, 'headLayer'), rope),
    ...keepStreams,
    ...new Streams(head).mix(MIXERS.head, 'final'),
    toLogits,
  ];
  return { ...blueprint, mtp: { hidden: 'final', input: 'previous', operations: drafting } };
};

function block(layer: Layer, { scale }: ScaledRope): Operations {
  const { settings } = layer.checkpoint;
  const output = 'result';
  // A GGUF file does not say, and llama.cpp takes the published model's gate.
  settings.allowOnly('output_gate_type', 'sigmoid', 'silu');
  const hasSigmoid = layer.checkpoint.pick(true, settings.get('output_gate_type') === 'sigmoid');
  const rope = { table: 0, pairs: 'halves', scale } as const;
  const mixTokens = layer.has('deltaRate')
    ? deltaNet(layer, { activation: hasSigmoid ? 'sigmoid' : 'silu', output })
    : [...indexer(layer, scale), ...attention(layer, { rope, headNorms: true, gated: true, blocks: 'blocks', output })];
  const over = settings.flag('norm_topk_prob', true) ? 'chosen' : 'all';
  const mixChannels = layer.has('router')
    ? [...experts(layer, over, { output }), ...sharedExpert(layer, output)]
    : feedForward(layer, { output });
  const streams = new Streams(layer);
  return [...streams.around(MIXERS.attention, mixTokens), ...streams.around(MIXERS.feedForward, mixChannels)];
}

/** Writes the head's streams. Each is a projection of the token's row, in `result`, and of that stream in `previous`. */
function joinTokenAndStreams(head: Layer<keyof typeof TENSORS>): Operations {
  const { hidden } = head.shape;
  const streams = new Streams(head);
  const isGguf = head.checkpoint.kind === 'gguf';
  const join = head.weight('headJoin', hidden, isGguf ? 2 * hidden : hidden);
  const ofToken = isGguf ? undefined : head.weight('headTokenJoin', hidden, hidden);
  const project = (input: string, weight: WeightSource, output: string, add = false): Operations => [
    { op: 'matmul', input, products: [{ weight, output, add }] },
  ];

  const outputs = Array.from({ length: streams.count }, (_, index) => `headStream${index}`);
  const joinStream = (output: string, index: number): Operations => [
    { op: 'narrow', input: 'normedStreams', first: index * hidden, count: hidden, output: 'result' },
    ...(ofToken
      ? [{ op: 'concat', inputs: ['headToken'], output } as const, ...project('result', join, output, true)]
      : [
          { op: 'concat', inputs: ['normed', 'result'], output: 'joined' } as const,
          ...project('joined', join, output),
        ]),
  ];
  return [
    head.norm('headTokenNorm', { input: 'result' }),
    ...(ofToken ? project('normed', ofToken, 'headToken') : []),
    ...streams.norm(HEAD_STREAMS_NORM, 'previous', 'normedStreams'),
    ...outputs.flatMap(joinStream),
    { op: 'concat', inputs: outputs, output: 'hidden' },
  ];
}
