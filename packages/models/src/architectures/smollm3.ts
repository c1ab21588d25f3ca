import { invalidModel } from '../errors';
import { isIndex, isText } from '../files/settings';
import type { Architecture } from './blueprint';
import { attention } from './parts/attention';
import { feedForward } from './parts/feed-forward';
import type { Layer } from './parts/layer';
import { ropeFrequencies } from './parts/rope';
import { Transformer } from './parts/transformer';

/** SmolLM3: Llama with no rope in some layers. llama.cpp's converter reorders its queries and keys as it does Llama's. */
export const smollm3: Architecture = async (checkpoint) => {
  if (checkpoint.settings.list('layer_types', isText, []).some((kind) => kind !== 'full_attention'))
    checkpoint.settings.allowOnly('layer_types');
  const rope = { table: 0, pairs: checkpoint.pick('adjacent', 'halves') } as const;
  const model = new Transformer(checkpoint, { defaults: { keyHeads: 4 } });
  return model.blueprint(
    (layer) => layer.preNorm(attention(layer, { rope: hasRope(layer) && rope }), feedForward(layer)),
    {
      ropeTables: [await ropeFrequencies(checkpoint, model.shape.headSize, { base: 2_000_000 })],
    },
  );
};

/** Despite its name, `no_rope_layers` has a 1 for each layer with a rope. A GGUF file has neither setting. */
function hasRope({ checkpoint: { settings, path }, index }: Layer): boolean {
  if (!settings.has('no_rope_layers')) return (index + 1) % settings.count('no_rope_layer_interval', 4) !== 0;
  const flag = settings.list('no_rope_layers', isIndex).at(index);
  if (flag === undefined) throw invalidModel(path, 'has fewer no_rope_layers than layers');
  return flag !== 0;
}
