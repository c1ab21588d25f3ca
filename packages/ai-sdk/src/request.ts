import type { LanguageModelV3CallOptions, SharedV3Warning } from '@ai-sdk/provider';
import type { ChatRequest } from '@tokenstep/chat';
import type { OptionNames } from '@tokenstep/core/authoring';
import type { SamplerOptions } from '@tokenstep/sampler';
import { toMessages } from './messages';

/** What the AI SDK has no setting for. Those that it inherits are passed on to `chat`. */
export interface ModelSettings extends Pick<
  ChatRequest,
  | 'thinking'
  | 'chat'
  | 'format'
  | 'parallelCalls'
  | 'describeSchema'
  | 'drafter'
  | 'draftLength'
  | 'hooks'
  | 'telemetry'
  | 'priority'
  | 'cacheKey'
> {
  /** Any of the sampler's controls. A call's own `temperature`, `topP`, `topK`, penalties and `seed` win. */
  sampling?: SamplerOptions;
}

export const MODEL_SETTINGS: OptionNames<ModelSettings> = {
  sampling: true,
  thinking: true,
  chat: true,
  format: true,
  parallelCalls: true,
  describeSchema: true,
  drafter: true,
  draftLength: true,
  hooks: true,
  telemetry: true,
  priority: true,
  cacheKey: true,
};

export function toChatRequest(settings: ModelSettings, call: LanguageModelV3CallOptions): ChatRequest {
  const { sampling, ...passed } = settings;
  const { responseFormat, toolChoice: choice = { type: 'auto' } } = call;
  const offered = choice.type === 'none' ? [] : (call.tools ?? []).filter((tool) => tool.type === 'function');
  const json = responseFormat?.type === 'json' ? responseFormat : undefined;

  const messages = call.prompt.flatMap(toMessages);
  if (json?.description && settings.describeSchema !== false) {
    const firstTurn = messages.findIndex(({ role }) => role !== 'system');
    messages.splice(Math.max(firstTurn, 0), 0, { role: 'system', content: json.description });
  }
  return {
    ...passed,
    ...samplerOptions(call, sampling),
    messages,
    tools: offered.map(({ name, description, inputSchema, strict }) => ({
      name,
      description,
      parameters: { ...inputSchema },
      strict,
    })),
    toolChoice: choice.type === 'tool' ? { name: choice.toolName } : choice.type,
    schema: json && (json.schema ?? { type: ['object', 'array'] }),
    stop: call.stopSequences,
    maxTokens: call.maxOutputTokens,
    signal: call.abortSignal,
  };
}

function samplerOptions(call: LanguageModelV3CallOptions, given: SamplerOptions = {}): SamplerOptions {
  // As with hosted models, penalties count only what was generated.
  const options = { penalizePrompt: false, ...given };
  for (const key of ['temperature', 'topP', 'topK', 'presencePenalty', 'frequencyPenalty', 'seed'] as const) {
    options[key] = call[key] ?? given[key];
  }
  return options;
}

export function warningsOf({ tools = [], providerOptions }: LanguageModelV3CallOptions): SharedV3Warning[] {
  const features = tools.flatMap((tool) => {
    if (tool.type === 'provider') return `the provider's tool ${tool.id}`;
    return tool.inputExamples ? `inputExamples of ${tool.name}` : [];
  });
  if (providerOptions?.tokenstep) features.push('providerOptions.tokenstep: give settings with the name of the model');
  return features.map((feature) => ({ type: 'unsupported', feature }));
}
