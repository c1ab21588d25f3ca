/**
 * The contract that every backend keeps, and a ready-made generation loop on top of it.
 *
 * @example
 * ```ts
 * import { cpu } from '@tokenstep/backend-cpu';
 * import { generate } from '@tokenstep/core';
 *
 * const model = await cpu().load('hf:openai-community/gpt2');
 * const { text } = await generate(model, { prompt: 'Once upon a time', maxTokens: 32 });
 * console.log(text);
 * ```
 *
 * @module @tokenstep/core
 */
export type { Backend, LoadOptions, LoadProgress } from './contract/backend';
export type { ChatOptions, FunctionTool, Message, Tool, ToolCall } from './contract/chat';
export type { CacheUsage, Model, ModelInfo, SequenceOptions } from './contract/model';
export type { Candidate, ReductionOptions, Reductions } from './contract/reductions';
export type { SampleContext, Sampler } from './contract/sampler';
export type { Sequence, StepOptions } from './contract/sequence';
export { checkTokens, type Token } from './contract/token';
export type { DecodeOptions, EncodeOptions, Tokenizer } from './contract/tokenizer';
export { checkChoice, checkInteger, invalidArgument, TokenstepError, type ErrorCode } from './errors';
export { generate, stream } from './generation/generate';
export type { GenerateOptions } from './generation/options';
export type { FinishReason, GenerateResult, StreamChunk, Usage } from './generation/result';
export { exp, log } from './numerics/elementary';
export { greedyToken, reduce, type RowScan, type ScanRequest } from './numerics/reduce';
export { createModel } from './runtime/create-model';
export type { Chunk, Engine, RowRequest, RowResult } from './runtime/engine';
export { createTextStream, decodeTokens, type TextStream } from './text/text-stream';
