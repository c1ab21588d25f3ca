import {
  attention,
  draftAttention,
  feedForward,
  isIndex,
  LayerStack,
  readTokenOffsets,
  ropeFrequencies,
  type Checkpoint,
  type DraftHead,
  type DraftTarget,
  type Layer,
  type Operation,
  type Operations,
  type WeightSource,
} from '../kit';

// A head is always a folder, so its tensors have no GGUF names.
const TENSORS = {
  tokenTable: { gguf: '', folder: 'embed_tokens' },
  fuse: { gguf: '', folder: 'fc' },
  finalNorm: { gguf: '', folder: 'norm' },
  // The authors and SpecForge call the layer by the first name, and speculators by the second.
  midLayer: { gguf: '', folder: 'midlayer.' },
  layer: { gguf: '', folder: 'layers.{n}.' },
  hiddenNorm: { gguf: '', folder: 'hidden_norm' },
};
type OwnRole = keyof typeof TENSORS;

const LAYER_IDS = 'eagle_aux_hidden_state_layer_ids';

/**
 * EAGLE-3: one layer, whose row at position p joins the token at p with a state from p - 1. For the model's rows that
 * state is a product of three of its hidden states, and within a draft it is the layer's own last result.
 */
export async function eagle3(checkpoint: Checkpoint, target: DraftTarget): Promise<DraftHead> {
  const { settings } = checkpoint;
  refuseVariants(checkpoint);
  const head = new LayerStack(checkpoint, { tensors: TENSORS });
  const { outside } = head;
  const { hidden, headSize } = head.shape;
  const hasTable = outside.has('tokenTable');
  const hasOutput = outside.has('output');
  const layers = layersRead(checkpoint, target);
  target.checkSetting('vocab_size', target.vocabSize);
  target.checkSetting('target_hidden_size', target.hiddenSize);
  if (!settings.has('target_hidden_size') || !hasTable || !hasOutput)
    target.checkSetting('hidden_size', target.hiddenSize);
  target.checkLayers(layers);

  const first = head.layer(0, 'midLayer');
  const layer = first.has('query') ? first : head.layer(0);
  const embedding: Operations = hasTable
    ? [{ op: 'embed', table: outside.weight('tokenTable', target.vocabSize, hidden), by: 'token', output: 'hidden' }]
    : target.embedding;
  const join = joinInputs(layer, embedding);
  // Position 0 has no state before it, so the authors' cache begins with position 1.
  const attend = draftAttention(
    attention(layer, { input: { buffer: 'joined', width: 2 * hidden }, headNorms: layer.has('queryNorm') }),
    { cache: 'layer', skipsFirst: true },
  );

  const draftVocabSize = hasOutput ? settings.count('draft_vocab_size', target.vocabSize) : target.vocabSize;
  const isSmaller = draftVocabSize !== target.vocabSize;
  const vocabulary = isSmaller
    ? await readTokenOffsets(checkpoint, 'd2t', draftVocabSize, target.vocabSize)
    : undefined;
  checkpoint.ignore(/^(d2t|t2d)$/);
  const finalNorm = outside.norm('finalNorm');
  const logits: Operations = hasOutput
    ? [
        finalNorm,
        { op: 'matmul', input: 'normed', products: [outside.linear('output', draftVocabSize, hidden, 'scores')] },
      ]
    : target.logitsAfter(finalNorm);

  const fuse = outside.linear('fuse', hidden, layers.length * target.hiddenSize, 'fused');
  return {
    info: { kind: 'eagle3' },
    layers,
    fill: [
      { op: 'matmul', input: 'features', products: [fuse] },
      ...join({ op: 'delay', input: 'fused', output: 'hidden' }),
      ...attend.fill,
    ],
    draft: [
      ...join({ op: 'delay', output: 'hidden' }),
      ...attend.draft,
      layer.norm('feedForwardNorm'),
      ...feedForward(layer),
      { op: 'delay', input: 'hidden' },
      ...logits,
    ],
    ropeTables: [await ropeFrequencies(checkpoint, headSize)],
    vocabulary,
  };
}

/** Given what brings the state into `hidden`, the operations that write the normed token and state into `joined`. */
function joinInputs(layer: Layer<OwnRole>, embedding: Operations): (readState: Operation<WeightSource>) => Operations {
  // With this setting the layer adds to the normed state, and not to the state itself.
  const state = layer.checkpoint.settings.flag('norm_before_residual', false) ? 'hidden' : 'state';
  const tokenNorm = layer.norm('attentionNorm');
  const stateNorm = layer.norm('hiddenNorm', { output: state });
  return (readState) => [
    ...embedding,
    tokenNorm,
    readState,
    stateNorm,
    { op: 'concat', inputs: ['normed', state], output: 'joined' },
  ];
}

/** speculators numbers hidden states as we do. SpecForge names the layer that comes before each. */
function layersRead({ settings }: Checkpoint, { layers }: DraftTarget): number[] {
  const specForge = settings.section('eagle_config');
  if (specForge.has(LAYER_IDS)) return specForge.list(LAYER_IDS, isIndex).map((layer) => layer + 1);
  return settings.has(LAYER_IDS) ? settings.list(LAYER_IDS, isIndex) : [2, Math.floor(layers / 2), layers - 3];
}

/** These are the settings of EAGLE-3.1, of parallel drafting, and of other vendors' variants. */
function refuseVariants({ settings }: Checkpoint): void {
  settings.allowOnly('num_hidden_layers', 1);
  for (const key of ['norm_before_fc', 'fc_norm', 'parallel_drafting']) settings.allowOnly(key, false);
  // The two trainers give this one different meanings.
  settings.allowOnly('norm_output', ...(settings.has('speculators_model_type') ? [false] : []));
  const section = settings.section('eagle_config');
  for (const key of ['use_aux_hidden_state', 'use_input_layernorm_in_first_layer', 'use_last_layernorm'])
    section.allowOnly(key, true);
  for (const key of ['use_mtp_layernorm', 'norm_before_fc']) section.allowOnly(key, false);
  section.allowOnly('parallel_draft_step', 1);
}
