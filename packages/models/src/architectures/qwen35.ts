import {
  attention,
  countedHeadLayers,
  deltaNet,
  experts,
  feedForward,
  readRope,
  sharedExpert,
  Transformer,
  withRopeScales,
  type Architecture,
  type ArchitectureOptions,
  type Blueprint,
  type Checkpoint,
  type Layer,
  type Operations,
  type PredictionHead,
  type WeightSource,
} from '../kit';

const TENSORS = {
  feedForwardNorm: { gguf: 'post_attention_norm', folder: 'post_attention_layernorm' },

  // The names of the prediction head's layer begin with the first of these, and its other names with the second.
  headLayer: { gguf: 'blk.{n}.', folder: 'mtp.layers.0.' },
  head: { gguf: 'blk.{n}.', folder: 'mtp.' },
  headTokenTable: { gguf: 'nextn.embed_tokens', folder: 'embed_tokens' },
  headTokenNorm: { gguf: 'nextn.enorm', folder: 'pre_fc_norm_embedding' },
  headHiddenNorm: { gguf: 'nextn.hnorm', folder: 'pre_fc_norm_hidden' },
  headJoin: { gguf: 'nextn.eh_proj', folder: 'fc' },
  headFinalNorm: { gguf: 'nextn.shared_head_norm', folder: 'norm' },
  headOutput: { gguf: 'nextn.shared_head_head', folder: 'lm_head' },
};
type OwnRole = keyof typeof TENSORS;

/** Qwen3.5's text model: gated DeltaNet layers among gated attention layers. */
export const qwen35: Architecture = (checkpoint, options) => hybrid(checkpoint, options, false);

/** The same, with routed experts and a shared one. Qwen3-Next differs only in how its matrices are fused. */
export const qwen35moe: Architecture = (checkpoint, options) => hybrid(checkpoint, options, true);

async function hybrid(checkpoint: Checkpoint, { mtp }: ArchitectureOptions, hasExperts: boolean): Promise<Blueprint> {
  refuseVariants(checkpoint);
  const headLayers = countedHeadLayers(checkpoint);
  const model = new Transformer(checkpoint, {
    tensors: TENSORS,
    defaults: { headSize: 256 },
    centredNorms: true,
    hasExperts,
    headLayers,
  });

  function block(layer: Layer): Operations {
    const mixTokens = layer.has('deltaRate') ? deltaNet(layer) : attention(layer, { headNorms: true, gated: true });
    const mixChannels = hasExperts ? [...experts(layer, 'chosen'), ...sharedExpert(layer)] : feedForward(layer);
    return layer.preNorm(mixTokens, mixChannels);
  }
  // The three axes of its rope have the same position for text, which leaves a plain rope.
  const ropeTables = [await readRope(checkpoint, model.shape.headSize, { share: 0.25 })];
  const blueprint = await model.blueprint(block, { ropeTables, final: 'final' });

  const head = model.layer(model.shape.layers, 'head');
  if (mtp && head.has('headJoin'))
    return { ...blueprint, mtp: predictionHead(model, head, (layer) => withRopeScales(block(layer), ropeTables)) };
  // In a GGUF file that counts no head, one more layer is a mistake, which the load should name.
  if (checkpoint.kind === 'folder' || headLayers > 0) head.ignore();
  return blueprint;
}

/** One more layer, whose input is a token and the hidden state that predicted it. */
function predictionHead(
  model: Transformer<OwnRole>,
  head: Layer<OwnRole>,
  block: (layer: Layer) => Operations,
): PredictionHead<WeightSource> {
  model.checkpoint.settings.allowOnly('mtp_num_hidden_layers', 1);
  const { hidden } = model.shape;
  const vocabSize = model.table.rows;

  // A head uses these three of the model's unless it has its own.
  const table = head.has('headTokenTable') ? head.weight('headTokenTable', vocabSize, hidden) : model.table;
  const finalNorm = head.has('headFinalNorm') ? head.norm('headFinalNorm') : model.finalNorm;
  const output = head.has('headOutput') ? head.weight('headOutput', vocabSize, hidden) : model.output;

  const operations: Operations = [
    { op: 'embed', table, by: 'token', output: 'hidden' },
    head.norm('headTokenNorm'),
    head.norm('headHiddenNorm', { input: 'previous', output: 'hidden' }),
    { op: 'concat', inputs: ['normed', 'hidden'], output: 'joined' },
    { op: 'matmul', input: 'joined', products: [head.linear('headJoin', hidden, 2 * hidden, 'hidden')] },
    ...block(model.layer(head.index, 'headLayer')),
    { ...finalNorm, output: 'final' },
    { op: 'matmul', input: 'final', products: [{ weight: output, output: 'logits' }] },
  ];
  return { hidden: 'final', input: 'previous', operations };
}

/** Refuses other gates and routers. */
function refuseVariants(checkpoint: Checkpoint): void {
  const { settings } = checkpoint;
  settings.allowOnly('attn_output_gate', true);
  settings.allowOnly('output_gate_type', 'silu', 'swish');
  settings.allowOnly('norm_topk_prob', true);
}
