import { UnsupportedFunctionalityError } from '@ai-sdk/provider';
import type { Message, ToolCall } from '@tokenstep/core';
import { isRecord } from '@tokenstep/core/authoring';
import type { PromptMessage, ToolOutput } from './specification';

/** The turns of one of the SDK's messages. Each tool result is a turn of its own. */
export function toMessages({ role, content }: PromptMessage): Message[] {
  if (role === 'system') return [{ role, content }];
  const said = { text: [] as string[], reasoning: [] as string[] };
  const toolCalls: ToolCall[] = [];
  const results: Message[] = [];
  for (const part of content) {
    if (part.type === 'text' || part.type === 'reasoning') said[part.type].push(part.text);
    else if (part.type === 'tool-call')
      toolCalls.push({ id: part.toolCallId, name: part.toolName, arguments: argumentsOf(part.input) });
    else if (part.type === 'tool-result') {
      results.push({ role: 'tool', toolCallId: part.toolCallId, name: part.toolName, content: textOf(part.output) });
    } else if (part.type === 'file' || part.type === 'reasoning-file') unsupported(`files (${part.mediaType})`);
  }
  if (role === 'tool') return results;
  const thinking = said.reasoning.join('\n');
  return [{ role, content: said.text.join('\n'), ...(thinking !== '' && { thinking }), toolCalls }, ...results];
}

/** The input of a malformed call may be anything, and templates take only an object. */
function argumentsOf(input: unknown): ToolCall['arguments'] {
  return isRecord(input) ? input : {};
}

function textOf(output: ToolOutput): string {
  switch (output.type) {
    case 'text':
    case 'error-text':
      return output.value;
    case 'json':
    case 'error-json':
      return JSON.stringify(output.value);
    case 'execution-denied':
      return output.reason ?? 'The call was denied.';
    case 'content':
      return output.value
        .map((part) => (part.type === 'text' ? part.text : unsupported(`${part.type} in a tool result`)))
        .join('\n');
  }
}

function unsupported(functionality: string): never {
  throw new UnsupportedFunctionalityError({ functionality });
}
