// Versions 3 and 4 of the AI SDK's provider specification differ only in what a model here never gives, such as files.
// The package that declares version 4 needs Node 22, so what a model takes of either version is declared here.
import type {
  LanguageModelV3CallOptions,
  LanguageModelV3Content,
  LanguageModelV3FunctionTool,
  LanguageModelV3ProviderTool,
  LanguageModelV3StreamPart,
  SharedV3Warning,
} from '@ai-sdk/provider';
import type { ThinkingEffort } from '@tokenstep/chat';

/** Version 6 of the AI SDK takes models of `'v3'`, and version 7 takes those of either. */
export type SpecificationVersion = 'v3' | 'v4';

/** What a tool gave. */
export type ToolOutput =
  | { readonly type: 'text' | 'error-text'; readonly value: string }
  | { readonly type: 'json' | 'error-json'; readonly value: unknown }
  | { readonly type: 'execution-denied'; readonly reason?: string }
  | { readonly type: 'content'; readonly value: readonly { readonly type: string; readonly text?: string }[] };

/** A part of a message of the prompt. */
export type PromptPart =
  | { readonly type: 'text' | 'reasoning'; readonly text: string }
  | { readonly type: 'tool-call'; readonly toolCallId: string; readonly toolName: string; readonly input: unknown }
  | {
      readonly type: 'tool-result';
      readonly toolCallId: string;
      readonly toolName: string;
      readonly output: ToolOutput;
    }
  | { readonly type: 'file' | 'reasoning-file'; readonly mediaType: string }
  | { readonly type: 'custom' | 'tool-approval-response' };

/** A message of the prompt. */
export type PromptMessage =
  | { readonly role: 'system'; readonly content: string }
  | { readonly role: 'user' | 'assistant' | 'tool'; readonly content: readonly PromptPart[] };

/** What the SDK passes to a language model. */
export interface CallOptions extends Omit<LanguageModelV3CallOptions, 'prompt' | 'tools' | 'providerOptions'> {
  /** The conversation. */
  prompt: readonly PromptMessage[];
  /** What the model may call. */
  tools?: readonly (
    | (Omit<LanguageModelV3FunctionTool, 'inputExamples' | 'providerOptions'> & { inputExamples?: readonly unknown[] })
    | LanguageModelV3ProviderTool
  )[];
  /** How long to think. Version 7 of the SDK has it. */
  reasoning?: 'provider-default' | 'none' | ThinkingEffort | 'max';
  /** Options by provider. There are none for this one. */
  providerOptions?: Readonly<Record<string, unknown>>;
}

/** A part of a streamed answer. */
export type StreamPart = Exclude<LanguageModelV3StreamPart, { type: 'file' }>;

/** How an answer ended. */
export type Finish = Omit<Extract<StreamPart, { type: 'finish' }>, 'type'>;

/** A part of a whole answer. */
export type Content = Extract<LanguageModelV3Content, { type: 'text' | 'reasoning' | 'tool-call' }>;

/** What every model of a provider has. */
export interface NamedModel<Version extends SpecificationVersion> {
  /** The version of the specification that it implements. */
  readonly specificationVersion: Version;
  /** Always `'tokenstep'`. */
  readonly provider: string;
  /** Its name among the provider's models. */
  readonly modelId: string;
}

/** A model for `generateText` and `streamText`. */
export interface TokenstepLanguageModel<Version extends SpecificationVersion = 'v3'> extends NamedModel<Version> {
  /** The addresses that the SDK should not download. */
  supportedUrls: Record<string, RegExp[]>;
  /** Gives a whole answer. */
  doGenerate(call: CallOptions): Promise<Finish & { content: Content[]; warnings: SharedV3Warning[] }>;
  /** Gives an answer as it is generated. */
  doStream(call: CallOptions): Promise<{ stream: ReadableStream<StreamPart> }>;
}
