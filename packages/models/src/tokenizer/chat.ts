import { TokenstepError, type ChatOptions, type Message } from '@tokenstep/core';
import { invalidArgument, isRecord, type Conversation } from '@tokenstep/core/authoring';
import { isText } from '../files/settings';
import { ChatTemplate } from '../jinja/template';
import type { TokenizerDefinition } from './definition';
import { CONTINUATION, type Placeholders } from './placeholders';

/** The date that Llama 3's templates assume when they are given none. */
const DEFAULT_DATE = new Date('2024-07-26T00:00:00Z');

/** Renders conversations in the shape that Hugging Face's templates expect. */
export class ChatRenderer {
  private readonly plain?: ChatTemplate;
  private readonly withTools?: ChatTemplate;

  /** @param adapt - Rewrites what the template would leave out. The markers that it adds become special tokens. */
  constructor(
    private readonly definition: Pick<TokenizerDefinition, 'chatTemplates' | 'namedTokens'>,
    private readonly adapt: (conversation: Conversation, options: ChatOptions) => Conversation = (given) => given,
  ) {
    const { default: plain, tool_use: withTools } = definition.chatTemplates;
    this.plain = plain?.trim() ? new ChatTemplate(plain) : undefined;
    this.withTools = withTools?.trim() ? new ChatTemplate(withTools) : this.plain;
  }

  get hasTemplate(): boolean {
    return this.plain !== undefined;
  }

  /** The conversation as text, with `placeholders` standing in for what the caller's text may not spell. */
  render(messages: readonly Message[], options: ChatOptions, placeholders: Placeholders): string {
    const { continueLastMessage = false, addGenerationPrompt = !continueLastMessage, date = DEFAULT_DATE } = options;
    checkMessages(messages);
    checkObjects('tools', options.tools ?? []);
    if (continueLastMessage && addGenerationPrompt) {
      throw invalidArgument('addGenerationPrompt', 'false when continueLastMessage is set', addGenerationPrompt);
    }
    const safe = {
      messages: placeholders.hide(messages.map(knownFields)),
      tools: placeholders.hide(options.tools ?? []),
    };
    const { messages: adapted, tools } = this.adapt(safe, options);
    const template = tools.length > 0 ? this.withTools : this.plain;
    if (!template) {
      throw new TokenstepError(
        'CHAT_TEMPLATE',
        'This model has no chat template: give a prompt, or load it with a chatTemplate.',
      );
    }

    const turns = adapted.map(templateMessage);
    // The space shows whether the template trims the message.
    if (continueLastMessage) turns[turns.length - 1].content += `${CONTINUATION} `;
    const functions = tools.map((tool) => ('function' in tool ? tool : { type: 'function', function: tool }));
    const variables = {
      ...this.definition.namedTokens,
      tools: tools.length > 0 ? functions : null,
      documents: null,
      ...placeholders.hide(options.variables),
      messages: turns,
      add_generation_prompt: addGenerationPrompt,
    };
    const text = template.render(variables, date);
    return continueLastMessage ? cutAtContinuation(text) : text;
  }
}

/** A caller's messages may have fields of their own, of any size, which no template sees. */
function knownFields({ role, content, name, thinking, toolCalls, toolCallId }: Message): Message {
  const calls = toolCalls?.map((call) => ({ id: call.id, name: call.name, arguments: call.arguments }));
  return { role, content, name, thinking, toolCalls: calls, toolCallId };
}

function templateMessage(message: Message): { content: string } & Record<string, unknown> {
  const { role, content, name, thinking, toolCalls, toolCallId } = message;
  const calls = toolCalls?.map(({ id, ...call }) => ({
    ...(id !== undefined && { id }),
    type: 'function',
    function: call,
  }));
  // Templates have two names for thinking.
  const optional: Record<string, unknown> = {
    name,
    thinking,
    reasoning_content: thinking,
    tool_calls: calls?.length ? calls : undefined,
    tool_call_id: toolCallId,
  };
  const turn: ReturnType<typeof templateMessage> = { role, content };
  for (const key in optional) if (optional[key] !== undefined) turn[key] = optional[key];
  return turn;
}

function cutAtContinuation(text: string): string {
  const end = text.lastIndexOf(CONTINUATION);
  if (end < 0) {
    throw new TokenstepError(
      'CHAT_TEMPLATE',
      'The chat template leaves out the last message, so it cannot be continued: give a prompt.',
    );
  }
  return text[end + CONTINUATION.length] === ' ' ? text.slice(0, end) : text.slice(0, end).trimEnd();
}

function checkMessages(messages: unknown): void {
  if (!Array.isArray(messages)) throw invalidArgument('messages', 'an array', messages);
  if (messages.length === 0) throw new TokenstepError('EMPTY_INPUT', 'There are no messages: give at least one.');
  messages.forEach((message: unknown, index) => {
    for (const field of ['role', 'content']) {
      const value = isRecord(message) ? message[field] : undefined;
      if (!isText(value)) throw invalidArgument(`messages[${index}].${field}`, 'a string', value);
    }
    checkObjects(`messages[${index}].toolCalls`, (message as Message).toolCalls ?? []);
    (message as Message).toolCalls?.forEach((call, at) => {
      const name = `messages[${index}].toolCalls[${at}]`;
      if (!isText(call.name)) throw invalidArgument(`${name}.name`, 'a string', call.name);
    });
  });
}

function checkObjects(name: string, list: unknown): void {
  if (!Array.isArray(list) || !list.every(isRecord)) throw invalidArgument(name, 'an array of objects', list);
}
