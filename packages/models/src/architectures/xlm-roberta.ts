import { invalidModel, isIndex, type Architecture } from '../kit';
import { encoder } from './bert';

export const ROBERTA_WRAPPER = 'roberta.';

const tensors = {
  pooler: { gguf: 'cls', folder: 'classifier.dense' },
  classifier: { gguf: 'cls.output', folder: 'classifier.out_proj' },
};

/** XLM-RoBERTa: BERT with other names for its head, and with positions that count from just after the padding token. */
export const xlmRoberta: Architecture = (checkpoint) => {
  const padding = checkpoint.settings.get('pad_token_id') ?? 1;
  if (!isIndex(padding)) throw invalidModel(checkpoint.path, 'has a pad_token_id that is not a token');
  return encoder(checkpoint, { wrapper: ROBERTA_WRAPPER, tensors, firstPosition: padding + 1 });
};
