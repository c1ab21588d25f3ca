import { attention, experts, feedForward, Transformer, type Architecture, type Checkpoint } from '../kit';

/** Dense Qwen3: Llama with a norm on each head of the queries and keys. */
export const qwen3: Architecture = (checkpoint) => {
  const model = new Transformer(checkpoint, { defaults: { headSize: 128 } });
  return model.blueprint((layer) => layer.preNorm(attention(layer, { headNorms: true }), feedForward(layer)));
};

/** Qwen3 with experts. */
export const qwen3moe: Architecture = (checkpoint) => {
  const softmaxOver = normalisesShares(checkpoint) ? 'chosen' : 'all';
  const model = new Transformer(checkpoint, { hasExperts: true });
  return model.blueprint((layer) => layer.preNorm(attention(layer, { headNorms: true }), experts(layer, softmaxOver)));
};

/** Whether the shares of the chosen experts sum to 1. A GGUF file does not say, and in published models they do. */
function normalisesShares(checkpoint: Checkpoint): boolean {
  return checkpoint.settings.flag('norm_topk_prob', checkpoint.kind === 'gguf');
}
