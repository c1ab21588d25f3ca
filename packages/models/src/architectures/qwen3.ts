import type { Architecture } from './blueprint';
import { attention } from './parts/attention';
import { experts } from './parts/experts';
import { feedForward } from './parts/feed-forward';
import { Transformer } from './parts/transformer';

/** Dense Qwen3. */
export const qwen3: Architecture = (checkpoint) =>
  new Transformer(checkpoint, { defaults: { headSize: 128 } }).blueprint((layer) =>
    layer.preNorm(attention(layer, { headNorms: true }), feedForward(layer)),
  );

/** Qwen3 with experts. A GGUF file does not say whether their weights are normalised; in published models they are. */
export const qwen3moe: Architecture = (checkpoint) => {
  const over = checkpoint.settings.flag('norm_topk_prob', checkpoint.pick(true, false)) ? 'chosen' : 'all';
  return new Transformer(checkpoint, { hasExperts: true }).blueprint((layer) =>
    layer.preNorm(attention(layer, { headNorms: true }), experts(layer, over)),
  );
};
