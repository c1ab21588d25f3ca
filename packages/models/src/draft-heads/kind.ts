import type { DraftHeadInfo } from '@tokenstep/core';
import type { Settings } from '../files/settings';

/** What a config.json describes. EAGLE's authors give a head the names of a Llama, so there only its smaller vocabulary tells it from one. */
export function draftHeadKind(config: Settings): DraftHeadInfo['kind'] | undefined {
  const names = JSON.stringify([config.get('architectures'), config.get('speculators_model_type')]);
  if (config.has('dflash_config') || /dflash/i.test(names)) return 'dflash';
  return config.has('draft_vocab_size') || /eagle3/i.test(names) ? 'eagle3' : undefined;
}
