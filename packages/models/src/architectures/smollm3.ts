import {
  attention,
  feedForward,
  invalidModel,
  isIndex,
  isText,
  llamaRopePairs,
  Transformer,
  type Architecture,
  type Checkpoint,
  type Layer,
} from '../kit';

/** SmolLM3: Llama with no rope in some layers. */
export const smollm3: Architecture = (checkpoint) => {
  refuseSlidingLayers(checkpoint);
  const model = new Transformer(checkpoint, { defaults: { keyHeads: 4 } });
  const rope = { table: 0, pairs: llamaRopePairs(checkpoint) };
  return model.blueprint(
    (layer) => layer.preNorm(attention(layer, { rope: hasRope(layer) && rope }), feedForward(layer)),
    { rope: { base: 2_000_000 } },
  );
};

function refuseSlidingLayers({ settings }: Checkpoint): void {
  const kinds = settings.list('layer_types', isText, []);
  if (kinds.some((kind) => kind !== 'full_attention')) settings.allowOnly('layer_types');
}

/** Despite its name, `no_rope_layers` has a 1 for each layer with a rope. A GGUF file has neither setting. */
function hasRope({ checkpoint, index }: Layer): boolean {
  const { settings, path } = checkpoint;
  if (!settings.has('no_rope_layers')) return (index + 1) % settings.count('no_rope_layer_interval', 4) !== 0;
  const flag = settings.list('no_rope_layers', isIndex).at(index);
  if (flag === undefined) throw invalidModel(path, 'has fewer no_rope_layers than layers');
  return flag !== 0;
}
