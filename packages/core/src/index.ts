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
export type { ReplyFormat } from './chat/format/reply-format';
export type { ReplyMarkers } from './chat/format/reply-markers';
export { TOOL_FORMATS, type ToolFormat } from './chat/format/tool-formats';
export type { Notation, TaggedArguments, ToolSyntax } from './chat/format/tool-syntax';
export type { Reply, ReplyCall, ReplyEvent } from './chat/parser/reply';
export { createReplyParser, type ReplyOptions, type ReplyParser } from './chat/parser/reply-parser';
export { detectReplyFormat } from './chat/prompt/detect-format';
export type { Backend, LoadOptions, LoadProgress } from './contract/backend';
export type { ChatOptions, FunctionTool, Message, Tool, ToolCall } from './contract/chat';
export type { BatchReport, Counters, Durations, OperationTime, Transfers, WeightReads } from './contract/counters';
export type { Drafter, DraftRequest, DraftSetup } from './contract/drafter';
export type { DraftHeadInfo, Model, ModelInfo, RecommendedSampling } from './contract/model';
export type { Phase, PhaseRecorder } from './contract/phases';
export type { Candidate, ReductionOptions, Reductions } from './contract/reductions';
export type { FramedText, Pooling, PoolOptions, RetrievalInfo } from './contract/retrieval';
export type { Draw, SampleContext, Sampler, TopSampler } from './contract/sampler';
export type { CacheUsage, Capacity, SchedulerOptions, SequenceOptions } from './contract/scheduling';
export type { AheadOptions, GreedyOptions, Sequence, StepOptions } from './contract/sequence';
export type { Token } from './contract/token';
export type { DecodeOptions, EncodeOptions, SpecialTokens, Tokenizer } from './contract/tokenizer';
export type { AdaptOptions, ControlVectorFile, Lora, SteeringVector } from './contract/variant';
export { crossCheck } from './cross-check/cross-check';
export { acceptDraft } from './decoding/accept-draft';
export { adaptiveLength } from './decoding/adaptive-length';
export { createDecoder } from './decoding/decoder';
export type { Choice, Decoder, DecoderOptions, DecodeStep, DecodingOptions } from './decoding/decoder-types';
export { fixedLength, type DraftOutcome, type DraftPolicy } from './decoding/draft-length';
export { readLogprobs, type Logprob, type TokenLogprobs } from './decoding/logprobs';
export { readSignals, type SignalOptions, type TokenSignals, type WindowSignals } from './decoding/signals';
export type { SpeculationStatistics, TokenOrigin } from './decoding/statistics';
export { TokenstepError, type ErrorCode } from './errors';
export { generate, stream } from './generation/generate';
export type { Hook, HookAction, HookResult, PromptEvent, TokenEvent } from './generation/hooks';
export { generateMany, streamMany } from './generation/many';
export type { DropTurnsOptions, GenerateManyOptions, GenerateOptions, WindowOptions } from './generation/options';
export type { FinishReason, GenerateResult, Injection, Output, StreamChunk, Usage } from './generation/result';
export type { GenerationOutcome, GenerationSetup, Recorder, Telemetry } from './generation/telemetry';
export { exp, log } from './numerics/elementary';
export { greedyToken, reduce } from './numerics/reduce';
export { logSoftmax, softmax } from './numerics/softmax';
export { embed, type EmbedOptions } from './retrieval/embed';
export type { RetrievalOptions } from './retrieval/framing';
export { rerank, type RerankOptions } from './retrieval/rerank';
export { choose, type ChooseResult, type ContinuationScore } from './scoring/choose';
export { score, type Score, type ScoreOptions } from './scoring/score';
export type { ScoringOptions } from './scoring/score-tokens';
export type { CacheLoad, CacheRefusal, CacheSource } from './contract/saved-cache';
export { loadSessionCache, saveSessionCache } from './session/session-cache';
export type { SavedSamplerState, SavedSession } from './session/saved';
export { createSession, restoreSession, type Session, type SessionTransaction } from './session/session';
export { decodeText } from './text/decode-text';
export { healPrompt, type Healing, type HealingOptions } from './text/healing';
export { fillInTheMiddle, type InfillOptions, type InfillPrompt } from './text/infill';
export { createStopMatcher, type StopMatcher } from './text/stop-matcher';
export { createTextStream, type TextStream } from './text/text-stream';
