import {
  attention,
  chosenExperts,
  feedForward,
  llamaRopePairs,
  mamba,
  router,
  Transformer,
  type Architecture,
  type Checkpoint,
  type Layer,
  type Operations,
} from '../kit';

const TENSORS = {
  router: { gguf: 'ffn_gate_inp', folder: 'block_sparse_moe.router.layer' },
  expertsGateUp: { gguf: 'ffn_gate_up_exps.weight', folder: 'block_sparse_moe.input_linear.weight' },
  expertsDown: { gguf: 'ffn_down_exps.weight', folder: 'block_sparse_moe.output_linear.weight' },
  sharedExpertGateUp: { gguf: 'ffn_gate_up_shexp', folder: 'shared_mlp.input_linear' },
  sharedExpertDown: { gguf: 'ffn_down_shexp', folder: 'shared_mlp.output_linear' },
};

const SETTINGS = { expertSize: { gguf: 'feed_forward_length', folder: 'intermediate_size' } };

/** Granite 3 and 4: Llama with four multipliers. Some have experts, and the hybrids have Mamba-2 in most layers. */
export const granite: Architecture = (checkpoint) => {
  const model = new Transformer(checkpoint, { tensors: TENSORS, settings: SETTINGS, hasExperts: true });
  const multiplier = (gguf: string, folder: string, usual = 1): number =>
    checkpoint.settings.positive(checkpoint.key(gguf, folder), usual);
  const scale = multiplier(
    'attention.scale',
    'attention_multiplier',
    checkpoint.pick(1 / Math.sqrt(model.shape.headSize), 1),
  );
  const factor = multiplier('residual_scale', 'residual_multiplier');
  const addToHidden = { op: 'scale', input: 'update', factor, output: 'hidden', add: true } as const;
  const rope = hasRope(checkpoint) && { table: 0, pairs: llamaRopePairs(checkpoint) };

  function block(layer: Layer): Operations {
    const mixTokens = layer.has('mambaRate')
      ? mamba(layer, 'update')
      : attention(layer, { rope, scale, output: 'update' });
    const mixChannels = feedForwardParts(layer).flatMap((part) => [...part, addToHidden]);
    return layer.preNorm([...mixTokens, addToHidden], mixChannels);
  }
  return model.blueprint(block, {
    ropeTables: rope ? undefined : [],
    embedScale: multiplier('embedding_scale', 'embedding_multiplier'),
    logits: { factor: 1 / multiplier('logit_scale', 'logits_scaling') },
  });
};

/** Each writes the buffer `update`. A folder of Granite 4 calls its dense part shared, even where there are no experts. */
function feedForwardParts(layer: Layer): Operations[] {
  const output = 'update';
  const parts: Operations[] = [];
  if (layer.has('router')) parts.push([...router(layer, { over: 'chosen' }), ...chosenExperts(layer, { output })]);
  if (layer.has('sharedExpertDown'))
    parts.push(feedForward(layer, { shared: true, fused: layer.has('sharedExpertGateUp'), output }));
  return parts.length > 0 ? parts : [feedForward(layer, { output })];
}

/** A GGUF file says so with a key that means something else in other families. */
function hasRope({ kind, settings, architecture }: Checkpoint): boolean {
  if (kind === 'gguf') return settings.flag(`${architecture}.rope.scaling.finetuned`, true);
  settings.allowOnly('position_embedding_type', 'rope', 'nope');
  // The config of a hybrid has no rope unless it asks for one.
  return settings.text('position_embedding_type', settings.has('mamba_d_state') ? 'nope' : 'rope') === 'rope';
}
