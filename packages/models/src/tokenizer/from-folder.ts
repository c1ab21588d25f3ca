import { join } from 'node:path';
import type { Token } from '@tokenstep/core';
import { isRecord } from '@tokenstep/core/authoring';
import { unsupportedModel } from '../errors';
import { FOLDER, requireJson } from '../files/folder';
import { readJson } from '../files/json';
import { readText } from '../files/read';
import { isIndex, isText, Settings } from '../files/settings';
import { KNOWN_KINDS, type AddedToken, type TokenizerDefinition } from './definition';
import { piecesFromJson } from './folder-pieces';
import { framingFromJson, openingToken, robertaFraming, type Framing } from './framing';
import { specialTokensOfFolder } from './special-tokens';
import { objects, steps } from './steps';
import { WORD_MODEL_TYPES } from './word-tokenizer';

export async function tokenizerFromFolder(
  folder: string,
  modelConfig: Settings,
  allowsWords = false,
): Promise<TokenizerDefinition> {
  const optional = async (name: string): Promise<Settings> =>
    (await readJson(join(folder, name))) ?? new Settings(folder, {});
  const json = await requireJson(folder, FOLDER.tokenizer);
  const config = await optional(FOLDER.tokenizerConfig);
  const namings = [await optional(FOLDER.specialTokens), config];

  const model = json.section('model');
  model.allowOnly('type', 'BPE', ...(allowsWords ? WORD_MODEL_TYPES : []));
  const type = model.text('type', 'BPE');
  const isOfWords = type !== 'BPE';
  const isByteLevel = steps(json, 'decoder', 'decoders').some((step) => step.get('type') === 'ByteLevel');
  if (!isByteLevel && !isOfWords && !model.flag('byte_fallback', false)) {
    throw unsupportedModel(json.path, 'a vocabulary that cannot spell bytes', KNOWN_KINDS);
  }

  const addedTokens = readAddedTokens(json, config, isOfWords);
  // Unigram's vocabulary is a list, and its special tokens are all among the added ones.
  const vocab = type === 'Unigram' ? undefined : model.section('vocab');
  const tokenOf = (text?: string): Token | undefined =>
    [addedTokens.find((added) => added.text === text)?.token, text && vocab?.get(text)].find(isIndex);
  const namedTokens = Object.fromEntries(
    ['bos_token', 'eos_token', 'unk_token', 'pad_token'].map((key) => [
      key,
      spelling(config, key) ?? spelling(namings[0], key),
    ]),
  );
  const processorBos = leadingToken(json);
  const wantsBos = config.flag('add_bos_token', processorBos !== undefined);
  const namedBos = wantsBos ? tokenOf(processorBos ?? namedTokens.bos_token) : undefined;
  const framing = (): Framing => {
    const eos = config.flag('add_eos_token', false) ? tokenOf(namedTokens.eos_token) : undefined;
    return framingFromJson(json) ?? robertaFraming(namedBos, eos);
  };
  const bos = isOfWords ? openingToken(framing()) : namedBos;

  return {
    path: json.path,
    pipeline:
      isByteLevel || isOfWords
        ? {
            normalizer: json.get('normalizer') ?? null,
            pre_tokenizer: json.get('pre_tokenizer') ?? null,
            model: { ...model.values, type },
          }
        : piecesFromJson(json, addedTokens),
    addedTokens,
    bos,
    framing,
    stopTokens: [
      ...[modelConfig, await optional(FOLDER.generationConfig)].flatMap((settings) => settings.get('eos_token_id')),
      ...namings.map((settings) => tokenOf(spelling(settings, 'eos_token'))),
    ].filter(isIndex),
    specialTokens: specialTokensOfFolder([config, namings[0]], modelConfig, tokenOf),
    chatTemplates: await readTemplates(folder, config),
    namedTokens,
  };
}

/** A token's text, given as a string or as an object with a `content`. */
function spelling(settings: Settings, key: string): string | undefined {
  const value = settings.get(key);
  return [isRecord(value) ? value.content : value].find(isText);
}

/** The token that the post-processor puts in front of a text. */
function leadingToken(json: Settings): string | undefined {
  const firsts = steps(json, 'post_processor', 'processors').map((step) => objects(step, 'single').at(0));
  return firsts.map((first) => first?.section('SpecialToken').get('id')).find(isText);
}

/** Both files list them, and tokenizer_config.json sometimes has more. */
function readAddedTokens(json: Settings, config: Settings, isOfWords: boolean): AddedToken[] {
  const byId = config.section('added_tokens_decoder');
  const entries = new Map<unknown, Settings>([
    ...objects(json, 'added_tokens').map((entry) => [entry.get('id'), entry] as const),
    ...Object.keys(byId.values).map((id) => [Number(id), byId.section(id)] as const),
  ]);
  return [...entries].flatMap(([token, entry]) => {
    entry.allowOnly('single_word', false);
    if (!isIndex(token)) return [];
    const [special, stripsBefore, stripsAfter] = ['special', 'lstrip', 'rstrip'].map((key) => entry.flag(key, false));
    const isNormalized = isOfWords ? entry.flag('normalized', false) : undefined;
    return { token, text: entry.text('content'), special, stripsBefore, stripsAfter, isNormalized };
  });
}

async function readTemplates(folder: string, config: Settings): Promise<TokenizerDefinition['chatTemplates']> {
  const file = await readText(join(folder, FOLDER.chatTemplate));
  if (file !== undefined) return { default: file };
  const listed = config.get('chat_template');
  if (isText(listed)) return { default: listed };
  return Object.fromEntries(
    objects(config, 'chat_template').map((entry) => [entry.text('name'), entry.text('template')]),
  );
}
