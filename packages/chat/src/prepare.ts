import { createReplyParser, TokenstepError } from '@tokenstep/core';
import type { Drafter, GenerateOptions, Model, ReplyFormat, SampleContext, Sampler } from '@tokenstep/core';
import type { Telemetry, Token } from '@tokenstep/core';
import { checkSampler, invalidArgument } from '@tokenstep/core/authoring';
import { compileReplyGrammar, type Constraint } from '@tokenstep/grammar';
import { createSampler, withProcessor, type Processor, type SamplerOptions } from '@tokenstep/sampler';
import { chainDrafters } from '@tokenstep/speculative';
import { closingThinking } from './close-thinking';
import { writePrompt } from './prompt';
import { createReader, type ChatReader } from './reply';
import { splitRequest, type ChatRequest, type LoopOptions, type TurnOptions } from './request';
import { samplingFor } from './sampling';
import { planThinking } from './thinking';
import { grammarTool, promptTool, readTools, type PlainTool } from './tools';

/** A turn that is ready to generate. Dispose of it when its generations have ended. */
export interface PreparedChat extends Disposable {
  /** For `stream`, or with an `n` for `streamMany`. */
  readonly options: GenerateOptions<unknown> & { readonly prompt: readonly Token[] };
  /** How the model writes its reply. */
  readonly format: ReplyFormat;
  /** Whether a grammar constrains the reply. */
  readonly hasGrammar: boolean;
  /** Starts reading one completion. */
  reader(): ChatReader;
  /** Lets go of the grammar. */
  dispose(): void;
}

/**
 * All that `streamChat` does before its first step, for a front end that wants several completions of one turn, or wants
 * a bad request to fail before its response begins.
 */
export async function prepareChat(model: Model, request: Omit<ChatRequest, 'onChunk'>): Promise<PreparedChat> {
  const { turn, sampling, loop } = splitRequest(request);
  const { tokenizer } = model;
  if (!loop.keepPartial) loop.signal?.throwIfAborted();
  const tools = readTools(turn.tools);
  const thinkingPlan = planThinking(turn.thinking);
  const freeSampler = samplerOf(model, sampling, loop.sampler);

  const { tokens, format, droppedMessages } = await writePrompt(
    model,
    { ...turn, tools: tools.map(promptTool), thinkingPlan },
    loop,
  );
  const budget = format.thinking === 'none' ? Infinity : thinkingPlan.budget;
  checkBudgetFitsWindow(model, budget, loop.window);

  const constraint = await compileIfNeeded(model, turn, tools, format);
  try {
    if (!loop.hooks?.length) await constraint?.catchUp(Array.from(loop.resume ?? []));
  } catch (error) {
    constraint?.dispose();
    throw error;
  }
  const grammar = constraint && (loop.window ? constraint : readingInjections(constraint));
  let sampler = grammar ? withProcessor(freeSampler, grammar.processor) : freeSampler;
  if (format.thinking !== 'none') sampler = closingThinking(sampler, model, format, budget);

  const parsing = {
    format,
    tools: turn.toolChoice === 'none' ? [] : tools,
    stop: loop.stop,
    collect: loop.collect !== false || turn.schema !== undefined,
  };
  const earlierCalls = turn.messages.reduce((count, { toolCalls }) => count + (toolCalls?.length ?? 0), 0);
  const dispose = (): void => constraint?.dispose();
  return {
    options: {
      ...loop,
      prompt: tokens,
      sampler,
      drafter: chainDrafters(grammar?.drafter, loop.drafter),
      telemetry: loop.telemetry && asChat(loop.telemetry),
    },
    format,
    hasGrammar: constraint !== undefined,
    reader: () =>
      createReader(createReplyParser(tokenizer, parsing), {
        resumed: loop.resume ?? [],
        earlierCalls,
        droppedMessages,
      }),
    dispose,
    [Symbol.dispose]: dispose,
  };
}

function samplerOf(model: Model, sampling: SamplerOptions, given?: Sampler<unknown>): Sampler<unknown> {
  if (!given) return createSampler(samplingFor(model, sampling));
  checkSampler(given);
  const ignored = Object.keys(sampling).at(0);
  if (ignored === undefined) return given;
  throw new TokenstepError(
    'INVALID_ARGUMENT',
    `${ignored} would have no effect beside sampler: give it to that sampler, or leave the sampler out.`,
  );
}

/** A window keeps the newest half of what it holds, and the budget must see the reply from its start. */
function checkBudgetFitsWindow(model: Model, budget: number, window: LoopOptions['window']): void {
  if (!window || budget === Infinity) return;
  const { size = model.info.contextLength, keep = 0 } = window === true ? {} : window;
  const most = Math.floor((size - keep) / 4);
  if (budget > most) throw invalidArgument('thinking.budget', `at most ${most}, a quarter of the window`, budget);
}

/** A reply that may be anything needs no grammar. A model that was not trained to call tools needs one to do so. */
async function compileIfNeeded(
  model: Model,
  { schema, grammar, chat, messages, toolChoice = 'auto', parallelCalls = true }: TurnOptions,
  tools: readonly PlainTool[],
  format: ReplyFormat,
): Promise<Constraint | undefined> {
  const isCallRequired = toolChoice !== 'auto' && toolChoice !== 'none';
  const hasRulesForCalls =
    toolChoice === 'none' || !parallelCalls || format.toolFormat === 'generic' || tools.some(({ strict }) => strict);
  const hasRulesForAnswer = schema !== undefined || grammar !== undefined;
  if (hasRulesForAnswer && chat?.continueLastMessage && messages.at(-1)?.content) {
    throw new TokenstepError(
      'INVALID_ARGUMENT',
      'A schema or a grammar describes a whole answer, so it cannot continue one: leave out the message that begins it.',
    );
  }
  const isNeeded = hasRulesForAnswer || isCallRequired || (tools.length > 0 && hasRulesForCalls);
  if (!isNeeded) return undefined;
  return compileReplyGrammar(model, {
    format,
    schema,
    grammar,
    tools: tools.map(grammarTool),
    toolChoice,
    parallelCalls,
  });
}

/** With no window, the history is the whole reply. The grammar then reads what a hook injected as part of it. */
function readingInjections({ processor, drafter }: Constraint): { processor: Processor; drafter: Drafter } {
  const whole = (context?: SampleContext<unknown>): SampleContext<unknown> => ({ ...context, droppedTokens: 0 });
  return {
    processor: (logits, history, context) => processor(logits, history, whole(context)),
    drafter: {
      ...drafter,
      draft: (request, run) => drafter.draft({ ...request, context: whole(request.context) }, run),
    },
  };
}

/** The loop is given tokens, and so cannot tell that they are a chat. */
function asChat(telemetry: Telemetry): Telemetry {
  return { start: (model, setup) => telemetry.start(model, { ...setup, isChat: true }) };
}
