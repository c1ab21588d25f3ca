import {
  attention,
  feedForward,
  llamaRopePairs,
  log,
  ropeSection,
  slidingWindow,
  Transformer,
  vectorOf,
  type Architecture,
  type Operations,
} from '../kit';

/** The table of factors has no more than this, which only a context of billions of tokens would pass. */
const MOST_PERIODS = 1 << 16;

/** Ministral 3: Mistral with YaRN, and with queries that grow past the context that it was first trained with. */
export const ministral3: Architecture = (checkpoint) => {
  checkpoint.settings.allowOnly('layer_types');
  const model = new Transformer(checkpoint, { defaults: { keyHeads: 8, headSize: 128, epsilon: 1e-5 } });
  const options = {
    rope: { table: 0, pairs: llamaRopePairs(checkpoint) },
    window: slidingWindow(model),
    afterProjections: growQueries(model),
  };
  return model.blueprint((layer) => layer.preNorm(attention(layer, options), feedForward(layer)));
};

/** A query is multiplied by `1 + beta * log(1 + floor(position / original context))`. */
function growQueries({ checkpoint, shape }: Transformer): Operations {
  const settings = checkpoint.pick(checkpoint.settings, ropeSection(checkpoint.settings));
  const betaKey = checkpoint.key('attention.temperature_scale', 'llama_4_scaling_beta');
  if (!settings.get(betaKey)) return [];
  const beta = settings.positive(betaKey);
  const period = settings.count(
    checkpoint.key('rope.scaling.original_context_length', 'original_max_position_embeddings'),
  );
  const length = Math.min(Math.ceil(shape.contextLength / period), MOST_PERIODS);
  const factors = Array.from({ length }, (_, periods) => 1 + beta * log(1 + periods));
  return [{ op: 'scale', input: 'query', output: 'query', weight: vectorOf('query factors', factors), period }];
}
