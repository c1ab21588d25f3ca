import { detectReplyFormat, TokenstepError } from '@tokenstep/core';
import type { Message, Model, ReplyFormat, Tool } from '@tokenstep/core';
import { encodePrompt, withInstruction, type Prompt } from '@tokenstep/core/authoring';
import { toJsonSchema } from '@tokenstep/grammar';
import type { AnswerSchema, LoopOptions, TurnOptions } from './request';
import type { ThinkingPlan } from './thinking';

/** The prompt of a turn, and how the model will write its reply to it. */
export interface TurnPrompt extends Prompt {
  readonly format: ReplyFormat;
}

export function writePrompt(
  model: Model,
  turn: Omit<TurnOptions, 'tools'> & { tools: readonly Tool[]; thinkingPlan: ThinkingPlan },
  { dropTurns, maxTokens, window, signal, keepPartial }: LoopOptions,
): Promise<TurnPrompt> {
  const { tokenizer } = model;
  const { tools, schema, describeSchema = true, chat, format: corrections = {}, thinkingPlan } = turn;
  const messages = schema !== undefined && describeSchema ? withSchema(turn.messages, schema) : turn.messages;
  // A template whose calls cannot be read is treated as one that knows no tools.
  const { toolFormat: usualFormat = detectReplyFormat(tokenizer, []).toolFormat ?? 'generic' } = corrections;

  async function write(toolFormat: ReplyFormat['toolFormat'], effort?: string): Promise<TurnPrompt> {
    const variables = { ...thinkingPlan.variables, ...(effort && { reasoning_effort: effort }), ...chat?.variables };
    const options = { ...chat, variables, tools, toolFormat, adapt: true };
    const prompt = await encodePrompt(model, {
      messages,
      chat: options,
      dropTurns,
      maxTokens,
      window,
      signal: keepPartial ? undefined : signal,
    });
    const detected = detectReplyFormat(tokenizer, prompt.tokens, corrections.markers);
    return { ...prompt, format: { ...detected, toolFormat, thinking: corrections.thinking ?? detected.thinking } };
  }

  const attempts = [() => write(usualFormat, thinkingPlan.effort)];
  // Some templates refuse the levels that their model lacks. The budget holds without them.
  if (thinkingPlan.effort !== undefined) attempts.push(() => write(usualFormat));
  // Some fail on a schema that their authors did not foresee, such as one with a list of types.
  if (tools.length > 0 && corrections.toolFormat === undefined) attempts.push(() => write('generic'));
  return firstRendered(attempts);
}

/** The first prompt that the chat template does not refuse, or else its first refusal. */
async function firstRendered(attempts: readonly (() => Promise<TurnPrompt>)[]): Promise<TurnPrompt> {
  let refusal: unknown;
  for (const attempt of attempts) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof TokenstepError && error.code === 'CHAT_TEMPLATE')) throw error;
      refusal ??= error;
    }
  }
  throw refusal;
}

/** A grammar only forbids, so the model would otherwise never see the schema's descriptions. */
function withSchema(messages: readonly Message[], schema: AnswerSchema): readonly Message[] {
  return withInstruction(messages, `Answer with JSON that fits this schema: ${JSON.stringify(toJsonSchema(schema))}`);
}
