import {
  attention,
  draftAttention,
  feedForward,
  invalidModel,
  isIndex,
  LayerStack,
  ropeFrequencies,
  type Checkpoint,
  type DraftHead,
  type DraftTarget,
  type Operations,
} from '../kit';

// A head is always a folder, so its tensors have no GGUF names.
const TENSORS = {
  fuse: { gguf: '', folder: 'fc' },
  fusedNorm: { gguf: '', folder: 'hidden_norm' },
  layer: { gguf: '', folder: 'layers.{n}.' },
  finalNorm: { gguf: '', folder: 'norm' },
};

/**
 * DFlash: a few Qwen3 layers that run on a block, which is the next token and then mask tokens. Each layer attends to
 * the whole block, and to keys and values that it makes of the model's hidden states at the positions before.
 */
export async function dflash(checkpoint: Checkpoint, target: DraftTarget): Promise<DraftHead> {
  const { settings } = checkpoint;
  refuseVariants(checkpoint);
  const head = new LayerStack(checkpoint, { tensors: TENSORS, defaults: { headSize: 128 }, isCausal: false });
  const { outside } = head;
  const { hidden, headSize } = head.shape;
  const own = settings.section('dflash_config');
  const layers = own.list('target_layer_ids', isIndex).map((layer) => layer + 1);
  target.checkSetting('vocab_size', target.vocabSize);
  target.checkSetting('hidden_size', target.hiddenSize);
  target.checkSetting('num_target_layers', target.layers);
  target.checkLayers(layers);

  const size = (own.has('block_size') ? own : settings).count('block_size');
  const maskToken = own.get('mask_token_id');
  if (!isIndex(maskToken) || maskToken >= target.vocabSize)
    throw invalidModel(settings.path, 'has no mask_token_id that is a token of its vocabulary');

  const fuse = outside.linear('fuse', hidden, layers.length * hidden, 'fused');
  const fill: Operations = [
    { op: 'matmul', input: 'features', products: [fuse] },
    outside.norm('fusedNorm', { input: 'fused' }),
  ];
  const draft = [...target.embedding];
  for (let index = 0; index < head.shape.layers; index++) {
    const layer = head.layer(index);
    const attend = draftAttention(attention(layer, { headNorms: true }), { cache: `layer ${index}`, seesBlock: true });
    fill.push(...attend.fill);
    draft.push(...layer.preNorm(attend.draft, feedForward(layer)));
  }
  draft.push(...target.logitsAfter(outside.norm('finalNorm')));

  const ropeTables = [await ropeFrequencies(checkpoint, headSize)];
  return { info: { kind: 'dflash', block: { size, maskToken } }, layers, fill, draft, ropeTables };
}

/** DFlash's relatives, such as Domino and DSpark, each add settings to its section. */
function refuseVariants({ settings }: Checkpoint): void {
  const own = settings.section('dflash_config');
  const known = ['target_layer_ids', 'mask_token_id', 'block_size', 'causal'];
  for (const key of Object.keys(own.values)) if (!known.includes(key)) own.allowOnly(key);
  own.allowOnly('causal', false);
  settings.allowOnly('final_logit_softcapping', 0);
  for (const key of ['output_multiplier', 'input_embedding_scale']) settings.allowOnly(key, 1);
}
