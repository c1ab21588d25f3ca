import { detectReplyFormat, TokenstepError } from '@tokenstep/core';
import type { Message, Model, ReplyFormat, Tool } from '@tokenstep/core';
import { encodePrompt, type Prompt } from '@tokenstep/core/authoring';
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
  { dropTurns, maxTokens, window }: LoopOptions,
): TurnPrompt {
  const { tokenizer } = model;
  const { tools, schema, describeSchema = true, chat, format: corrections = {}, thinkingPlan } = turn;
  const messages = schema !== undefined && describeSchema ? withSchema(turn.messages, schema) : turn.messages;
  // A template whose calls cannot be read is treated as one that knows no tools.
  const { toolFormat = detectReplyFormat(tokenizer, []).toolFormat ?? 'generic' } = corrections;

  const encode = (more?: object): Prompt => {
    const variables = { ...thinkingPlan.variables, ...more, ...chat?.variables };
    const options = { ...chat, variables, tools, toolFormat, adapt: true };
    return encodePrompt(model, { messages, chat: options, dropTurns, maxTokens, window });
  };
  const prompt = thinkingPlan.effort === undefined ? encode() : encodeWithEffort(encode, thinkingPlan.effort);
  const detected = detectReplyFormat(tokenizer, prompt.tokens, corrections.markers);
  return { ...prompt, format: { ...detected, toolFormat, thinking: corrections.thinking ?? detected.thinking } };
}

/** Some templates refuse the levels that their model lacks. The budget holds without them. */
function encodeWithEffort(encode: (variables?: object) => Prompt, effort: string): Prompt {
  try {
    return encode({ reasoning_effort: effort });
  } catch (error) {
    if (error instanceof TokenstepError && error.code === 'CHAT_TEMPLATE') return encode();
    throw error;
  }
}

/** A grammar only forbids, so the model would otherwise never see the schema's descriptions. */
function withSchema(messages: readonly Message[], schema: AnswerSchema): readonly Message[] {
  const content = `Answer with JSON that fits this schema: ${JSON.stringify(toJsonSchema(schema))}`;
  const firstTurn = messages.findIndex(({ role }) => role !== 'system' && role !== 'developer');
  return messages.toSpliced(firstTurn < 0 ? messages.length : firstTurn, 0, { role: 'system', content });
}
