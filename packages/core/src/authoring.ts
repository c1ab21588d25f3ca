/**
 * For those who write a backend, a tokenizer or a processor: the runtime that turns an engine into a model, and the
 * checks that give errors their usual form. A program that only generates text needs none of it.
 *
 * @example
 * ```ts
 * import { checkNumber } from '@tokenstep/core/authoring';
 * import type { Processor } from '@tokenstep/sampler';
 *
 * export function capLogits(most: number): Processor {
 *   checkNumber('most', most);
 *   return (logits) => logits.forEach((logit, token) => (logits[token] = Math.min(logit, most)));
 * }
 * ```
 *
 * @module @tokenstep/core/authoring
 */
export { REPLY_MARKERS } from './chat/format';
export { spacedJson } from './chat/json';
export { parameterTypes } from './chat/parameter-types';
export { checkTokens } from './contract/token';
export { checkChoice, checkInteger, checkNumber, invalidArgument } from './errors';
export { checkedBest, scanRow, type RowScan, type ScanRequest } from './numerics/reduce';
export { createModel } from './runtime/create-model';
export type {
  Chunk,
  ChunkState,
  DeviceWork,
  Engine,
  EngineMeter,
  EngineStates,
  RowRequest,
  RowResult,
} from './runtime/engine';
export { decodeTokens } from './text/text-stream';
