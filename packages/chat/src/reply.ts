import type {
  GenerateResult,
  Injection,
  Message,
  ReplyCall,
  ReplyEvent,
  ReplyParser,
  StreamChunk,
  Token,
  TokenstepError,
} from '@tokenstep/core';
import { runInSlices, type Work } from '@tokenstep/core/authoring';

/** A tool call of a reply. */
export interface ChatCall extends ReplyCall {
  /** For the `toolCallId` of its result. Calls are numbered through the conversation, so a seed repeats them too. */
  readonly id: string;
}

/** A finished turn. What it has from `GenerateResult`, such as `tokens` and `usage`, covers all of its parts. */
export interface ChatReply<Value = unknown> extends GenerateResult {
  /** The answer: whatever is neither thinking nor a call. */
  readonly text: string;
  /** What the model thought first. */
  readonly thinking: string;
  /** How many of the tokens came before the end of the thinking's text. */
  readonly thinkingTokens: number;
  /** The tools that it called. A call that was cut off or is malformed has no `arguments`. */
  readonly calls: readonly ChatCall[];
  /** The turn, to add to the conversation. A call with no `arguments` has empty ones here. */
  readonly message: Message;
  /** With a `schema`: the answer, parsed. Absent if the model called a tool instead, or there is a `valueError`. */
  readonly value?: Value;
  /** Why an answer has no value: it was cut short, or it fails a check that JSON Schema does not express. */
  readonly valueError?: TokenstepError;
}

/** What one step added to a turn, which may be nothing while text is held back. */
export interface ChatChunk<Value = unknown> extends Omit<StreamChunk, 'result'> {
  /** More of the answer. */
  readonly text: string;
  /** More of the thinking. */
  readonly thinking: string;
  /** The same in order, with the pieces of any tool calls. */
  readonly events: readonly ReplyEvent[];
  /** The whole turn, on its last chunk only. */
  readonly reply?: ChatReply<Value>;
}

/** Reads one completion of a prepared turn. */
export interface ChatReader {
  /** Takes each of its chunks, in order. The reply has no `value`. */
  read(chunk: StreamChunk): Promise<ChatChunk>;
}

/** What a reply needs to know of its request. */
export interface TurnFacts {
  readonly resumed: ArrayLike<Token>;
  readonly earlierCalls: number;
  readonly droppedMessages: number;
}

export function createReader(parser: ReplyParser, facts: TurnFacts): ChatReader {
  let isFirst = true;
  return {
    async read({ result, ...chunk }) {
      let { injected = [] } = chunk;
      if (isFirst) {
        // The caller already has what the resumed tokens gave.
        const count = facts.resumed.length;
        await runInSlices(readResumed(parser, Array.from(facts.resumed), injected));
        injected = injected.filter(({ index }) => index >= count);
        isFirst = false;
      }
      const events = parser.push({ tokens: chunk.tokens, injected });
      if (result) events.push(...parser.flush());
      const said = (type: 'text' | 'thinking'): string =>
        events.map((event) => (event.type === type ? event.text : '')).join('');
      const read = { ...chunk, text: said('text'), thinking: said('thinking'), events };
      return result ? { ...read, reply: replyOf(result, parser, facts) } : read;
    },
  };
}

function* readResumed(parser: ReplyParser, resumed: readonly Token[], injected: readonly Injection[]): Work {
  for (let start = 0; start < resumed.length; start += 64) {
    const tokens = resumed.slice(start, start + 64);
    parser.push({ tokens, injected: injected.filter(({ index }) => index >= start && index < start + tokens.length) });
    yield;
  }
}

function replyOf(result: GenerateResult, parser: ReplyParser, facts: TurnFacts): ChatReply {
  const { text, thinking } = parser.reply;
  const calls = parser.reply.calls.map((call, index) => ({ id: `call_${facts.earlierCalls + index}`, ...call }));
  const toolCalls = calls.map(({ id, name, arguments: given = {} }) => ({ id, name, arguments: given }));
  return {
    ...result,
    usage: { ...result.usage, droppedMessages: facts.droppedMessages },
    text,
    thinking,
    thinkingTokens: parser.thinkingTokens,
    calls,
    message: {
      role: 'assistant',
      content: text,
      ...(thinking !== '' && { thinking }),
      ...(calls.length > 0 && { toolCalls }),
    },
  };
}
