import type { Model } from '../contract/model';
import { checkTokens, type Token } from '../contract/token';
import type { DecodeOptions, Tokenizer } from '../contract/tokenizer';
import { checkOptionNames } from '../option-names';
import { runInSlices, type Work } from '../slices';
import { byteString } from './byte-string';
import { createTextStream, type TextStream } from './text-stream';

/** A prompt without its last token, and the rule that makes the model write that token's text again. */
export interface Healing {
  /** The tokens to evaluate. They are the whole prompt if there is nothing to heal. */
  readonly prompt: readonly Token[];
  /** The token that was taken off the prompt, if one was. */
  readonly removed?: Token;
  /** The tokens whose text begins with that of `removed`, itself included. The first token must be one of them. */
  readonly allowed?: readonly Token[];
  /** Masks every token but the allowed ones, in place. Call it on the logits of the first token only. */
  mask(logits: Float32Array): void;
  /** Starts a text stream for the generated tokens, which leaves out the text that the prompt already had. */
  createTextStream(options?: DecodeOptions): TextStream;
}

/** How to heal a prompt. */
export interface HealingOptions {
  /** These are neither removed nor allowed, since a stop token is left out of the text. Default: the model's. */
  stopTokens?: readonly Token[];
}

/** The text of every token, as a byte string. It is empty for a special token. */
const vocabularies = new WeakMap<Tokenizer, Promise<readonly string[]>>();

/**
 * Token healing. A prompt that ends in `http:` rules out the token `://`, which is how the model has always seen that
 * text go on. This takes the last token off, so that the model may choose any token that begins with the same text.
 *
 * Nothing is removed if the last token is special, is the only one, or is the start of no longer token.
 */
export async function healPrompt(
  model: Model,
  tokens: ArrayLike<Token>,
  options: HealingOptions = {},
): Promise<Healing> {
  checkOptionNames('healPrompt', options, { stopTokens: true });
  const { tokenizer, info } = model;
  const prompt = checkTokens(tokens, info.vocabSize);
  const stopTokens = checkTokens(options.stopTokens ?? info.stopTokens, info.vocabSize);
  const last = prompt[prompt.length - 1];

  const canRemove = prompt.length > 1 && !stopTokens.includes(last);
  const extensions = canRemove ? extensionsOf(last, await vocabularyOf(model)) : [];
  const allowed = extensions.filter((token) => !stopTokens.includes(token));
  if (allowed.length < 2) {
    return { prompt, mask: () => undefined, createTextStream: (how) => createTextStream(tokenizer, how) };
  }
  return {
    prompt: prompt.slice(0, -1),
    removed: last,
    allowed,
    mask: (logits) => keepOnly(logits, allowed),
    createTextStream: (how) => createTextStream(skipping(tokenizer, tokenizer.tokenBytes(last).length), how),
  };
}

/** Masks every token but these, in place. */
export function keepOnly(logits: Float32Array, tokens: readonly Token[]): void {
  const kept = tokens.map((token) => logits[token]);
  logits.fill(-Infinity);
  tokens.forEach((token, index) => (logits[token] = kept[index]));
}

function extensionsOf(token: Token, vocabulary: readonly string[]): Token[] {
  const start = vocabulary[token];
  if (start === '') return [];
  const extensions: Token[] = [];
  vocabulary.forEach((text, other) => {
    if (text.startsWith(start)) extensions.push(other);
  });
  return extensions;
}

function vocabularyOf({ tokenizer, info }: Model): Promise<readonly string[]> {
  const vocabulary = vocabularies.get(tokenizer) ?? runInSlices(readVocabulary(tokenizer, info.vocabSize));
  vocabularies.set(tokenizer, vocabulary);
  return vocabulary;
}

function* readVocabulary(tokenizer: Tokenizer, vocabSize: number): Work<string[]> {
  const texts: string[] = [];
  for (let token = 0; token < vocabSize; token++) {
    texts.push(byteString(tokenizer.tokenBytes(token, { skipSpecial: true })));
    if (token % 1024 === 0) yield;
  }
  return texts;
}

/** The bytes of tokens as they are asked for, without the first `count` of them all. */
function skipping(tokenizer: Tokenizer, count: number): Pick<Tokenizer, 'tokenBytes'> {
  let left = count;
  return {
    tokenBytes(token, options) {
      const bytes = tokenizer.tokenBytes(token, options);
      const skipped = Math.min(left, bytes.length);
      left -= skipped;
      return bytes.subarray(skipped);
    },
  };
}
