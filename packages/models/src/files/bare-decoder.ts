// sentence-transformers saves a decoder bare: its tensors' names lack `model.`, and it has no output matrix.
import type { Settings } from './settings';
import type { StoredTensor } from './tensor';

export function isBareDecoder(tensors: readonly StoredTensor[]): boolean {
  const has = (wanted: string): boolean => tensors.some(({ name }) => name === wanted);
  return has('embed_tokens.weight') && !has('lm_head.weight');
}

/**
 * The model as its family expects it. Saying that the weights are tied keeps the family from asking for an output matrix,
 * and the product with that is then cut from its blueprint.
 */
export function asWholeDecoder(config: Settings, tensors: readonly StoredTensor[]): [Settings, StoredTensor[]] {
  return [
    config.with({ ...config.values, tie_word_embeddings: true }),
    tensors.map((tensor) => ({ ...tensor, name: `model.${tensor.name}` })),
  ];
}
