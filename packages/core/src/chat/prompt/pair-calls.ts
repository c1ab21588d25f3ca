import type { Message, ToolCall } from '../../contract/chat';
import { fillPattern } from '../format/pattern';

/**
 * Numbers the calls of a conversation, and gives each result the id and the name of its call. Mistral's templates take
 * only ids of nine letters and digits, and a random id in the prompt would change the tokens that a seed gives.
 */
export function pairCalls(messages: readonly Message[], idPattern: string): Message[] {
  let count = 0;
  let unanswered: { given: ToolCall; renamed: ToolCall }[] = [];
  const nextId = (name: string): string => {
    const index = String(count++);
    return fillPattern(idPattern, { name, index, id: `call${index.padStart(5, '0')}` });
  };

  return messages.map((message) => {
    if (message.toolCalls?.length) {
      unanswered = message.toolCalls.map((given) => ({ given, renamed: { ...given, id: nextId(given.name) } }));
      return { ...message, toolCalls: unanswered.map(({ renamed }) => renamed) };
    }
    if (message.role !== 'tool') return message;
    // A result with no id answers the first call that is still open, of its own tool if it names one.
    const { toolCallId, name } = message;
    const index = unanswered.findIndex(({ given }) =>
      toolCallId !== undefined && given.id !== undefined
        ? given.id === toolCallId
        : (name ?? given.name) === given.name,
    );
    if (index < 0) return { ...message, toolCallId: nextId(name ?? '') };
    const [{ renamed }] = unanswered.splice(index, 1);
    return { ...message, toolCallId: renamed.id, name: name ?? renamed.name };
  });
}

/** Makes parallel calls into one turn for each, followed by its result. The calls must have been paired. */
export function oneCallEach(messages: readonly Message[]): Message[] {
  const results = new Map(messages.filter(({ role }) => role === 'tool').map((each) => [each.toolCallId, each]));
  const moved = new Set<Message>();
  return messages.flatMap((message) => {
    const { role, toolCalls = [] } = message;
    if (toolCalls.length < 2) return moved.has(message) ? [] : [message];
    return toolCalls.flatMap((call, index) => {
      const turn = { ...(index === 0 ? message : { role, content: '' }), toolCalls: [call] };
      const result = results.get(call.id);
      if (result) moved.add(result);
      return result ? [turn, result] : [turn];
    });
  });
}
