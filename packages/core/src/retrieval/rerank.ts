import type { Model } from '../contract/model';
import type { FramedText } from '../contract/retrieval';
import { checkChoice, invalidArgument, TokenstepError } from '../errors';
import { exp } from '../numerics/elementary';
import { checkOptionNames } from '../option-names';
import { checkStrings, Framer, RETRIEVAL_OPTIONS, retrievalInfo, type RetrievalOptions } from './framing';

/** How to score documents. */
export interface RerankOptions extends RetrievalOptions {
  /** Whether a score is the model's logit, or its sigmoid, from 0 to 1. Default: what the model's files say. */
  scores?: 'logit' | 'sigmoid';
}

/** The head takes this many documents at once, which is one small batch. */
const HEAD_ROWS = 64;

/**
 * A cross-encoder's score for each document, in the documents' order. A higher score is a better answer to the query. A
 * document's score does not depend on the others.
 *
 * @example
 * ```ts
 * import { cpu } from '@tokenstep/backend-cpu';
 * import { rerank } from '@tokenstep/core';
 *
 * const model = await cpu().load('hf:cross-encoder/ms-marco-MiniLM-L6-v2');
 * console.log(await rerank(model, 'Where is Paris?', ['Paris is in France.', 'Bread needs flour.']));
 * ```
 */
export async function rerank(
  model: Model,
  query: string,
  documents: readonly string[],
  options: RerankOptions = {},
): Promise<number[]> {
  checkOptionNames('rerank', options, { ...RETRIEVAL_OPTIONS, scores: true });
  if (typeof query !== 'string') throw invalidArgument('query', 'a string', query);
  const strings = checkStrings('documents', documents);
  const info = retrievalInfo(model);
  if (!info.scores) {
    const remedy = 'use a cross-encoder, such as hf:cross-encoder/ms-marco-MiniLM-L6-v2';
    throw new TokenstepError('UNSUPPORTED_MODEL', `This model has no head that scores a pair of texts: ${remedy}.`);
  }
  const { scores = info.scores, signal } = options;
  checkChoice('scores', scores, ['logit', 'sigmoid']);

  const framer = new Framer(model, options);
  const queryTokens = await framer.encode(query);
  const pairs: FramedText[] = [];
  for (const [index, document] of strings.entries())
    pairs.push(framer.fit(`Document ${index}, with the query,`, queryTokens, await framer.encode(document)));

  // The head reads the state of the first token, as a language model's reads that of the last.
  const states = await framer.pool(pairs, 'cls');
  const logits: number[] = [];
  for (let first = 0; first < states.length; first += HEAD_ROWS) {
    signal?.throwIfAborted();
    const rows = await Promise.all(states.slice(first, first + HEAD_ROWS).map((state) => model.unembed(state)));
    logits.push(...rows.map(([logit]) => logit));
  }
  return scores === 'logit' ? logits : logits.map((logit) => 1 / (1 + exp(-logit)));
}
