import type { ChatReader, ChatReply } from '@tokenstep/chat';
import type { Logprob, Output, ReplyEvent, StreamChunk, Tokenizer } from '@tokenstep/core';
import { uniqueId } from '../generation/job';
import type { ChoiceWriter } from '../generation/task';

interface Delta {
  role?: 'assistant';
  content?: string;
  reasoning_content?: string;
  tool_calls?: CallDelta[];
}

interface CallDelta {
  index: number;
  id?: string;
  type?: 'function';
  function: { name?: string; arguments: string };
}

/** A choice of a chat completion: its thinking, its text and its tool calls. */
export class ChatWriter implements ChoiceWriter {
  private hasBegun = false;
  private reply?: ChatReply;

  constructor(
    private readonly tokenizer: Tokenizer,
    private readonly reader: ChatReader,
  ) {}

  push(chunk: StreamChunk): object | undefined {
    const { events, logprobs, reply } = this.reader.read(chunk);
    this.reply = reply;
    const delta: Delta = this.hasBegun ? {} : { role: 'assistant' };
    this.hasBegun = true;
    for (const event of events) addEvent(delta, event);
    if (Object.keys(delta).length === 0 && !logprobs?.length && !reply) return undefined;
    return { delta, logprobs: this.logprobs(chunk), finish_reason: reply ? finishReasonOf(reply) : null };
  }

  whole(): object {
    const reply = this.reply as ChatReply;
    const { text, thinking, calls } = reply;
    const toolCalls = calls.map(({ name, argumentsText }) => newCall(name, argumentsText));
    const message = {
      role: 'assistant',
      content: text === '' && calls.length > 0 ? null : text,
      refusal: null,
      reasoning_content: thinking || undefined,
      tool_calls: calls.length > 0 ? toolCalls : undefined,
    };
    return { message, logprobs: this.logprobs(reply), finish_reason: finishReasonOf(reply) };
  }

  private logprobs({ logprobs }: Output): object | null {
    if (!logprobs) return null;
    const describe = ({ token, logprob }: Logprob): object => ({
      token: this.tokenizer.decode([token]),
      logprob,
      bytes: [...this.tokenizer.tokenBytes(token)],
    });
    return {
      content: logprobs.map((each) => ({ ...describe(each), top_logprobs: each.top.map(describe) })),
      refusal: null,
    };
  }
}

function finishReasonOf({ finishReason, calls }: ChatReply): string {
  return finishReason === 'stop' && calls.length > 0 ? 'tool_calls' : finishReason;
}

function newCall(name: string, text: string): Omit<CallDelta, 'index'> {
  return { id: uniqueId('call_'), type: 'function', function: { name, arguments: text } };
}

/** A delta has at most one entry for each call, since some clients read no more. */
function addEvent(delta: Delta, event: ReplyEvent): void {
  if (event.type === 'text') delta.content = (delta.content ?? '') + event.text;
  else if (event.type === 'thinking') delta.reasoning_content = (delta.reasoning_content ?? '') + event.text;
  else if (event.type === 'call-start')
    (delta.tool_calls ??= []).push({ index: event.index, ...newCall(event.name, '') });
  else if (event.type === 'call-arguments') {
    const begun = (delta.tool_calls ??= []).find(({ index }) => index === event.index);
    if (begun) begun.function.arguments += event.text;
    else delta.tool_calls.push({ index: event.index, function: { arguments: event.text } });
  }
}
