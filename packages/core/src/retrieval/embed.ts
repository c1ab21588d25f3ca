import type { Model } from '../contract/model';
import type { FramedText, Pooling, RetrievalInfo } from '../contract/retrieval';
import { checkChoice, invalidArgument, TokenstepError } from '../errors';
import { checkOptionNames, type OptionNames } from '../option-names';
import { checkFlag, checkStrings, Framer, RETRIEVAL_OPTIONS, retrievalInfo, type RetrievalOptions } from './framing';

/** How to embed texts. Each default comes from the model's files, and is in `model.info.retrieval`. */
export interface EmbedOptions extends RetrievalOptions {
  /**
   * Which of the model's prompts goes in front of each text. `'query'` and `'document'` suit any model, and add nothing
   * if it has no such prompt.
   */
  promptName?: string;
  /** A text to put in front of each, in place of a prompt of the model's. */
  prompt?: string;
  /** How a text's states become its vector. It must be given if the model's files do not say. */
  pooling?: Pooling;
  /** Whether each vector is scaled to unit length, so that a dot product is a cosine. */
  normalize?: boolean;
}

const EMBED_OPTIONS: OptionNames<EmbedOptions> = {
  ...RETRIEVAL_OPTIONS,
  promptName: true,
  prompt: true,
  pooling: true,
  normalize: true,
};

/** What models call the prompt for documents, in the order in which sentence-transformers looks for it. */
const DOCUMENT_PROMPTS = ['document', 'passage', 'corpus'];

/**
 * A vector for each text, pooled and normalised as the model's files say. A text's vector does not depend on the others.
 *
 * @example
 * ```ts
 * import { cpu } from '@tokenstep/backend-cpu';
 * import { embed } from '@tokenstep/core';
 *
 * const model = await cpu().load('hf:sentence-transformers/all-MiniLM-L6-v2');
 * const [cat, kitten] = await embed(model, ['A cat sleeps.', 'A kitten naps.']);
 * console.log(cat.reduce((sum, value, index) => sum + value * kitten[index], 0));
 * ```
 */
export async function embed(
  model: Model,
  texts: readonly string[],
  options: EmbedOptions = {},
): Promise<Float32Array[]> {
  checkOptionNames('embed', options, EMBED_OPTIONS);
  const strings = checkStrings('texts', texts);
  const info = retrievalInfo(model);
  const { pooling = info.pooling, normalize = info.normalize } = options;
  checkFlag('normalize', normalize);
  if (pooling === undefined) throw noPooling(info);

  const framer = new Framer(model, options);
  const prompt = promptOf(info, options);
  // A prompt is tokenized together with its text, unless it has special tokens, which the text may not make.
  const promptTokens = await framer.encode(prompt, true);
  const isApart = promptTokens.join() !== (await framer.encode(prompt)).join();
  const framed: FramedText[] = [];
  for (const [index, text] of strings.entries()) {
    const tokens = isApart ? promptTokens.concat(await framer.encode(text)) : await framer.encode(prompt + text);
    framed.push(framer.fit(`Text ${index}`, tokens));
  }

  const vectors = await framer.pool(framed, pooling);
  if (normalize) vectors.forEach(scaleToUnitLength);
  return vectors;
}

function promptOf({ prompts, defaultPrompt }: RetrievalInfo, { prompt, promptName }: EmbedOptions): string {
  if (prompt !== undefined) {
    if (typeof prompt !== 'string') throw invalidArgument('prompt', 'a string', prompt);
    if (promptName === undefined) return prompt;
    throw new TokenstepError('INVALID_ARGUMENT', 'Give only one of prompt and promptName.');
  }
  const name = promptName ?? defaultPrompt;
  if (name === undefined) return '';
  checkChoice('promptName', name, [...new Set(['query', 'document', ...Object.keys(prompts)])]);
  const candidates = name === 'document' ? DOCUMENT_PROMPTS : [name];
  const found = candidates.find((candidate) => Object.hasOwn(prompts, candidate));
  return found === undefined ? '' : prompts[found];
}

function noPooling({ scores }: RetrievalInfo): TokenstepError {
  const message = scores
    ? 'This model is a cross-encoder, which scores pairs of texts: call rerank, or use an embedding model.'
    : "The model's files do not say how to pool its states: use an embedding model, or pass pooling: 'mean', 'cls' or 'last'.";
  return new TokenstepError('UNSUPPORTED_MODEL', message);
}

function scaleToUnitLength(vector: Float32Array): void {
  let squares = 0;
  for (const value of vector) squares += value * value;
  // The floor is PyTorch's, and leaves a vector of zeros as it is.
  const length = Math.max(Math.sqrt(squares), 1e-12);
  for (let index = 0; index < vector.length; index++) vector[index] /= length;
}
