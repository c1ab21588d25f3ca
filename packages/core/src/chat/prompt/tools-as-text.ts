// What a chat template would leave out of a conversation with tools, written as the text of ordinary messages.
import type { Message, Tool } from '../../contract/chat';
import { spacedJson } from '../../json';
import { THINK_TAGS, type ReplyMarkers } from '../format/reply-markers';
import type { ToolSyntax } from '../format/tool-syntax';
import { writeCalls } from '../format/write-calls';

const EXAMPLE = { id: 'call00000', name: 'tool_name', arguments: { parameter_name: 'value' } };

export function describeTools(tools: readonly Tool[], syntax: Required<ToolSyntax>): string {
  return [
    'You can use these tools. The parameters of each are given as a JSON Schema.',
    tools.map(({ name, description, parameters }) => spacedJson({ name, description, parameters })).join('\n'),
    'When you need a tool, call it in exactly this form, and then stop:',
    writeCalls(syntax, [EXAMPLE]),
    'Its result comes in the next message. Once you know enough, answer in plain words.',
  ].join('\n\n');
}

/** A model that sees only the results of its calls makes them again. It also needs the thinking that led to them. */
export function callsAsText(message: Message, syntax: Required<ToolSyntax>, markers = THINK_TAGS): Message {
  const { toolCalls = [], thinking, content, ...rest } = message;
  if (toolCalls.length === 0) return message;
  const parts = [thinking ? enclose(thinking, markers) : '', content, writeCalls(syntax, toolCalls)];
  return { ...rest, content: parts.filter((part) => part !== '').join('\n') };
}

function enclose(thinking: string, { thinkingStart, thinkingEnd }: ReplyMarkers): string {
  return `${thinkingStart}\n${thinking}\n${thinkingEnd}`;
}

/** Results become the user's turn. Many templates need the roles to alternate, so it takes in a question that follows. */
export function resultsAsText(messages: readonly Message[]): Message[] {
  const turns: Message[] = [];
  messages.forEach((message, index) => {
    const isResult = message.role === 'tool';
    const content = isResult ? `<tool_response>\n${message.content}\n</tool_response>` : message.content;
    const joinsLast = index > 0 && messages[index - 1].role === 'tool' && (isResult || message.role === 'user');
    if (joinsLast) turns.push({ role: 'user', content: `${(turns.pop() as Message).content}\n${content}` });
    else turns.push(isResult ? { role: 'user', content } : message);
  });
  return turns;
}
