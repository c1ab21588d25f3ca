import {
  bareTool,
  isInstruction,
  withInstruction,
  type ChatOptions,
  type FunctionTool,
  type Message,
  type Tool,
} from '../../contract/chat';
import type { Tokenizer } from '../../contract/tokenizer';
import { resolveToolFormat } from '../format/reply-format';
import { callsAsText, describeTools, resultsAsText } from './tools-as-text';
import { oneCallEach, pairCalls } from './pair-calls';
import { habitsOf, withThinking, type TemplateHabits } from './template-habits';

/** What a chat template is given. */
export interface Conversation {
  /** The messages. */
  readonly messages: readonly Message[];
  /** The tools. */
  readonly tools: readonly (Tool | FunctionTool)[];
}

/**
 * For authors of tokenizers: rewrites what the chat template would leave out or refuse, as {@link ChatOptions.adapt}
 * describes. Call it in `encodeChat` once the caller's text can no longer become special tokens, since it adds markers.
 */
export function adaptChat(
  tokenizer: Tokenizer,
  conversation: Conversation,
  options: Pick<ChatOptions, 'adapt' | 'toolFormat'>,
): Conversation {
  const { adapt = conversation.tools.length > 0 && !habitsOf(tokenizer).listsTools } = options;
  if (!adapt) return conversation;
  const habits = habitsOf(tokenizer);
  const { messages, tools } = adaptTools(conversation, habits, options.toolFormat ?? habits.toolFormat);
  return { messages: adaptRoles(habits.needsThinking ? messages.map(withThinking) : messages, habits), tools };
}

function adaptTools(given: Conversation, habits: TemplateHabits, toolFormat: ChatOptions['toolFormat']): Conversation {
  const syntax = resolveToolFormat(toolFormat ?? 'generic');
  const isGeneric = toolFormat === 'generic';
  const tools = given.tools.map(bareTool).map(withEveryField);

  let messages = pairCalls(given.messages, syntax.id);
  const asText = (message: Message): Message => callsAsText(message, syntax, habits.markers);
  if (isGeneric || !habits.showsCalls) {
    messages = messages.map(asText);
  } else {
    if (!habits.showsParallelCalls) messages = oneCallEach(messages);
    if (!habits.takesThinkingAndText) messages = messages.map(withTextAsThinking);
    if (!habits.showsCallsAfterText) messages = messages.map((each) => (each.content === '' ? each : asText(each)));
  }
  if (isGeneric || !habits.showsResults) messages = resultsAsText(messages);

  const isDescribed = tools.length > 0 && (isGeneric || !habits.listsTools);
  if (!isDescribed) return { messages, tools };
  return { messages: withInstruction(messages, describeTools(tools, syntax)), tools: [] };
}

/** Many templates fail on a tool that lacks one of these. */
function withEveryField(tool: Tool): Tool {
  return {
    ...tool,
    description: tool.description ?? '',
    parameters: { type: 'object', properties: {}, ...tool.parameters },
  };
}

function withTextAsThinking(message: Message): Message {
  const { content, thinking, toolCalls } = message;
  return toolCalls?.length && thinking
    ? { ...message, content: '', thinking: joinTexts([thinking, content]) }
    : message;
}

function adaptRoles(given: readonly Message[], habits: TemplateHabits): readonly Message[] {
  const messages = given.map((message) => {
    if (isInstruction(message)) return { ...message, role: 'system' };
    const isEmptyAnswer = message.role === 'assistant' && message.content === '' && !message.toolCalls?.length;
    return isEmptyAnswer && !habits.takesEmptyAnswer ? { ...message, content: ' ' } : message;
  });

  // A model has learnt one system message at the start, so those that stand there together become one.
  const firstTurn = messages.findIndex(({ role }) => role !== 'system');
  const isJoined = (message: Message, index: number): boolean =>
    message.role === 'system' && (firstTurn < 0 || index < firstTurn || !habits.showsLaterSystem);
  const instructions = messages.filter(isJoined);
  if (instructions.length === 0) return messages;
  const rest = messages.filter((message, index) => !isJoined(message, index));
  const content = joinTexts(instructions.map((message) => message.content));

  const isShown = rest.at(-1)?.role === 'tool' ? habits.showsSystemWithResults : habits.showsSystem;
  if (isShown) return [{ ...instructions[0], content }, ...rest];
  if (rest.at(0)?.role !== 'user') return [{ role: 'user', content }, ...rest];
  return rest.with(0, { ...rest[0], content: joinTexts([content, rest[0].content]) });
}

function joinTexts(texts: readonly string[]): string {
  return texts.filter((text) => text !== '').join('\n\n');
}
