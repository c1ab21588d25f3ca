import { BYTE_OF_CHARACTER } from './bpe';
import type { TokenizerDefinition } from './definition';

/** For a model that reads UTF-8 itself: each token is a byte, and none is special. */
export function tokenizerOfBytes(path: string): TokenizerDefinition {
  return {
    path,
    pipeline: {
      normalizer: null,
      pre_tokenizer: { type: 'ByteLevel', use_regex: false },
      model: { type: 'BPE', vocab: Object.fromEntries(BYTE_OF_CHARACTER), merges: [] },
    },
    addedTokens: [],
    stopTokens: [],
    chatTemplates: {},
    namedTokens: {},
  };
}
