import type { ChatReader, ChatReply } from '@tokenstep/chat';
import type { Logprob, ReplyEvent, StreamChunk, TokenLogprobs, Tokenizer } from '@tokenstep/core';
import { uniqueId } from '../generation/job';
import type { ChoiceWriter } from './choices-responder';
import { LazyArray } from './json-parts';
import { LogprobLog, type LogprobList } from './logprob-log';
import { cachedByToken, tokenText } from './token-cache';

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

const bytesOf = cachedByToken((tokenizer, token): number[] => [...tokenizer.tokenBytes(token)]);

/** A choice of a chat completion: its thinking, its text and its tool calls. */
export class ChatWriter implements ChoiceWriter {
  private hasBegun = false;
  private reply?: ChatReply;
  /** Those of the whole choice, unless it is streamed. */
  private log?: LogprobLog;

  constructor(
    private readonly tokenizer: Tokenizer,
    private readonly reader: ChatReader,
    private readonly isStreamed: boolean,
  ) {}

  async push(chunk: StreamChunk): Promise<object | undefined> {
    const { events, logprobs, reply } = await this.reader.read(chunk);
    if (!this.isStreamed) {
      this.reply = reply;
      if (logprobs) this.log ??= new LogprobLog();
      for (const each of logprobs ?? []) this.log?.push(each);
      return undefined;
    }
    const delta: Delta = this.hasBegun ? {} : { role: 'assistant' };
    this.hasBegun = true;
    for (const event of events) addEvent(delta, event);
    if (Object.keys(delta).length === 0 && !logprobs?.length && !reply) return undefined;
    return { delta, logprobs: this.logprobs(logprobs), finish_reason: reply ? finishReasonOf(reply) : null };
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
    return { message, logprobs: this.logprobs(this.log), finish_reason: finishReasonOf(reply) };
  }

  private logprobs(logprobs: LogprobList | undefined): object | null {
    if (!logprobs) return null;
    const describe = ({ token, logprob }: Logprob): object => ({
      token: tokenText(this.tokenizer, token),
      logprob,
      bytes: bytesOf(this.tokenizer, token),
    });
    const content = new LazyArray(logprobs.length, (index) => {
      const each = logprobs.at(index) as TokenLogprobs;
      return { ...describe(each), top_logprobs: each.top.map(describe) };
    });
    return { content, refusal: null };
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
