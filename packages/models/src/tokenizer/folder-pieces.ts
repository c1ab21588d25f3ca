import { isDeepStrictEqual } from 'node:util';
import { invalidModel, pastLimit, unsupportedModel } from '../errors';
import { isIndex, type Settings } from '../files/settings';
import { LIMITS } from '../limits';
import type { AddedToken, SentencePiece } from './definition';
import { readMerges } from './merge';
import { SPACE } from './sentence-piece';
import { steps } from './steps';

/** Reads a tokenizer.json that was converted from SentencePiece. Each family marks spaces with other steps. */
export function piecesFromJson(json: Settings, addedTokens: readonly AddedToken[]): SentencePiece {
  const model = json.section('model');
  model.allowOnly('ignore_merges', false);
  model.allowOnly('fuse_unk', true);
  for (const affix of ['continuing_subword_prefix', 'end_of_word_suffix']) model.allowOnly(affix, '');

  const vocab = model.section('vocab');
  const special = new Set(addedTokens.filter((added) => added.special).map(({ token }) => token));
  const pieces: string[] = [];
  for (const [piece, token] of Object.entries(vocab.values)) {
    if (!isIndex(token)) throw invalidModel(json.path, 'has a token whose id is not a whole number');
    if (token >= LIMITS.tokens) throw pastLimit(json.path, LIMITS.tokens, 'tokens');
    while (pieces.length <= token) pieces.push('');
    if (!special.has(token)) pieces[token] = piece;
  }
  const unknown = [vocab.get(model.text('unk_token', ''))].find(isIndex);
  return { pieces, order: { merges: readMerges(model) }, ...readSpacing(json), unknown };
}

function readSpacing(json: Settings): Pick<SentencePiece, 'prefix' | 'splits'> {
  const refuse = (feature: string): never => {
    throw unsupportedModel(json.path, feature, 'use a GGUF file of the model');
  };
  let [prefix, splits, isMarked]: [SentencePiece['prefix'], boolean, boolean] = ['never', false, false];
  const all = [...steps(json, 'normalizer', 'normalizers'), ...steps(json, 'pre_tokenizer', 'pretokenizers')];
  for (const step of all) {
    const type = step.text('type');
    const isOnSpaces = isDeepStrictEqual(step.get('pattern'), { String: ' ' });
    if (type === 'Prepend' && step.get('prepend') === SPACE && prefix === 'never') prefix = 'always';
    else if (type === 'Replace' && isOnSpaces && step.get('content') === SPACE) isMarked = true;
    else if (type === 'Metaspace' && step.get('replacement') === SPACE) {
      step.allowOnly('prepend_scheme', 'always', 'first', 'never');
      const scheme = step.flag('add_prefix_space', true) ? step.text('prepend_scheme', 'always') : 'never';
      if (prefix === 'never' && scheme !== 'never') prefix = scheme === 'first' ? 'first' : 'missing';
      [splits, isMarked] = [step.flag('split', true), true];
    }
    // Gemma splits on spaces when none is left.
    else if (!(type === 'Split' && isOnSpaces && isMarked && !step.flag('invert', false)))
      refuse(`the step ${type} in a SentencePiece tokenizer`);
  }
  return isMarked ? { prefix, splits } : refuse('byte fallback with no mark for spaces');
}
