import type { ChatReader, ChatReply } from '@tokenstep/chat';
import type { StreamChunk } from '@tokenstep/core';
import type { ApiError } from '../api-error';
import { uniqueId, type Job } from '../generation/job';
import type { Responder, ServerEvent } from '../generation/task';
import { pack } from '../packed';
import type { MessagesBody } from '../request/messages';
import { blockEvents, type Block } from './blocks';

/** Answers on Anthropic's /v1/messages. */
export class MessagesResponder implements Responder {
  readonly trailer = '';
  private readonly showsThinking: boolean;

  constructor(
    private readonly job: Job,
    { thinking }: MessagesBody,
    private readonly reader: ChatReader,
    private readonly promptLength: number,
  ) {
    this.showsThinking = thinking?.display !== 'omitted';
  }

  async whole(chunks: AsyncIterable<StreamChunk>): Promise<object> {
    const blocks: Block[] = [];
    let reply!: ChatReply;
    for await (const event of blockEvents(this.reader, chunks)) {
      if (event.type === 'end') blocks.push(event.block);
      else if (event.type === 'finish') ({ reply } = event);
    }
    const inputs = reply.calls.map((call) => call.arguments);
    const content = blocks.map((block) => this.content(block, block.kind === 'call' ? inputs.shift() : undefined));
    return { ...this.head(), content, ...this.ending(reply), usage: usageOf(reply) };
  }

  async *events(chunks: AsyncIterable<StreamChunk>): AsyncGenerator<ServerEvent, void> {
    for await (const event of blockEvents(this.reader, chunks)) {
      if (event.type === 'begin') {
        // How much of the prompt was cached is told at the end.
        const usage = { input_tokens: this.promptLength, output_tokens: 0 };
        const message = { ...this.head(), content: [], stop_reason: null, stop_sequence: null, usage };
        yield { type: 'message_start', message };
      } else if (event.type === 'start') {
        yield { type: 'content_block_start', index: event.block.index, content_block: this.content(event.block) };
      } else if (event.type === 'delta') {
        const { kind, index } = event.block;
        if (kind === 'thinking' && !this.showsThinking) continue;
        yield { type: 'content_block_delta', index, delta: DELTAS[kind](event.text) };
      } else if (event.type === 'end') {
        const { kind, index, text } = event.block;
        if (kind === 'thinking') {
          yield { type: 'content_block_delta', index, delta: { type: 'signature_delta', signature: this.sign(text) } };
        }
        yield { type: 'content_block_stop', index };
      } else {
        yield { type: 'message_delta', delta: this.ending(event.reply), usage: usageOf(event.reply) };
        yield { type: 'message_stop' };
      }
    }
  }

  failure(error: ApiError): ServerEvent {
    return error.anthropicBody;
  }

  private head(): object {
    return { id: this.job.id, type: 'message', role: 'assistant', model: this.job.body.model };
  }

  private content({ kind, name, text }: Block, input: object = {}): object {
    if (kind === 'text') return { type: 'text', text };
    if (kind === 'call') return { type: 'tool_use', id: uniqueId('toolu_'), name, input };
    return { type: 'thinking', thinking: this.showsThinking ? text : '', signature: text && this.sign(text) };
  }

  /** Clients send back only thinking that has a signature. If the thinking is not shown, its signature holds it. */
  private sign(thinking: string): string {
    return pack('sig', this.showsThinking ? '' : thinking);
  }

  private ending({ finishReason, stoppedBy, calls, usage }: ChatReply): object {
    if (typeof stoppedBy === 'string') return { stop_reason: 'stop_sequence', stop_sequence: stoppedBy };
    let reason = calls.length > 0 ? 'tool_use' : 'end_turn';
    if (finishReason === 'length') {
      const isContextFull = usage.promptTokens + usage.completionTokens >= this.job.model.info.contextLength;
      reason = isContextFull ? 'model_context_window_exceeded' : 'max_tokens';
    }
    return { stop_reason: reason, stop_sequence: null };
  }
}

const DELTAS: Record<Block['kind'], (text: string) => object> = {
  text: (text) => ({ type: 'text_delta', text }),
  thinking: (thinking) => ({ type: 'thinking_delta', thinking }),
  call: (json) => ({ type: 'input_json_delta', partial_json: json }),
};

/** Unlike OpenAI's, Anthropic's count of input tokens leaves out those that were cached. */
function usageOf({ usage }: ChatReply): object {
  return {
    input_tokens: usage.promptTokens - usage.reusedTokens,
    cache_creation_input_tokens: 0,
    cache_read_input_tokens: usage.reusedTokens,
    output_tokens: usage.completionTokens,
  };
}
