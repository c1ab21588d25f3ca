import { isDeepStrictEqual } from 'node:util';
import { unsupportedModel } from '../errors';
import { isIndex, Settings } from '../files/settings';
import type { Pipeline, SentencePiece, TokenizerDefinition } from '../tokenizer/definition';
import { readMerges } from '../tokenizer/merge';
import { TOKEN_TYPES } from '../tokenizer/from-gguf';
import { byteOfPiece } from '../tokenizer/sentence-piece';
import { explicitSteps } from '../tokenizer/splitter';
import { WORD_SPLITS, wordSteps } from '../tokenizer/word-splits';
import { typed, type Metadata } from './gguf-writer';

export const USE_CONVERTER = "make an F16 file with llama.cpp's convert_hf_to_gguf.py, and quantise that";

/** A folder's tokenizer as GGUF metadata. */
export function vocabularyMetadata(definition: TokenizerDefinition, vocabSize: number): Metadata {
  const { path, pipeline, addedTokens, bos, stopTokens, namedTokens, chatTemplates } = definition;
  const greedy = addedTokens.find((added) => added.stripsBefore === true || added.stripsAfter);
  if (greedy) throw unsupportedModel(path, `the token ${greedy.text} that swallows white space`, USE_CONVERTER);

  const { pieces, entries } = 'pieces' in pipeline ? scored(path, pipeline, vocabSize) : byteLevel(path, pipeline);
  const added = new Map(addedTokens.map((entry) => [entry.token, entry]));
  const texts = Array.from({ length: vocabSize }, (_, token) => added.get(token)?.text ?? pieces.get(token));
  const types = texts.map((text, token) => {
    if (added.has(token)) return added.get(token)?.special ? TOKEN_TYPES.control : TOKEN_TYPES.userDefined;
    if (text === undefined) return TOKEN_TYPES.unused;
    return 'pieces' in pipeline && byteOfPiece(text) !== undefined ? TOKEN_TYPES.byte : TOKEN_TYPES.normal;
  });

  const named = (name: string): number | undefined =>
    namedTokens[name] === undefined ? undefined : [texts.indexOf(namedTokens[name])].find(isIndex);
  const [eos, eot, eom] = new Set([named('eos_token'), ...stopTokens].filter(isIndex));
  const ids = {
    bos: bos ?? named('bos_token'),
    eos,
    eot,
    eom,
    unknown: named('unk_token'),
    padding: named('pad_token'),
  };

  const metadata: Metadata = new Map();
  const set = (name: string, value: Buffer): unknown => metadata.set(`tokenizer.${name}`, value);
  for (const [name, value] of Object.entries(entries)) set(`ggml.${name}`, value);
  set('ggml.tokens', typed.texts(texts.map((text, token) => text ?? `[PAD${token}]`)));
  set('ggml.token_type', typed.integers(types));
  set('ggml.add_bos_token', typed.flag(bos !== undefined));
  for (const [name, id] of Object.entries(ids))
    if (isIndex(id) && id < vocabSize) set(`ggml.${name}_token_id`, typed.count(id));
  for (const [name, source] of Object.entries(chatTemplates))
    if (source) set(name === 'default' ? 'chat_template' : `chat_template.${name}`, typed.text(source));
  return metadata;
}

interface Vocabulary {
  readonly pieces: ReadonlyMap<unknown, string>;
  /** Under `tokenizer.ggml`. */
  readonly entries: Record<string, Buffer>;
}

function byteLevel(path: string, pipeline: Pipeline): Vocabulary {
  const model = new Settings(path, pipeline.model);
  const ours = describeSteps(path, pipeline);
  const split = WORD_SPLITS.find(
    (known) =>
      isDeepStrictEqual(describeSteps(path, wordSteps(known)), ours) &&
      (known.wholeWords ?? false) === model.flag('ignore_merges', false),
  );
  if (!split) throw unsupportedModel(path, 'a way of splitting words that has no name here', USE_CONVERTER);
  return {
    pieces: new Map(Object.entries(model.section('vocab').values).map(([piece, token]) => [token, piece])),
    entries: { model: typed.text('gpt2'), pre: typed.text(split.names[0]), merges: typed.texts(readMerges(model)) },
  };
}

/** What matters of each step, however the file spells it. */
function describeSteps(path: string, parts: Omit<Pipeline, 'model'>): unknown[] {
  return explicitSteps(path, parts).map((step) => [
    ...['type', 'pattern', 'behavior'].map((key) => step.get(key)),
    ...['invert', 'add_prefix_space'].map((key) => step.flag(key, false)),
  ]);
}

/** A piece's score is minus the rank of the first merge that makes it. */
function scored(path: string, { pieces, order, prefix, splits }: SentencePiece, vocabSize: number): Vocabulary {
  if (splits) throw unsupportedModel(path, 'a Metaspace step that splits words', USE_CONVERTER);
  const merges = 'merges' in order ? order.merges : [];
  const ranks = new Map(merges.map((merge, rank) => [merge.replace(' ', ''), rank] as const).reverse());
  const scores = Array.from({ length: vocabSize }, (_, token) => -(ranks.get(pieces[token]) ?? merges.length));
  return {
    pieces: new Map([...pieces.entries()].filter(([, piece]) => piece !== '')),
    entries: {
      model: typed.text('llama'),
      scores: typed.floats(scores),
      add_space_prefix: typed.flag(prefix !== 'never'),
    },
  };
}
