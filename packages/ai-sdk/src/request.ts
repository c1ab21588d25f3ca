import { UnsupportedFunctionalityError } from '@ai-sdk/provider';
import type { LanguageModelV3CallOptions, LanguageModelV3FunctionTool, SharedV3Warning } from '@ai-sdk/provider';
import { createReplyParser, detectReplyFormat, withVisibleCalls } from '@tokenstep/core';
import type { ChatOptions, GenerateOptions, Message, Model, ReplyFormat, ReplyParser, Tool } from '@tokenstep/core';
import { compileReplyGrammar, type Constraint } from '@tokenstep/grammar';
import { createSampler, type SamplerOptions, type SamplerState } from '@tokenstep/sampler';
import { chainDrafters } from '@tokenstep/speculative';
import { toMessages } from './messages';

/** What the AI SDK has no setting for. Those that it inherits are passed on to `stream`. */
export interface ModelSettings extends Pick<
  GenerateOptions,
  'drafter' | 'draftLength' | 'hooks' | 'telemetry' | 'priority' | 'cacheKey'
> {
  /** Any of the sampler's controls. A call's own `temperature`, `topP`, `topK`, penalties and `seed` win. */
  sampling?: SamplerOptions;
  /** For the chat template, such as `{ variables: { enable_thinking: false } }`. */
  chat?: Pick<ChatOptions, 'variables' | 'date'>;
  /** Corrects what is detected from the chat template. */
  format?: Partial<ReplyFormat>;
  /** Whether one step may call several tools. Default: true. */
  parallelCalls?: boolean;
  /** Whether the system message gives the schema of a structured output. It is enforced either way. Default: true. */
  describeSchema?: boolean;
}

/** A call, ready to run. Its constraint is to be disposed of. */
export interface Request {
  readonly options: GenerateOptions<SamplerState>;
  readonly parser: ReplyParser;
  readonly constraint?: Constraint;
  readonly warnings: SharedV3Warning[];
}

export async function readRequest(
  model: Model,
  settings: ModelSettings,
  call: LanguageModelV3CallOptions,
): Promise<Request> {
  const { sampling, chat, format: corrections, parallelCalls = true, describeSchema = true, ...passed } = settings;
  const { responseFormat, toolChoice: choice = { type: 'auto' }, stopSequences: stop } = call;
  const { tokenizer } = model;
  const offered = choice.type === 'none' ? [] : (call.tools ?? []).filter((tool) => tool.type === 'function');
  const tools = offered.map(toTool);
  const json = responseFormat?.type === 'json' ? responseFormat : undefined;
  const schema = json && (json.schema ?? { type: ['object', 'array'] });

  const messages = call.prompt.flatMap(toMessages);
  const told = json && describeSchema ? withInstruction(messages, json) : messages;

  const prompt = tokenizer.encodeChat(withVisibleCalls(tokenizer, told), {
    ...chat,
    tools,
    limit: model.info.contextLength,
  });
  const format = { ...detectReplyFormat(tokenizer, prompt), ...corrections };
  if (tools.length > 0 && !format.toolFormat) {
    const message =
      "This model's chat template has no tool calls in a known format: load it with another chatTemplate.";
    throw new UnsupportedFunctionalityError({ functionality: 'tools', message });
  }
  const parser = createReplyParser(tokenizer, { format, tools, stop });

  const isForced = choice.type === 'required' || choice.type === 'tool';
  const limitsCalls = offered.some(({ strict }) => strict === true || !parallelCalls);
  const constraint =
    schema || isForced || limitsCalls
      ? await compileReplyGrammar(model, {
          format,
          schema,
          parallelCalls,
          tools: offered.map((tool) =>
            (tool.strict ?? isForced)
              ? { ...toTool(tool), strict: tool.strict === true }
              : { name: tool.name, parameters: {} },
          ),
          toolChoice: choice.type === 'tool' ? { name: choice.toolName } : choice.type,
        })
      : undefined;
  try {
    const drafters = [constraint?.drafter, passed.drafter].filter((drafter) => drafter !== undefined);
    const options = {
      ...passed,
      prompt,
      stop,
      maxTokens: call.maxOutputTokens,
      signal: call.abortSignal,
      sampler: createSampler(samplerOptions(call, sampling, constraint)),
      drafter: drafters.length > 1 ? chainDrafters(...drafters) : drafters.at(0),
    };
    return { options, parser, constraint, warnings: warningsOf(call) };
  } catch (error) {
    constraint?.dispose();
    throw error;
  }
}

function toTool({ name, description, inputSchema }: LanguageModelV3FunctionTool): Tool {
  return { name, description, parameters: { ...inputSchema } };
}

/** A grammar only forbids, so the model would otherwise never see the schema's descriptions. */
function withInstruction(
  messages: Message[],
  { schema, description }: { schema?: object; description?: string },
): Message[] {
  const instruction = schema
    ? `Answer with JSON that fits this schema: ${JSON.stringify(schema)}`
    : 'Answer with JSON.';
  const system = messages.at(0)?.role === 'system' ? messages[0] : undefined;
  const content = [system?.content, description, instruction].filter(Boolean).join('\n\n');
  return [{ role: 'system', content }, ...messages.slice(system ? 1 : 0)];
}

function samplerOptions(
  call: LanguageModelV3CallOptions,
  given: SamplerOptions = {},
  constraint?: Constraint,
): SamplerOptions {
  // As with hosted models, penalties count only what was generated.
  const options = { penalizePrompt: false, ...given };
  for (const key of ['temperature', 'topP', 'topK', 'presencePenalty', 'frequencyPenalty', 'seed'] as const) {
    options[key] = call[key] ?? given[key];
  }
  return constraint ? { ...options, processors: [...(given.processors ?? []), constraint.processor] } : options;
}

function warningsOf({ tools = [], providerOptions }: LanguageModelV3CallOptions): SharedV3Warning[] {
  const features = tools.flatMap((tool) => {
    if (tool.type === 'provider') return `the provider's tool ${tool.id}`;
    return tool.inputExamples ? `inputExamples of ${tool.name}` : [];
  });
  if (providerOptions?.tokenstep) features.push('providerOptions.tokenstep: give settings with the name of the model');
  return features.map((feature) => ({ type: 'unsupported', feature }));
}
