// The WordPiece and Unigram vocabularies of a GGUF file, in the form that tokenizer.json gives them.
import type { Token } from '@tokenstep/core';
import { invalidModel } from '../errors';
import { isIndex, isText, type Settings } from '../files/settings';
import type { AddedToken, Pipeline, TokenizerDefinition } from './definition';
import { bertFraming, robertaFraming } from './framing';
import { TOKEN_TYPES } from './from-gguf';
import { SPACE } from './sentence-piece';
import { specialTokensOfGguf } from './special-tokens';

const key = (name: string): string => `tokenizer.ggml.${name}`;

/** Undefined for a vocabulary of another kind. */
export function wordTokenizerFromGguf(metadata: Settings): TokenizerDefinition | undefined {
  const model = metadata.text(key('model'));
  if (model !== 'bert' && model !== 't5') return undefined;
  const isWordPiece = model === 'bert';
  const stored = metadata.list(key('tokens'), isText);
  const types = metadata.list(key('token_type'), isIndex, []);
  const isSpecial = (token: Token): boolean => [TOKEN_TYPES.control, TOKEN_TYPES.unknown].includes(types[token]);
  const pieces = stored.map((text, token) => (isWordPiece && !isSpecial(token) ? withContinuingPrefix(text) : text));
  const addedTokens = pieces.flatMap((text, token): AddedToken[] =>
    isSpecial(token) || types[token] === TOKEN_TYPES.userDefined ? [{ token, text, special: isSpecial(token) }] : [],
  );

  const numbered = (name: string): Token | undefined => [metadata.get(key(`${name}_token_id`))].find(isIndex);

  /** A special token, by the first of its keys that the file has, or else by its usual spelling. */
  function find(spelling: string, ...names: string[]): Token {
    const token = [...names.map(numbered), pieces.indexOf(spelling)].find(isIndex);
    if (token !== undefined && token < pieces.length) return token;
    throw invalidModel(metadata.path, `has no ${spelling} token`);
  }
  // The key of the separator is spelled so in the format.
  const [start, end, unknown] = isWordPiece
    ? [find('[CLS]', 'cls', 'bos'), find('[SEP]', 'seperator', 'eos'), find('[UNK]', 'unknown')]
    : [find('<s>', 'bos'), find('</s>', 'eos'), find('<unk>', 'unknown')];

  return {
    path: metadata.path,
    pipeline: isWordPiece ? wordPiece(metadata, pieces, unknown) : unigram(metadata, pieces, types, unknown),
    addedTokens,
    bos: start,
    stopTokens: [],
    specialTokens: specialTokensOfGguf(numbered, pieces),
    chatTemplates: {},
    namedTokens: {},
    framing: () => (isWordPiece ? bertFraming(start, end) : robertaFraming(start, end)),
  };
}

/** llama.cpp marks the pieces that begin a word, where WordPiece marks those that go on with one. */
function withContinuingPrefix(piece: string): string {
  return piece.startsWith(SPACE) ? piece.slice(SPACE.length) : `##${piece}`;
}

/** A file from before the converter noted the normaliser is taken to be uncased, as llama.cpp takes it. */
function wordPiece(metadata: Settings, pieces: readonly string[], unknown: Token): Pipeline {
  const lowercase = metadata.flag(key('normalizer.lowercase'), true);
  const stripsAccents = metadata.flag(key('normalizer.strip_accents'), lowercase);
  const vocab = Object.fromEntries(pieces.map((piece, token) => [piece, token]));
  return {
    normalizer: { type: 'BertNormalizer', lowercase, strip_accents: stripsAccents },
    pre_tokenizer: { type: 'BertPreTokenizer' },
    model: { type: 'WordPiece', vocab, unk_token: pieces[unknown] },
  };
}

function unigram(metadata: Settings, pieces: readonly string[], types: readonly number[], unknown: Token): Pipeline {
  const scores = metadata.list(key('scores'), (score): score is number => Number.isFinite(score));
  if (scores.length < pieces.length) throw invalidModel(metadata.path, 'has fewer scores than tokens');
  const map = Buffer.from(metadata.list(key('precompiled_charsmap'), isIndex, []));
  const metaspace = { type: 'Metaspace', add_prefix_space: metadata.flag(key('add_space_prefix'), true) };
  const joinsSpaces = metadata.flag(key('remove_extra_whitespaces'), false);
  const spaceSteps = [{ type: 'Strip' }, { type: 'Replace', pattern: { Regex: ' {2,}' }, content: ' ' }];
  const precompiled = { type: 'Precompiled', precompiled_charsmap: map.toString('base64') };
  // The converter pads a vocabulary with pieces that no text is to make.
  const vocab = pieces.map((piece, token) => (types[token] === TOKEN_TYPES.unused ? ['', 0] : [piece, scores[token]]));
  return {
    normalizer: { normalizers: joinsSpaces ? [precompiled, ...spaceSteps] : [precompiled] },
    pre_tokenizer: metaspace,
    model: { type: 'Unigram', vocab, unk_id: unknown },
  };
}
