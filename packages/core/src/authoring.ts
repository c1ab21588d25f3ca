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
export {
  around,
  fillPattern,
  openingOf,
  patternParts,
  tagsOf,
  type Hole,
  type PatternPart,
} from './chat/format/pattern';
export { isReplyMarker, noToolFormat, resolveFormat, type ReplySyntax } from './chat/format/reply-format';
export { GEMMA_QUOTE } from './chat/format/tool-syntax';
export { writeKey, writeValue } from './chat/format/write-calls';
export { parameterTypes } from './chat/parser/parameter-types';
export { adaptChat, type Conversation } from './chat/prompt/adapt-chat';
export { LOAD_OPTIONS } from './contract/backend';
export { bareTool, withInstruction } from './contract/chat';
export { checkSampler, drawSeed } from './contract/sampler';
export { checkTokens } from './contract/token';
export { checkChoice, checkInteger, checkNumber, invalidArgument } from './errors';
export { GENERATE_OPTIONS } from './generation/options';
export { encodePrompt, encodeText, type Prompt, type PromptOptions } from './generation/prompt';
export { failure } from './generation/telemetry';
export { isRecord, jsonTypeOf, nestsWithin, type JsonValueType } from './json';
export { nextAbove } from './numerics/next-above';
export { checkedBest, scanRow, type RowScan, type ScanRequest } from './numerics/reduce';
export { checkOptionNames, type OptionNames } from './option-names';
export type { Adaptation } from './runtime/adaptation';
export { createCacheBudget, type CacheBudget, type MemoryReading } from './runtime/cache/budget';
export { createModel } from './runtime/create-model';
export { FINAL_STATE, hiddenStateName, NOISE_TOKENS, TOKEN_TYPES } from './runtime/engine';
export type {
  Chunk,
  ChunkDraw,
  ChunkState,
  DeviceWork,
  Engine,
  EngineBlocks,
  EngineEntry,
  EngineMeter,
  EngineStates,
  EngineVariant,
  EngineWindow,
  PagedGroup,
  PageList,
  Repeat,
  RowRequest,
  RowResult,
  WindowPages,
} from './runtime/engine';
export { scoreTokens } from './scoring/score-tokens';
export { isSliceOver, nextTurn, runAtOnce, runInSlices, type Work } from './slices';
export { cleanText, createFileDecoder } from './text/decode-text';
export { decodeTokens } from './text/text-stream';
