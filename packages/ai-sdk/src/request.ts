import type { ChatRequest, Thinking } from '@tokenstep/chat';
import type { Drafter, Model } from '@tokenstep/core';
import type { OptionNames } from '@tokenstep/core/authoring';
import type { SamplerOptions } from '@tokenstep/sampler';
import { chooseDrafter } from '@tokenstep/speculative';
import { toMessages } from './messages';
import type { CallOptions } from './specification';

/** What the AI SDK has no setting for. Those that it inherits are passed on to `chat`. */
export interface ModelSettings extends Pick<
  ChatRequest,
  | 'thinking'
  | 'chat'
  | 'format'
  | 'parallelCalls'
  | 'describeSchema'
  | 'draftLength'
  | 'hooks'
  | 'telemetry'
  | 'priority'
  | 'cacheKey'
> {
  /** Any of the sampler's controls. A call's own `temperature`, `topP`, `topK`, penalties and `seed` win. */
  sampling?: SamplerOptions;
  /** Default: the model's prediction head if one was loaded, and lookup otherwise. `false` turns that off. */
  drafter?: Drafter | false;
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

export function toChatRequest(model: Model, settings: ModelSettings, call: CallOptions): ChatRequest {
  const { sampling, drafter, ...passed } = settings;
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
    drafter: chooseDrafter(model, drafter),
    messages,
    tools: offered.map(({ name, description, inputSchema, strict }) => ({
      name,
      description,
      parameters: { ...inputSchema },
      strict,
    })),
    toolChoice: choice.type === 'tool' ? { name: choice.toolName } : choice.type,
    schema: json && (json.schema ?? { type: ['object', 'array'] }),
    thinking: thinkingOf(call, settings.thinking),
    stop: call.stopSequences,
    maxTokens: call.maxOutputTokens,
    signal: call.abortSignal,
  };
}

function samplerOptions(call: CallOptions, given: SamplerOptions = {}): SamplerOptions {
  // As with hosted models, penalties count only what was generated.
  const options = { penalizePrompt: false, ...given };
  for (const key of ['temperature', 'topP', 'topK', 'presencePenalty', 'frequencyPenalty', 'seed'] as const) {
    options[key] = call[key] ?? given[key];
  }
  return options;
}

/** A call's own `reasoning` wins over the model's setting. */
function thinkingOf({ reasoning = 'provider-default' }: CallOptions, setting?: Thinking): Thinking | undefined {
  if (reasoning === 'provider-default') return setting;
  if (reasoning === 'none') return false;
  return { effort: reasoning === 'max' ? 'xhigh' : reasoning };
}
